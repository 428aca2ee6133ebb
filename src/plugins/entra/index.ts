import * as z from 'zod';
import { nonEmpty, pathIn, strictObject } from '../../files/schema.js';
import type { Builtin, BuiltinHost, Handlers } from '../builtin.js';
import { declareCertificates } from '../declared-files.js';
import { toEnrichAnswer } from '../login-support/answers.js';
import { BackendGate } from '../login-support/backend-gate.js';
import { backendKeys, baseUrl, declareSecret } from '../login-support/settings.js';
import { Graph, type EntraSettings } from './graph.js';

async function start(settings: EntraSettings, host: BuiltinHost): Promise<Handlers> {
  const graph = await Graph.start(settings, host);
  const gate = new BackendGate<string[]>({ host, cacheFor: settings.cacheFor });
  return {
    cacheable: true,
    enrich: ({ lookup }, caller) =>
      toEnrichAnswer(gate.ask(lookup, caller, (signal) => graph.groupsOf(lookup, signal))),
  };
}

export const builtin: Builtin = {
  schema: (baseDir) =>
    strictObject({
      tenantId: z.string().regex(/^\w[\w.-]*$/, "write the tenant's id or its domain"),
      clientId: nonEmpty,
      clientSecretFile: pathIn(baseDir),
      loginUrl: baseUrl.prefault('https://login.microsoftonline.com'),
      graphUrl: baseUrl.transform((url) => url.replace(/\/v1\.0$/, '')).prefault('https://graph.microsoft.com'),
      securityEnabledOnly: z.boolean().default(false).describe('Leave out Microsoft 365 groups and distribution lists'),
      ...backendKeys(baseDir),
    }).transform((settings) => ({
      roles: ['enrich'],
      files: [...declareSecret(settings.clientSecretFile), ...declareCertificates(settings.ca)],
      start: (host: BuiltinHost) => start(settings, host),
    })),
};

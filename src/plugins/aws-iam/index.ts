import * as z from 'zod';
import { readText } from '../../files/read.js';
import { pathIn, strictObject } from '../../files/schema.js';
import { isSafeUrl } from '../../net/address.js';
import { abstain, authenticated, reject } from '../../sdk/answers.js';
import { UserError } from '../../support/errors.js';
import type { Builtin, BuiltinHost, ClientCommand, ConfiguredBuiltin, Handlers } from '../builtin.js';
import { Rejection } from '../rejection.js';
import { loadDocument } from './documents.js';
import { mapCaller } from './login.js';
import type { ServerConfig } from './server-config.js';
import { LiveSetup, type AwsSettings } from './setup.js';
import { Sts } from './sts.js';
import { parseToken, TOKEN_PREFIX } from './token.js';

async function start(settings: AwsSettings, host: BuiltinHost): Promise<Handlers> {
  const live = new LiveSetup(settings, host);
  await live.start();
  const sts = new Sts(settings.stsEndpoint, host.signal);
  const { extraStsHosts } = settings;
  return {
    cacheable: true,
    async authenticate({ token }, { deadline }) {
      if (!token.startsWith(TOKEN_PREFIX)) return abstain();
      const setup = live.current;
      if (!setup) return reject(`${settings.file} is missing or empty`);
      try {
        const call = parseToken(token, { partition: setup.config.partition, extraStsHosts }, Date.now());
        const caller = await sts.identify(call, setup.config.clusterId, deadline);
        const { identity, backend } = await mapCaller(caller, setup);
        // With no audiences, the apiserver takes the login as valid for its own only.
        return authenticated(identity, {
          reason: `mapped by ${backend}`,
          cacheForMs: caller.trustedUntil - Date.now(),
        });
      } catch (error) {
        if (error instanceof Rejection) return reject(error.message);
        throw error;
      }
    },
  };
}

async function readServerConfig(file: string, maxFileBytes: number): Promise<ServerConfig | undefined> {
  const text = await readText(file, maxFileBytes);
  return (await loadDocument({ name: file, text, kind: 'config' }, new AbortController().signal)).config;
}

async function findNamedFiles(file: string, maxFileBytes: number): Promise<string[]> {
  const config = await readServerConfig(file, maxFileBytes);
  return [config?.backendModePath, config?.dynamicFile?.path].filter((path) => path !== undefined);
}

async function awsCliCommand(file: string, maxFileBytes: number): Promise<ClientCommand> {
  const config = await readServerConfig(file, maxFileBytes);
  if (!config) throw new UserError(`${file}: is empty; write its clusterID first`);
  const args = ['eks', 'get-token', '--cluster-name', config.clusterId, '--output', 'json'];
  return { command: 'aws', args, installHint: 'Install the AWS CLI, version 2' };
}

function isEndpoint(text: string): boolean {
  if (!URL.canParse(text)) return false;
  const url = new URL(text);
  return isSafeUrl(url) && url.href === `${url.origin}/`;
}

const endpoint = z
  .string()
  .refine(isEndpoint, 'write https://HOST or https://HOST:PORT; http:// is allowed only on loopback')
  .transform((text) => new URL(text).origin);

const stsHost = z
  .string()
  .regex(/^[a-z0-9.-]+(:\d{1,5})?$/, 'write one whole host name in lower case, with no https://');

export const builtin: Builtin = {
  schema: (baseDir) =>
    strictObject({
      file: pathIn(baseDir),
      stsEndpoint: endpoint.optional(),
      ec2Endpoint: endpoint.optional(),
      extraStsHosts: z.array(stsHost).default([]),
      matchRolePaths: z.boolean().default(false),
      rolePatterns: z.boolean().default(false),
    }).transform((settings): ConfiguredBuiltin => ({
      roles: ['authenticate'],
      files: [{ path: settings.file, findNamed: (maxFileBytes) => findNamedFiles(settings.file, maxFileBytes) }],
      logins: { describeClient: (_, maxFileBytes) => awsCliCommand(settings.file, maxFileBytes) },
      start: (host) => start(settings, host),
    })),
};

import * as z from 'zod';
import { readText } from '../../files/read.js';
import { pathIn, strictObject } from '../../files/schema.js';
import { isSafeUrl } from '../../net/address.js';
import { abstain, authenticated, type Identity, reject } from '../../sdk/answers.js';
import { UserError } from '../../support/errors.js';
import { PluginError } from '../../wire/status.js';
import type { Builtin, BuiltinHost, ClientCommand, ConfiguredBuiltin, ControllerName, Handlers } from '../builtin.js';
import { Rejection } from '../rejection.js';
import { loadDocument } from './documents.js';
import { renderNames, toIdentity } from './identity.js';
import type { BackendName, ServerConfig } from './server-config.js';
import { type AwsSettings, LiveSetup, type Setup } from './setup.js';
import { type Caller, Sts } from './sts.js';
import { parseToken, TOKEN_PREFIX } from './token.js';

interface Login {
  identity: Identity;
  backend: BackendName;
}

/** Asks each back end in turn. The first that knows the caller, or lists the caller's account, decides. */
export async function mapCaller(caller: Caller, { config, backends, ec2 }: Setup): Promise<Login> {
  const isScrubbed = config.scrubbedAccounts.has(caller.accountId);
  for (const { name, backend } of backends) {
    // Moving on could give the caller a later back end's identity in place of this one's.
    if (!backend.table) throw new PluginError('UNAVAILABLE', `the ${name} back end has not loaded yet`);
    const mapping = backend.table.find(caller);
    if (mapping) {
      const names = await renderNames(mapping, caller, (id) => ec2.find(id));
      if (names.username === '') throw new Rejection(`the mapping in ${name} gives an empty username`);
      const prefix = config.reservedPrefixes.get(name)?.find((reserved) => names.username.startsWith(reserved));
      if (prefix) throw new Rejection(`the mapping in ${name} gives a username with the reserved prefix "${prefix}"`);
      return { identity: toIdentity(names, caller, isScrubbed), backend: name };
    }
    if (backend.table.accounts.has(caller.accountId)) {
      return {
        identity: toIdentity({ username: caller.principal.arn, groups: [] }, caller, isScrubbed),
        backend: name,
      };
    }
  }
  throw new Rejection(`${isScrubbed ? 'a principal of a scrubbed account' : caller.principal.arn} is not mapped`);
}

async function start(settings: AwsSettings, host: BuiltinHost): Promise<Handlers> {
  const live = new LiveSetup(settings, host);
  await live.start();
  const sts = new Sts(settings.stsEndpoint, host);
  const { extraStsHosts } = settings;
  return {
    cacheable: true,
    async authenticate({ token }, context) {
      if (!token.startsWith(TOKEN_PREFIX)) return abstain();
      const setup = live.current;
      if (!setup) return reject(`${settings.file} is missing or empty`);
      try {
        const call = parseToken(token, { partition: setup.config.partition, extraStsHosts }, Date.now());
        const caller = await sts.identify(call, setup.config.clusterId, context);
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

const CONTROLLERS: Partial<Record<BackendName, ControllerName>> = {
  EKSConfigMap: 'aws-auth',
  CRD: 'iam-identity-mapping',
};

async function listControllers(file: string, maxFileBytes: number): Promise<ControllerName[]> {
  const config = await readServerConfig(file, maxFileBytes);
  return config?.backends.flatMap((backend) => CONTROLLERS[backend] ?? []) ?? [];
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
      listControllers: (maxFileBytes) => listControllers(settings.file, maxFileBytes),
      logins: { describeClient: (_, maxFileBytes) => awsCliCommand(settings.file, maxFileBytes) },
      start: (host) => start(settings, host),
    })),
};

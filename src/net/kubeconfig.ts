import { dirname } from 'node:path';
import { z } from 'zod';
import { UserError } from '../support/errors.js';
import { readText } from '../files/read.js';
import { pathIn } from '../files/schema.js';
import type { TlsPaths } from './tls-files.js';
import { YamlFile } from '../files/yaml-file.js';

/** The current context of a kubeconfig. */
export interface Connection {
  server: string;
  serverName: string | undefined;
  /** PEM text. */
  tls: TlsPaths;
  authorization: string | undefined;
  /** Settings that are present, and that this does not act on. */
  unsupported: string[];
  /** The files that it names. */
  files: string[];
}

const UNSUPPORTED = ['insecure-skip-tls-verify', 'proxy-url', 'exec', 'auth-provider', 'as'];

/** For callers that need only an address and credentials: the Kubernetes client takes 75 MB to load. */
export async function readKubeconfig(file: string): Promise<Connection> {
  const [text, path] = [
    z.string().optional(),
    z
      .literal('')
      .or(pathIn(dirname(file)))
      .optional(),
  ];
  const cluster = z.looseObject({
    server: z.url({ protocol: /^https?$/ }),
    'tls-server-name': text,
    'certificate-authority': path,
    'certificate-authority-data': text,
  });
  const user = z.looseObject({
    'client-certificate': path,
    'client-certificate-data': text,
    'client-key': path,
    'client-key-data': text,
    token: text,
    tokenFile: path,
    username: text,
    password: text,
  });
  const yaml = new YamlFile(file, await readText(file));
  const config = yaml.parse(
    z.object({
      'current-context': text,
      contexts: z.array(z.object({ name: text, context: z.object({ cluster: text, user: text }) })).nullish(),
      clusters: z.array(z.object({ name: text, cluster })),
      users: z.array(z.object({ name: text, user: user.nullish() })).nullish(),
    }),
  );
  const context = config.contexts?.find(({ name = '' }) => name === (config['current-context'] ?? ''))?.context;
  const target = config.clusters.find(({ name }) => name === context?.cluster)?.cluster;
  if (!target)
    throw new UserError(
      yaml.describe(['current-context'], 'names no context with a cluster; set it to one of those under contexts'),
    );
  const named = config.users?.find(({ name }) => name === context?.user);
  if (context?.user && !named)
    throw new UserError(yaml.describe(['users'], `has no "${context.user}", which the context names; add it`));
  const own = named?.user ?? {};
  if (
    !(own['client-certificate'] || own['client-certificate-data']) !== !(own['client-key'] || own['client-key-data'])
  ) {
    throw new UserError(yaml.describe(['users'], 'needs client-certificate and client-key together'));
  }

  const files: string[] = [];
  const read = async (path: string | undefined, base64?: string): Promise<string | undefined> => {
    if (base64) return Buffer.from(base64, 'base64').toString();
    if (!path) return undefined;
    files.push(path);
    return readText(path);
  };
  const token = (await read(own.tokenFile))?.trim() ?? own.token;
  const basic = own.username && `Basic ${Buffer.from(`${own.username}:${own.password ?? ''}`).toString('base64')}`;
  return {
    server: target.server,
    serverName: target['tls-server-name'],
    tls: {
      ca: await read(target['certificate-authority'], target['certificate-authority-data']),
      cert: await read(own['client-certificate'], own['client-certificate-data']),
      key: await read(own['client-key'], own['client-key-data']),
    },
    authorization: token ? `Bearer ${token}` : basic || undefined,
    unsupported: UNSUPPORTED.filter((key) => target[key] || own[key]),
    files,
  };
}

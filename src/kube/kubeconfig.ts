import { dirname, resolve } from 'node:path';
import type { KubeConfig } from '@kubernetes/client-node';
import { z } from 'zod';
import { messageOf, UserError } from '../support/errors.js';
import { readText } from '../files/read.js';
import { YamlFile } from '../files/yaml-file.js';

export interface Access {
  server: string;
  proxied: boolean;
  /** With the credentials of the kubeconfig, or of the pod. */
  base: KubeConfig;
  /** The same server, with no credentials. */
  anonymous: KubeConfig;
}

const tokenFiles = z.object({
  users: z.array(z.object({ name: z.string(), user: z.object({ tokenFile: z.string().optional() }) })).nullish(),
});

function loadFile(config: KubeConfig, file: string, text: string): void {
  // Our parser goes first, because the library's errors quote the file, with its keys and tokens.
  const yaml = new YamlFile(file, text);
  const { users } = yaml.parse(tokenFiles);
  try {
    config.loadFromString(JSON.stringify(yaml.data));
  } catch (error) {
    throw new UserError(`${file}: is not a usable kubeconfig (${messageOf(error)})`);
  }
  config.makePathsAbsolute(dirname(file));
  // The library does not know the tokenFile key, but has a provider that reads such a file again every minute.
  config.users = config.users.map((user) => {
    const tokenFile = users?.find(({ name }) => name === user.name)?.user.tokenFile;
    if (tokenFile === undefined) return user;
    return { ...user, authProvider: { name: 'tokenFile', config: { tokenFile: resolve(dirname(file), tokenFile) } } };
  });
}

async function parseAccess(file: string | undefined, text: string): Promise<Access> {
  if (file === undefined && !process.env.KUBERNETES_SERVICE_HOST) {
    throw new UserError('there is no way to reach the apiserver outside a pod; set kubernetes.kubeconfig');
  }
  const { KubeConfig } = await import('@kubernetes/client-node');
  const [base, anonymous] = [new KubeConfig(), new KubeConfig()];
  if (file === undefined) base.loadFromCluster();
  else loadFile(base, file, text);
  const cluster = base.getCurrentCluster();
  if (!cluster) throw new UserError(`${file}: its current-context names no cluster; set one`);
  if (!cluster.server.startsWith('https://')) throw new UserError(`${file}: the server must start with https://`);
  anonymous.loadFromClusterAndUser(cluster, { name: 'anonymous' });
  return { server: cluster.server.replace(/\/+$/, ''), proxied: Boolean(cluster.proxyUrl), base, anonymous };
}

/** Reads the file at each use, so that it may be written after the bridge starts, and renewed while it runs. */
export function createAccessReader(file: string | undefined): () => Promise<Access> {
  let last: { text: string; access: Access } | undefined;
  return async () => {
    const text = file === undefined ? '' : await readText(file);
    if (last?.text !== text) last = { text, access: await parseAccess(file, text) };
    return last.access;
  };
}

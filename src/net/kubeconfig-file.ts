/** The form of a kubeconfig, and the choice of its current cluster and user. */
import * as z from 'zod';
import { toDotPath } from 'zod/v4/core';
import { readText } from '../files/read.js';
import { AS_CLIENT_GO, parseYaml } from '../files/yaml-document.js';
import { UserError } from '../support/errors.js';

const text = z.string().nullish();
/** Kubernetes reads YAML 1.1, where `yes` and `on` are booleans too. */
const flag = z.union([z.boolean(), z.stringbool()], 'write true or false').nullish();
const unused = z.unknown().optional();

const execSchema = z.object({
  apiVersion: text,
  command: z.string('is required; add it').min(1, 'must not be empty'),
  args: z.array(z.coerce.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: z.coerce.string().default('') })).nullish(),
  installHint: text,
  provideClusterInfo: flag,
  interactiveMode: z.enum(['Never', 'IfAvailable', ''], 'the bridge has no terminal; write Never').nullish(),
});

const clusterSchema = z.object({
  server: z.string('is required; add it').min(1, 'must not be empty'),
  'tls-server-name': text,
  'insecure-skip-tls-verify': flag,
  'certificate-authority': text,
  'certificate-authority-data': text,
  'proxy-url': text,
  'disable-compression': flag,
  extensions: z.array(z.object({ name: text, extension: unused })).nullish(),
});

const userSchema = z.object({
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  token: text,
  tokenFile: text,
  'token-file': text,
  username: text,
  password: text,
  as: text,
  'as-uid': text,
  'as-groups': z.array(z.string()).nullish(),
  'as-user-extra': z.record(z.string(), z.array(z.string())).nullish(),
  exec: execSchema.nullish(),
  'auth-provider': z.object({ name: text, config: z.record(z.string(), z.unknown()).nullish() }).nullish(),
  extensions: unused,
});

const contextSchema = z.object({ cluster: text, user: text, namespace: unused, extensions: unused });

const entries = z.array(z.looseObject({ name: text })).nullish();
const fileSchema = z.object({
  apiVersion: unused,
  kind: unused,
  preferences: unused,
  extensions: unused,
  'current-context': text,
  contexts: entries,
  clusters: entries,
  users: entries,
});

export type ClusterEntry = z.output<typeof clusterSchema>;
export type UserEntry = z.output<typeof userSchema>;
export type ExecEntry = z.output<typeof execSchema>;

/** Only the entries that the current context names are checked, since a file may hold many that are not for us. */
export async function readCurrentContext(
  file: string,
  warn: (warning: string) => void,
): Promise<{ cluster: ClusterEntry; user: UserEntry }> {
  const parse = <Shape extends z.ZodObject>(schema: Shape, value: unknown, path: PropertyKey[]): z.output<Shape> => {
    const at = (...rest: PropertyKey[]): string => `${file}: ${toDotPath([...path, ...rest]) || 'the file'}`;
    const result = schema.safeParse(value);
    if (!result.success) {
      const problems = result.error.issues.slice(0, 10).map((issue) => `${at(...issue.path)}: ${issue.message}`);
      throw new UserError(problems.join('\n'));
    }
    for (const key of Object.keys(value ?? {})) {
      if (!Object.hasOwn(schema.shape, key)) warn(`${at(key)}: is not a known key, and is ignored; check its spelling`);
    }
    return result.data;
  };
  const { data } = parseYaml(file, await readText(file), AS_CLIENT_GO);
  if (data === null) throw new UserError(`${file}: is empty; restore its content`);
  const config = parse(fileSchema, data, []);

  const find = <Shape extends z.ZodObject>(
    kind: 'context' | 'cluster' | 'user',
    schema: Shape,
    name: string | null | undefined,
  ): z.output<Shape> | undefined => {
    const list = config[`${kind}s`] ?? [];
    const [entry, twin] = list.filter((candidate) => (candidate.name ?? '') === (name ?? ''));
    if (twin) warn(`${file}: ${kind}s has "${name}" twice, and the first is used; remove one`);
    return entry && parse(schema, entry[kind] ?? {}, [`${kind}s`, list.indexOf(entry), kind]);
  };
  const context = find('context', contextSchema, config['current-context']);
  const cluster = find('cluster', clusterSchema, context?.cluster);
  if (!cluster || (!context && config['current-context'])) {
    throw new UserError(
      `${file}: current-context: names no context with a cluster; set it to one of those under contexts`,
    );
  }
  const user = find('user', userSchema, context?.user);
  if (!user && context?.user) {
    warn(`${file}: users has no "${context.user}", which the context names, so no credentials are sent; add it`);
  }
  return { cluster, user: user ?? {} };
}

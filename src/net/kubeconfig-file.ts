/** The form of a kubeconfig, and the choice of its current cluster and user. */
import { dirname, resolve } from 'node:path';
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

/** What a command's user can choose, as with kubectl. */
export interface ContextChoice {
  context?: string | undefined;
  /** The rest of $KUBECONFIG. The first file with an entry of a name gives it. */
  laterFiles?: readonly string[] | undefined;
}

type Warn = (warning: string) => void;

class KubeconfigFile {
  private readonly config: z.output<typeof fileSchema>;

  constructor(
    readonly name: string,
    data: unknown,
    private readonly warn: Warn,
  ) {
    this.config = this.parse(fileSchema, data, []);
  }

  get currentContext(): string | undefined {
    return this.config['current-context'] || undefined;
  }

  find<Shape extends z.ZodObject>(
    kind: 'context' | 'cluster' | 'user',
    schema: Shape,
    name: string,
  ): z.output<Shape> | undefined {
    const list = this.config[`${kind}s`] ?? [];
    const [entry, twin] = list.filter((candidate) => (candidate.name ?? '') === name);
    if (twin) this.warn(`${this.name}: ${kind}s has "${name}" twice, and the first is used; remove one`);
    return entry && this.parse(schema, entry[kind] ?? {}, [`${kind}s`, list.indexOf(entry), kind]);
  }

  private parse<Shape extends z.ZodObject>(schema: Shape, value: unknown, path: PropertyKey[]): z.output<Shape> {
    const at = (...rest: PropertyKey[]): string => `${this.name}: ${toDotPath([...path, ...rest]) || 'the file'}`;
    const result = schema.safeParse(value);
    if (!result.success) {
      const problems = result.error.issues.slice(0, 10).map((issue) => `${at(...issue.path)}: ${issue.message}`);
      throw new UserError(problems.join('\n'));
    }
    for (const key of Object.keys(value ?? {})) {
      if (!Object.hasOwn(schema.shape, key))
        this.warn(`${at(key)}: is not a known key, and is ignored; check its spelling`);
    }
    return result.data;
  }
}

/**
 * Only the entries that the context names are checked, since a file may hold many that are not for us. The paths in
 * the result start at the folder of its `file`.
 */
export async function readContext(
  first: string,
  warn: Warn,
  { context: chosen, laterFiles = [] }: ContextChoice = {},
): Promise<{ file: string; cluster: ClusterEntry; user: UserEntry }> {
  const files: KubeconfigFile[] = [];
  for (const name of [first, ...laterFiles]) {
    const { data } = parseYaml(name, await readText(name), AS_CLIENT_GO);
    if (data !== null) files.push(new KubeconfigFile(name, data, warn));
  }
  if (files.length === 0) throw new UserError(`${first}: is empty; restore its content`);
  const find = <Shape extends z.ZodObject>(
    kind: 'context' | 'cluster' | 'user',
    schema: Shape,
    name: string | null | undefined,
  ): { file: string; entry: z.output<Shape> } | undefined => {
    for (const file of files) {
      const entry = file.find(kind, schema, name ?? '');
      if (entry) return { file: file.name, entry };
    }
    return undefined;
  };
  const name = chosen ?? files.find(({ currentContext }) => currentContext)?.currentContext;
  const context = find('context', contextSchema, name)?.entry;
  const cluster = find('cluster', clusterSchema, context?.cluster);
  if (!cluster || (!context && name)) {
    throw new UserError(
      chosen === undefined
        ? `${first}: current-context: names no context with a cluster; set it to one of those under contexts`
        : `${first}: has no context "${chosen}" with a cluster; "kubectl config get-contexts" lists them`,
    );
  }
  const user = find('user', userSchema, context?.user);
  if (!user && context?.user) {
    warn(`${first}: users has no "${context.user}", which the context names, so no credentials are sent; add it`);
  }
  const ca = cluster.entry['certificate-authority'];
  return {
    file: user?.file ?? cluster.file,
    cluster: { ...cluster.entry, 'certificate-authority': ca && resolve(dirname(cluster.file), ca) },
    user: user?.entry ?? {},
  };
}

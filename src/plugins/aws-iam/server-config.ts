import { dirname, resolve } from 'node:path';
import type { Field } from './field.js';
import { LIST_KEYS, type Warn } from './mapping.js';
import { PARTITION_NAMES } from './partitions.js';

const BACKEND_NAMES = ['MountedFile', 'EKSConfigMap', 'CRD', 'DynamicFile'] as const;
export type BackendName = (typeof BACKEND_NAMES)[number];

const ALIASES = new Map<string, BackendName>([
  ['File', 'MountedFile'],
  ['ConfigMap', 'EKSConfigMap'],
]);
const DEFAULT_EC2_CALLS_PER_SECOND = 15;
const USED_KEYS = [
  ...LIST_KEYS,
  'partition',
  'backendMode',
  'scrubbedAccounts',
  'reservedPrefixConfig',
  'dynamicfilepath',
  'dynamicfileUserIDStrict',
  'dynamicBackendModePath',
  'ec2DescribeInstancesQps',
  'ec2DescribeInstancesRoleARN',
  'sourceARN',
];
/** They concern the original's own listener and files, so nobody needs a warning that they have no effect. */
const OBSOLETE_KEYS = [
  'address',
  'port',
  'hostname',
  'stateDir',
  'generateKubeconfig',
  'kubeconfigPregenerated',
  'ec2DescribeInstancesBurst',
];

/** What we use of aws-iam-authenticator's configuration file, apart from its mappings. */
export interface ServerConfig {
  clusterId: string;
  partition: string;
  backends: BackendName[];
  scrubbedAccounts: ReadonlySet<string>;
  reservedPrefixes: ReadonlyMap<string, string[]>;
  dynamicFile: { path: string; byUserId: boolean } | undefined;
  backendModePath: string | undefined;
  ec2: { roleArn: string | undefined; sourceArn: string | undefined; callsPerSecond: number };
}

/** Reads a list, or one text with spaces or commas between the names. */
export function readBackendMode(field: Field, hasDynamicFile: boolean): BackendName[] {
  const words = Array.isArray(field.value) ? field.items().map((item) => item.text()) : field.text().match(/[^\s,]+/g);
  const advice = `choose from ${BACKEND_NAMES.join(', ')}`;
  const names = (words ?? []).map((word) => {
    const name = ALIASES.get(word) ?? BACKEND_NAMES.find((known) => known === word);
    if (!name) throw field.error(`${JSON.stringify(word)} is no back end; ${advice}`);
    return name;
  });
  if (names.length === 0) throw field.error(`names no back end; ${advice}`);
  if (new Set(names).size < names.length) throw field.error('names a back end twice; keep one');
  if (names.includes('DynamicFile') && !hasDynamicFile)
    throw field.error('lists DynamicFile; set server.dynamicfilepath');
  return names;
}

function readReservedPrefixes(field: Field, warn: Warn): Map<string, string[]> {
  const prefixes = new Map<string, string[]>();
  for (const item of field.items()) {
    const backend = item.get('backendmode').text();
    if (!BACKEND_NAMES.some((name) => name === backend)) {
      warn(item.describe(`reserves nothing; set its backendmode to one of ${BACKEND_NAMES.join(', ')}`));
    }
    const listed = item.get('usernamePrefixReserveList').items();
    prefixes.set(backend, listed.map((prefix) => prefix.text()).filter(Boolean));
  }
  return prefixes;
}

function readFlag(field: Field): boolean {
  if (field.isAbsent || field.value === false || field.value === 'false') return false;
  if (field.value === true || field.value === 'true') return true;
  throw field.error('must be true or false');
}

function readRate(field: Field): number {
  if (field.isAbsent) return DEFAULT_EC2_CALLS_PER_SECOND;
  if (!(Number(field.value) >= 1)) throw field.error('must be a number from 1 up');
  return Number(field.value);
}

export function adviseOnKey(key: string): string {
  if (/^mapGroups$/i.test(key)) return 'grants nothing, since STS does not tell the groups of a user; map a role';
  if (/^(kubeconfig|master)$/i.test(key)) return "is ignored; set kubernetes.kubeconfig in the bridge's configuration";
  return 'is ignored; remove it, or mend its spelling or indentation';
}

export function readServerConfig(file: string, root: Field, warn: Warn): ServerConfig {
  const server = root.get('server');
  const warnOfOthers = (field: Field, known: readonly string[]): void => {
    for (const key of field.otherKeys(known)) warn(field.get(key).describe(adviseOnKey(key)));
  };
  warnOfOthers(root, ['clusterID', 'server', 'defaultRole', 'log-verbosity']);
  warnOfOthers(server, [...USED_KEYS, ...OBSOLETE_KEYS]);
  const optional = (key: string): string | undefined => server.get(key).text() || undefined;
  const path = (key: string): string | undefined => optional(key) && resolve(dirname(file), server.get(key).text());

  const clusterId = root.get('clusterID').text();
  if (!/^[ -~]+$/.test(clusterId)) {
    throw root.get('clusterID').error('is required, in ASCII; write the name that clients give as --cluster-name');
  }
  const partition = optional('partition') ?? 'aws';
  if (!PARTITION_NAMES.includes(partition)) {
    throw server.get('partition').error(`must be one of ${PARTITION_NAMES.join(', ')}`);
  }
  const dynamicPath = path('dynamicfilepath');
  const mode = server.get('backendMode');
  const scrubbed = server.get('scrubbedAccounts').items();
  return {
    clusterId,
    partition,
    backends: mode.isAbsent ? ['MountedFile'] : readBackendMode(mode, dynamicPath !== undefined),
    scrubbedAccounts: new Set(scrubbed.map((item) => item.accountId())),
    reservedPrefixes: readReservedPrefixes(server.get('reservedPrefixConfig'), warn),
    dynamicFile: dynamicPath
      ? { path: dynamicPath, byUserId: readFlag(server.get('dynamicfileUserIDStrict')) }
      : undefined,
    backendModePath: path('dynamicBackendModePath'),
    ec2: {
      roleArn: optional('ec2DescribeInstancesRoleARN'),
      sourceArn: optional('sourceARN'),
      callsPerSecond: readRate(server.get('ec2DescribeInstancesQps')),
    },
  };
}

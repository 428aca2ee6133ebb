/** Parses the documents that hold mappings: the configuration file, a dynamic file, and a list of aws-auth. */
import { revisionOf } from '../../files/revision.js';
import { mayHaveAliases } from '../../files/yaml-document.js';
import { UserError } from '../../support/errors.js';
import { Warnings } from '../../support/status-board.js';
import { parseText, type NamedText, type ParseJob } from '../../workers/parse.js';
import { Field } from './field.js';
import { LIST_KEYS, readAccounts, readMappings, type Dialect, type LocatedMapping, type Warn } from './mapping.js';
import { adviseOnKey, readServerConfig, type ServerConfig } from './server-config.js';

export type ListKey = (typeof LIST_KEYS)[number];
type DocumentKind = 'config' | 'dynamic' | 'dynamic by user id' | ListKey;
type Input = NamedText & { kind: DocumentKind };

const MOUNTED: Dialect = { sso: true, byUserId: false, strict: true, validArns: true };
const CONFIG_MAP: Dialect = { sso: true, byUserId: false, strict: false, validArns: false };

/** An item of a list, a warning about one, or a count of further warnings. */
export type Listed = LocatedMapping | { account: string } | { warning: string } | { leftOut: number };

interface Summary {
  /** Absent for an empty file, and for the other kinds of document. */
  config?: ServerConfig;
  configWarnings?: string[];
  hasLists?: boolean;
  /** Why the configuration file's lists cannot be used. That matters only if MountedFile is among the back ends. */
  listError?: string;
}

export interface AwsDocument extends Summary {
  revision: string;
  listed: readonly Listed[];
}

function* readList(key: ListKey, list: Field, dialect: Dialect, warn: Warn): Generator<Listed> {
  if (key === 'mapAccounts') for (const account of readAccounts(list, dialect, warn)) yield { account };
  else yield* readMappings(list, key === 'mapRoles' ? 'role' : 'user', dialect, warn);
}

function* readConfigFile({ name, text }: NamedText, warn: Warn): Generator<Listed | { summary: Summary }> {
  const root = Field.fromYaml(name, text);
  if (root.isAbsent) return;
  const configWarnings: string[] = [];
  const config = readServerConfig(name, root, (warning) => configWarnings.push(warning));
  const server = root.get('server');
  const hasLists = LIST_KEYS.some((key) => !server.get(key).isAbsent);
  const summary: Summary = { config, configWarnings, hasLists };
  try {
    for (const key of LIST_KEYS) yield* readList(key, server.get(key), MOUNTED, warn);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    summary.listError = error.message;
  }
  yield { summary };
}

function* readDynamicFile({ name, text }: NamedText, byUserId: boolean, warn: Warn): Generator<Listed> {
  const root = Field.fromJson(name, text);
  for (const key of root.otherKeys([...LIST_KEYS, 'Version', 'LastUpdatedDateTime'])) {
    warn(root.get(key).describe(adviseOnKey(key)));
  }
  const dialect = { sso: false, byUserId, strict: true, validArns: false };
  for (const key of LIST_KEYS) yield* readList(key, root.get(key), dialect, warn);
}

/** A repeated key is no error here, since refusing the edit would leave a removed role its access. */
function readConfigMapList(key: ListKey, { name, text }: NamedText, warn: Warn): Generator<Listed> {
  const onRepeatedKey = (line: number): void =>
    warn(`${name}:${line}: the key on this line is given twice, and the last counts; remove the other`);
  return readList(key, Field.fromYaml(name, text.trim() === '``' ? '' : text, { onRepeatedKey }), CONFIG_MAP, warn);
}

export const documentJob: ParseJob<Input, Listed | { summary: Summary }> = {
  name: 'aws-mappings',
  mayBeCostly: mayHaveAliases,
  *run(input) {
    const { name, kind } = input;
    const warnings = new Warnings(name);
    if (kind === 'config') yield* readConfigFile(input, warnings.add);
    else if (kind === 'dynamic' || kind === 'dynamic by user id')
      yield* readDynamicFile(input, kind !== 'dynamic', warnings.add);
    else yield* readConfigMapList(kind, input, warnings.add);
    for (const warning of warnings.kept) yield { warning };
    yield { leftOut: warnings.leftOut };
  },
};

export async function loadDocument(input: Input, signal: AbortSignal): Promise<AwsDocument> {
  const listed: Listed[] = [];
  let summary: Summary = {};
  await parseText(
    documentJob,
    input,
    (item) => ('summary' in item ? (summary = item.summary) : listed.push(item)),
    signal,
  );
  return { ...summary, revision: revisionOf(input.text), listed };
}

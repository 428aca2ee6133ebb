import { UserError } from '../../support/errors.js';
import { parsePrincipal } from './arn.js';
import type { Field } from './field.js';
import { PARTITION_NAMES } from './partitions.js';

export interface PermissionSet {
  partition: string;
  account: string;
  name: string;
}

/** One entry of any back end. */
export interface Mapping {
  list: 'role' | 'user';
  /** In lower case; empty if `sso` or `userId` stands for it. */
  arn: string;
  sso?: PermissionSet | undefined;
  /** Set only where it is the key: in a strict dynamic file. */
  userId?: string | undefined;
  username: string;
  groups: string[];
  /** Among entries for one principal, the last in this order wins. Equal ones count in the order of adding. */
  rank: string;
}

export interface LocatedMapping {
  mapping: Mapping;
  /** What a message about it starts with, such as its file, line and key. */
  place: string;
}

/** How each back end of the original treats its lists. */
export interface Dialect {
  sso: boolean;
  byUserId: boolean;
  /** Whether a bad entry spoils its whole file. Otherwise it is dropped, or only its bad field is. */
  strict: boolean;
  /** Whether an ARN that cannot be read makes a bad entry. Otherwise it just never matches. */
  validArns: boolean;
}

export type Warn = (message: string) => void;

export const LIST_KEYS = ['mapRoles', 'mapUsers', 'mapAccounts'] as const;

function readPermissionSet(field: Field): PermissionSet {
  const name = field.get('permissionSetName');
  const account = field.get('accountID');
  const partition = field.get('partition');
  const set = { name: name.text(), account: account.accountId(), partition: partition.text() || 'aws' };
  if (!/^[\w+=,.@-]{1,32}$/.test(set.name)) throw name.error('must be 1 to 32 letters, digits or any of _+=,.@-');
  if (!/^\d{12}$/.test(set.account)) throw account.error('must be 12 digits');
  if (!PARTITION_NAMES.includes(set.partition)) throw partition.error(`must be one of ${PARTITION_NAMES.join(', ')}`);
  return set;
}

/** In a lenient dialect, turns a mistake into a warning and undefined. */
function attempt<T>(dialect: Dialect, warn: Warn, outcome: string, read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (dialect.strict || !(error instanceof UserError)) throw error;
    warn(`${error.message} (${outcome})`);
    return undefined;
  }
}

function readMapping(entry: Field, list: Mapping['list'], dialect: Dialect, warn: Warn): Mapping {
  const arnKey = `${list}arn`;
  const arn = entry.get(arnKey).text().toLowerCase();
  const hasSso = dialect.sso && list === 'role' && !entry.get('sso').isAbsent;
  const userId = dialect.byUserId ? entry.get('userid').text() : undefined;
  if (userId === '') throw entry.error('has no userid, which dynamicfileUserIDStrict needs; add it');
  if (!arn && !hasSso && !userId) throw entry.error(`has no ${arnKey}; add it, or mend the key's spelling`);
  if (arn && hasSso) throw entry.error('has both rolearn and sso; keep one');
  if (arn && dialect.validArns && !parsePrincipal(arn) && !/:group\/|\*/.test(arn)) {
    throw entry.get(arnKey).error('is not the ARN of a role, a user or an account root; correct it');
  }
  for (const key of entry.otherKeys([arnKey, 'userid', 'username', 'groups', ...(hasSso ? ['sso'] : [])])) {
    warn(entry.describe(`the key ${JSON.stringify(key)} is ignored; remove it, or mend its spelling`));
  }
  const lenient = <T>(read: () => T): T | undefined => attempt(dialect, warn, 'it is left empty', read);
  const readGroups = (): string[] =>
    entry
      .get('groups')
      .items()
      .map((group) => group.text());
  return {
    list,
    arn,
    sso: hasSso ? readPermissionSet(entry.get('sso')) : undefined,
    userId,
    username: lenient(() => entry.get('username').text()) ?? '',
    groups: lenient(readGroups) ?? [],
    rank: '',
  };
}

export function* readMappings(
  field: Field,
  list: Mapping['list'],
  dialect: Dialect,
  warn: Warn,
): Generator<LocatedMapping> {
  for (const entry of field.items()) {
    const mapping = attempt(dialect, warn, 'the entry is dropped', () => readMapping(entry, list, dialect, warn));
    if (mapping) yield { mapping, place: entry.describe('') };
  }
}

export function readAccounts(field: Field, dialect: Dialect, warn: Warn): string[] {
  return field.items().flatMap((item) => {
    const account = attempt(dialect, warn, 'it is dropped', () => item.accountId());
    if (account !== undefined && !/^\d{12}$/.test(account)) warn(item.describe('never matches; write 12 digits'));
    return account ?? [];
  });
}

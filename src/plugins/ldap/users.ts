import { Rejection } from '../rejection.js';
import type { Find } from './directory.js';
import type { DirectoryEntry } from './entry.js';
import { anyOf, equals } from './filters.js';
import type { LdapSettings } from './settings.js';

const MAX_NAME_LENGTH = 1024;
const ACCOUNT_DISABLED = 0x2;
/** What ppolicy holds for a lock by an administrator. A lock after wrong passwords holds a real time. */
const LOCKED_FOR_GOOD = '000001010000Z';
/** Windows counts in steps of 100 ns from 1601. */
const WINDOWS_EPOCH_MS = Date.UTC(1601, 0);
const ID_ATTRIBUTES = ['objectGUID', 'entryUUID', 'nsUniqueId', 'DN'];
const STATE_ATTRIBUTES = [
  'userAccountControl',
  'accountExpires',
  'pwdAccountLockedTime',
  'nsAccountLock',
  'pwdStartTime',
  'pwdEndTime',
];
const PASSWORD_TIMES = ['pwdLastSet', 'pwdChangedTime'];

/** Undefined if there is no such user. */
export async function findUser(
  find: Find,
  { userSearch, groupSearch }: LdapSettings,
  name: string,
): Promise<DirectoryEntry | undefined> {
  if (name.trim() === '' || name.length > MAX_NAME_LENGTH || /\p{Cc}/u.test(name)) return undefined;
  const { username, idAttr, preferredUsernameAttr, filter } = userSearch;
  const attributes = [
    ...username,
    ...[idAttr ?? [], preferredUsernameAttr ?? []].flat(),
    ...(groupSearch?.userMatchers.map(({ userAttr }) => userAttr) ?? []),
    ...[ID_ATTRIBUTES, STATE_ATTRIBUTES, PASSWORD_TIMES].flat(),
    'objectSid',
    'primaryGroupID',
  ];
  const [user, other] = await find({
    ...userSearch,
    filter: anyOf(
      filter,
      username.map((attribute) => equals(attribute, name)),
    ),
    attributes: [...new Set(attributes)],
  });
  if (user && other) throw new Error(`both ${user.dn} and ${other.dn} have that name; narrow userSearch`);
  return user;
}

/** A directory also finds "ann" for " ann" and for full-width letters, which another system may count as other users. */
export function hasName(user: DirectoryEntry, { userSearch }: LdapSettings, name: string): boolean {
  return userSearch.username
    .flatMap((attribute) => user.values(attribute).map(String))
    .some((own) => own.toLowerCase() === name.toLowerCase() && own.toUpperCase() === name.toUpperCase());
}

/** Throws if another user has the same username, which a search by another attribute does not show. */
export async function assertSoleOwner(
  find: Find,
  { userSearch }: LdapSettings,
  user: DirectoryEntry,
  typed: string,
): Promise<void> {
  const attribute = userSearch.preferredUsernameAttr ?? userSearch.username[0];
  const [username] = user.values(attribute);
  const wasSearched = userSearch.username.includes(attribute) && username === typed;
  if (username === undefined || wasSearched || attribute.toLowerCase() === 'dn') return;
  const filter = anyOf(userSearch.filter, [equals(attribute, username)]);
  const other = (await find({ ...userSearch, filter, attributes: ['objectClass'] })).find(({ dn }) => dn !== user.dn);
  if (other) {
    throw new Error(`both ${user.dn} and ${other.dn} have one ${attribute}; choose a unique preferredUsernameAttr`);
  }
}

/** Without a bind, only this attribute shows that an Active Directory account is disabled, and a domain can hide it. */
export function assertStateIsReadable(user: DirectoryEntry): void {
  if (user.isActiveDirectory && user.text('primaryGroupID') && !user.text('userAccountControl'))
    throw new Error(`${user.dn} may be disabled; let the service account read its userAccountControl`);
}

/** Whether ppolicy's period of validity holds now. Its times are in UTC, so their digits sort as text. */
function isWithinValidity(user: DirectoryEntry): boolean {
  const now = new Date().toISOString().replace(/\D/g, '');
  const [start, end] = ['pwdStartTime', 'pwdEndTime'].map((name) => user.text(name)?.match(/^\d+/)?.[0]);
  return (!start || start <= now) && (!end || now < end);
}

export function assertEnabled(user: DirectoryEntry): void {
  const isDisabled =
    (Number(user.text('userAccountControl')) & ACCOUNT_DISABLED) !== 0 ||
    user.text('pwdAccountLockedTime') === LOCKED_FOR_GOOD ||
    user.text('nsAccountLock')?.toLowerCase() === 'true';
  if (isDisabled) throw new Rejection(`the account ${user.dn} is disabled`);
  const expires = Number(user.text('accountExpires'));
  if (expires > 0 && WINDOWS_EPOCH_MS + expires / 10_000 < Date.now())
    throw new Rejection(`the account ${user.dn} has expired`);
  if (!isWithinValidity(user)) throw new Rejection(`the account ${user.dn} is outside its period of validity`);
}

/** Changes when the user's password does, where the directory says so. */
export function passwordVersion(user: DirectoryEntry): string {
  return PASSWORD_TIMES.map((attribute) => user.text(attribute)).join();
}

/** As Windows shows it: the first three fields are little-endian. */
function formatGuid(bytes: Buffer): string {
  const hex = (start: number, end: number): string => bytes.toString('hex', start, end);
  const reversed = (start: number, end: number): string =>
    Buffer.from(bytes.subarray(start, end)).reverse().toString('hex');
  return [reversed(0, 4), reversed(4, 6), reversed(6, 8), hex(8, 10), hex(10, 16)].join('-');
}

function required(user: DirectoryEntry, attribute: string): string {
  const [value] = user.values(attribute);
  if (!value?.length) throw new Error(`${user.dn} has no ${attribute} that the service account may read`);
  if (attribute.toLowerCase() === 'objectguid') return formatGuid(Buffer.from(value));
  return Buffer.isBuffer(value) ? value.toString('hex') : value;
}

/** The entry's own spelling, whatever was typed and whichever attribute it matched. */
export function namesOf(user: DirectoryEntry, { userSearch }: LdapSettings): { username: string; uid: string } {
  const { preferredUsernameAttr, username, idAttr } = userSearch;
  const id = idAttr ?? ID_ATTRIBUTES.find((attribute) => user.values(attribute).length > 0) ?? 'DN';
  return { username: required(user, preferredUsernameAttr ?? username[0]), uid: required(user, id) };
}

/** An identity as `Impersonate-*` headers, in both directions. Node gives and takes header values as one character a byte. */
import { isUtf8 } from 'node:buffer';
import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import { Refusal } from './refusal.js';

export const IMPERSONATE = 'impersonate-';
const EXTRA = 'impersonate-extra-';

/** Control characters are forbidden in a header, outer spaces are trimmed from it, and a lone surrogate has no UTF-8. */
// eslint-disable-next-line no-control-regex
const NOT_CARRIED = /[\x00-\x1f\x7f]|^ | $|\p{Cs}/u;

function toHeaderValue(text: string, what: string): string {
  if (NOT_CARRIED.test(text)) {
    throw new Refusal(
      403,
      `${what} has a control character or an outer space, which cannot be passed on exactly`,
      what,
    );
  }
  return Buffer.byteLength(text) === text.length ? text : Buffer.from(text).toString('latin1');
}

/** The apiserver puts the name in lower case before it unescapes it, so capital letters are escaped too. */
function toExtraHeaderName(key: string): string {
  const escape = (byte: string): string => `%${byte.charCodeAt(0).toString(16).padStart(2, '0')}`;
  if (key === '') throw new Refusal(403, 'an extra has an empty key, which cannot be passed on', 'an extra');
  return EXTRA + toHeaderValue(key, "an extra's key").replace(/[^a-z0-9._-]/g, escape);
}

/** Throws a Refusal unless the apiserver will read back exactly this identity. */
export function toIdentityHeaders({ username, uid, groups, extra }: UserInfo): Map<string, string[]> {
  // With an empty name the request would run as the proxy itself.
  if (username === '') throw new Refusal(403, 'the username is empty', 'the username');
  const headers = new Map([['impersonate-user', [toHeaderValue(username, 'the username')]]]);
  if (uid) headers.set('impersonate-uid', [toHeaderValue(uid, 'the uid')]);
  if (groups.length > 0)
    headers.set(
      'impersonate-group',
      groups.map((group) => toHeaderValue(group, 'a group')),
    );
  for (const [key, { values }] of extra) {
    if (values.length > 0)
      headers.set(
        toExtraHeaderName(key),
        values.map((value) => toHeaderValue(value, 'an extra')),
      );
  }
  return headers;
}

export function fromHeaderValue(value: string): string {
  const bytes = Buffer.from(value, 'latin1');
  if (!isUtf8(bytes)) throw new Refusal(400, 'a header that carries a credential or a name is not UTF-8');
  return bytes.toString();
}

function fromExtraHeaderName(name: string): string {
  try {
    return decodeURIComponent(name.slice(EXTRA.length));
  } catch {
    throw new Refusal(400, 'the key of an Impersonate-Extra header has a bad escape; write "%" as %25');
  }
}

/** Whom a client asks to act as, from its `Impersonate-*` headers by their names in lower case. */
export function fromIdentityHeaders(headers: ReadonlyMap<string, readonly string[]>): UserInfo | undefined {
  const user: UserInfo = { username: '', uid: '', groups: [], extra: new Map() };
  for (const [name, raw] of headers) {
    const values = raw.map(fromHeaderValue);
    if (name === 'impersonate-group') user.groups = values;
    else if (name.startsWith(EXTRA)) {
      const key = fromExtraHeaderName(name);
      user.extra.set(key, { values: [...(user.extra.get(key)?.values ?? []), ...values] });
    } else if ((name === 'impersonate-user' || name === 'impersonate-uid') && values.length === 1) {
      user[name === 'impersonate-user' ? 'username' : 'uid'] = values[0] ?? '';
    } else throw new Refusal(400, `the header ${name.slice(0, 100)} is unknown or repeated`);
  }
  if (user.username !== '') return user;
  if (user.uid || user.groups.length > 0 || user.extra.size > 0) {
    throw new Refusal(400, 'a group, uid or extra can be impersonated only with a user; add --as');
  }
  return undefined;
}

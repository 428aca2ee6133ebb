/** Checks of what a handler gives. Protobuf would write any value as text, and so log in the user "undefined". */
import type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';

/** Names the kind only, because the value may be a secret. */
function kindOf(value: unknown): string {
  if (value === undefined || value === null || (typeof value === 'number' && !Number.isFinite(value)))
    return String(value);
  if (Array.isArray(value)) return 'an array';
  if (value instanceof Promise) return 'a Promise; await it';
  return typeof value === 'object' ? 'an object' : `a ${typeof value}`;
}

export function wrongType(field: string, expected: string, value: unknown): TypeError {
  return new TypeError(`${field} must be ${expected}, but is ${kindOf(value)}`);
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof Promise);
}

/** A number, such as a database's id, has one obvious spelling and is accepted. */
export function textOf(field: string, value: unknown): string {
  if (typeof value === 'string') return value;
  if (typeof value === 'bigint' || (typeof value === 'number' && Number.isFinite(value))) return String(value);
  throw wrongType(field, 'a string', value);
}

export function textsOf(field: string, values: unknown): string[] {
  if (!Array.isArray(values)) throw wrongType(field, 'an array of strings', values);
  return Array.from(values, (value: unknown, index) =>
    typeof value === 'string' ? value : textOf(`${field}[${index}]`, value),
  );
}

export function extraOf(extra: unknown): UserInfo['extra'] {
  if (!isRecord(extra) || extra instanceof Set) throw wrongType('extra', 'an object or a Map', extra);
  const entries: [unknown, unknown][] = extra instanceof Map ? [...extra] : Object.entries(extra);
  return new Map(
    entries.map(([key, value]) => {
      const name = textOf('a key of extra', key);
      const given = isRecord(value) ? value.values : value;
      const values = Array.isArray(given)
        ? given.map((each: unknown) => (typeof each === 'boolean' ? String(each) : each))
        : value;
      return [name, { values: textsOf(`extra[${JSON.stringify(name)}]`, values) }];
    }),
  );
}

export function userOf(identity: unknown): UserInfo {
  if (!isRecord(identity)) throw wrongType('user', 'an object with a username', identity);
  const { username, uid = '', groups = [], extra } = identity;
  return {
    username: textOf('username', username),
    uid: textOf('uid', uid),
    groups: textsOf('groups', groups),
    extra: extra === undefined ? new Map<string, never>() : extraOf(extra),
  };
}

export function reasonOf(reason: unknown): string {
  return reason instanceof Error ? String(reason) : textOf('reason', reason ?? '');
}

/** A Buffer, or a library's certificate object, counts if it prints as PEM. */
export function pemOf(certificate: { toString(): string } | undefined): string {
  const printed = certificate?.toString() ?? '';
  return printed.includes('-----BEGIN') ? printed : textOf('certificate', certificate ?? '');
}

/** Demands an answer with its verdict in `field`. The bridge judges the number, since later ones may know more. */
export function demandVerdict(answer: unknown, field: string, makers: string): asserts answer is object {
  if (!isRecord(answer)) throw wrongType("the handler's answer", `made by ${makers}`, answer);
  if (!Number.isInteger(answer[field])) throw wrongType(field, `set by ${makers}`, answer[field]);
  const { cacheFor } = answer;
  if (cacheFor && !isRecord(cacheFor)) throw wrongType('cacheFor', 'set by the option cacheForMs', cacheFor);
}

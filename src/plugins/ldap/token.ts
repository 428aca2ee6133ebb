import { isUtf8 } from 'node:buffer';
import { TOKEN_PREFIXES } from '../token-forms.js';

export const [TOKEN_PREFIX] = TOKEN_PREFIXES.ldap;
const MAX_TOKEN_LENGTH = 8192;

export interface Credentials {
  name: string;
  password: string;
}

/** Reads Guard's token, the base64 of `user:password`. Undefined for anything else. */
export function parseToken(token: string): Credentials | undefined {
  const encoded = token.startsWith(TOKEN_PREFIX) ? token.slice(TOKEN_PREFIX.length) : token;
  if (encoded.length > MAX_TOKEN_LENGTH || !/^[A-Za-z\d+/]+={0,2}$/.test(encoded)) return undefined;
  const bytes = Buffer.from(encoded, 'base64');
  const text = isUtf8(bytes) ? bytes.toString() : '';
  const colon = text.indexOf(':');
  return colon < 1 ? undefined : { name: text.slice(0, colon), password: text.slice(colon + 1) };
}

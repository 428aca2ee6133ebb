/** The tokens of `token new`. Their file holds only hashes, so reading it logs nobody in. */
import { hash, randomBytes } from 'node:crypto';
import * as z from 'zod';
import { toDotPath } from 'zod/v4/core';
import { readOptionalText } from '../../files/read.js';
import { revisionOf } from '../../files/revision.js';
import { nonEmpty, strictObject } from '../../files/schema.js';
import { watchFiles } from '../../files/watch.js';
import { CREDENTIAL_ID } from '../../kubernetes/model/access-objects.js';
import { authenticated, reject } from '../../sdk/answers.js';
import type { AuthenticateAnswer } from '../../sdk/plugin.js';
import { UserError } from '../../support/errors.js';
import { parseJson } from '../../support/json.js';
import type { BuiltinHost } from '../builtin.js';
import { TOKEN_PREFIXES } from '../token-forms.js';

export const [ISSUED_PREFIX] = TOKEN_PREFIXES.static;
/** The file is parsed on the bridge's own thread. */
export const MAX_ISSUED_TOKENS = 5000;
export const MAX_ISSUED_BYTES = 2 * 1024 * 1024;
const SECRET_BYTES = 32;
const ID_LENGTH = 12;

const recordSchema = strictObject({
  sha256: z.string().regex(/^[\da-f]{64}$/),
  user: nonEmpty,
  uid: z.string(),
  groups: z.array(z.string()),
  expires: z.iso.datetime({ offset: true }),
});
const fileSchema = strictObject({ version: z.literal(1), tokens: z.array(recordSchema).max(MAX_ISSUED_TOKENS) });

export type IssuedToken = z.output<typeof recordSchema>;

export function createToken(): { token: string; sha256: string } {
  const token = ISSUED_PREFIX + randomBytes(SECRET_BYTES).toString('base64url');
  return { token, sha256: hash('sha256', token) };
}

export function idOf({ sha256 }: Pick<IssuedToken, 'sha256'>): string {
  return sha256.slice(0, ID_LENGTH);
}

export function credentialIdOf(token: Pick<IssuedToken, 'sha256'>): string {
  return `TOKEN=${idOf(token)}`;
}

/** A file that is missing or empty lists none. */
export async function readIssuedTokens(file: string): Promise<IssuedToken[]> {
  const text = await readOptionalText(file, MAX_ISSUED_BYTES);
  if (!text?.trim()) return [];
  const json = parseJson(text);
  const { data, error } = fileSchema.safeParse(json);
  if (data) return data.tokens;
  const place = toDotPath(error.issues[0]?.path ?? []) || 'its top level';
  const problem = json === undefined ? 'is not valid JSON' : `is not as "token new" writes it, at ${place}`;
  throw new UserError(`${file}: ${problem}; restore it, or delete it to revoke every token`);
}

export function renderIssuedTokens(tokens: readonly IssuedToken[]): string {
  return `{"version":1,"tokens":[\n${tokens.map((token) => JSON.stringify(token)).join(',\n')}\n]}\n`;
}

export interface TokenSource {
  isEmpty(): boolean;
  /** Undefined for a token that its file does not list. */
  logIn(token: string): AuthenticateAnswer | undefined;
}

export async function serveIssuedTokens(
  file: string,
  host: BuiltinHost,
  maxCacheMs: number,
  announce: (revision: string) => void,
): Promise<TokenSource> {
  let byHash = new Map<string, IssuedToken>();
  await watchFiles(host, {
    kind: 'tokens',
    paths: [file],
    read: () => readIssuedTokens(file),
    apply(tokens) {
      byHash = new Map(tokens.map((token) => [token.sha256, token]));
      announce(revisionOf(renderIssuedTokens(tokens)));
    },
  });
  const logIn: TokenSource['logIn'] = (token) => {
    const issued = token.startsWith(ISSUED_PREFIX) ? byHash.get(hash('sha256', token)) : undefined;
    if (!issued) return undefined;
    const { user: username, uid, groups, expires } = issued;
    const leftMs = Date.parse(expires) - (host.clock ?? Date.now)();
    if (leftMs <= 0) {
      // Such a token cannot be guessed, so whoever sent it may be told.
      const reason = `the token ${idOf(issued)} expired at ${expires}`;
      return reject(reason, { username, holderMessage: reason });
    }
    const extra = { [CREDENTIAL_ID]: [credentialIdOf(issued)] };
    return authenticated({ username, uid, groups, extra }, { cacheForMs: Math.min(maxCacheMs, leftMs) });
  };
  return { logIn, isEmpty: () => byHash.size === 0 };
}

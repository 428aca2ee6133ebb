/** What `token new`, `list` and `revoke` do to a `static` plugin's `issuedTokens` file. */
import { mkdir, realpath, rm, writeFile } from 'node:fs/promises';
import { basename, dirname } from 'node:path';
import { loadConfig } from '../config/load.js';
import type { AuthenticationEntry } from '../config/schema.js';
import { findRefusedNames } from '../engine/authentication.js';
import { matchesToken } from '../engine/token-match.js';
import {
  createToken,
  idOf,
  ISSUED_PREFIX,
  MAX_ISSUED_BYTES,
  MAX_ISSUED_TOKENS,
  readIssuedTokens,
  renderIssuedTokens,
  type IssuedToken,
} from '../plugins/static/issued-tokens.js';
import { codeOf, messageOf, UserError } from '../support/errors.js';
import { waitUntil } from '../support/retry.js';
import { writeFiles } from './write-files.js';

const LOCK_WAIT_MS = 10_000;
/** Until then an expired token stays listed, so that its rejection can say why. */
const KEEP_EXPIRED_MS = 7 * 24 * 3_600_000;

export type ListedToken = Omit<IssuedToken, 'sha256'> & { id: string; expired: boolean };

function toListed({ sha256, ...rest }: IssuedToken): ListedToken {
  return { id: idOf({ sha256 }), ...rest, expired: Date.parse(rest.expires) <= Date.now() };
}

async function tryLock(lock: string): Promise<boolean> {
  try {
    await mkdir(dirname(lock), { recursive: true });
    await writeFile(lock, '', { flag: 'wx' });
    return true;
  } catch (error) {
    if (codeOf(error) === 'EEXIST') return false;
    throw new UserError(`cannot write to ${dirname(lock)}: ${messageOf(error)}; run this as a user who may`);
  }
}

export class TokenStore {
  private constructor(
    private readonly file: string,
    private readonly plugin: string,
    private readonly entries: readonly AuthenticationEntry[],
  ) {}

  static async open({ config: configFile, plugin }: { config: string; plugin?: string }): Promise<TokenStore> {
    const { plugins, authentication = [] } = await loadConfig(configFile);
    const candidates = [...plugins].flatMap(([name, { configured }]) =>
      (configured?.files ?? [])
        .filter(({ kind }) => kind === 'issued tokens' && (plugin ?? name) === name)
        .map(({ path }) => ({ name, file: path })),
    );
    const [chosen, other] = candidates;
    if (!chosen) {
      const which = plugin ? `static plugin named "${plugin}"` : 'static plugin';
      throw new UserError(
        `${configFile}: no ${which} has issuedTokens; add "issuedTokens: issued-tokens.json" to its config`,
      );
    }
    if (other)
      throw new UserError(
        `${candidates.map(({ name }) => name).join(' and ')} have issuedTokens; choose with --plugin`,
      );
    const entries = authentication.filter((entry) => entry.plugin === chosen.name && entry.mode === 'enforce');
    // Renaming over a link would leave its target, which other bridges may read, unchanged.
    return new TokenStore(await realpath(chosen.file).catch(() => chosen.file), chosen.name, entries);
  }

  async list(): Promise<ListedToken[]> {
    return (await readIssuedTokens(this.file)).map(toListed);
  }

  /** Refuses a token that the configuration would not log in. */
  async issue(
    owner: Pick<IssuedToken, 'user' | 'uid' | 'groups'>,
    ttlMs: number,
  ): Promise<ListedToken & { token: string }> {
    const { token, sha256 } = createToken();
    const entry = this.entries.find(({ match }) => matchesToken(match, { token }));
    if (!entry) {
      throw new UserError(
        `no authentication entry would give this token to "${this.plugin}"; add one, or add ${ISSUED_PREFIX} to its match.tokenPrefix`,
      );
    }
    const refused = findRefusedNames(entry, owner.user, owner.groups);
    if (refused.length > 0) {
      throw new UserError(
        `the login would be rejected for the reserved name ${refused.join(', ')}; if that is meant, add it to the entry's allowReserved`,
      );
    }
    const issued = { sha256, ...owner, expires: new Date(Date.now() + ttlMs).toISOString() };
    await this.update((tokens) => [
      ...tokens.filter(({ expires }) => Date.parse(expires) + KEEP_EXPIRED_MS > Date.now()),
      issued,
    ]);
    return { ...toListed(issued), token };
  }

  /** Returns those that it removed, and throws if there are none. */
  async revoke({ id, user }: { id?: string | undefined; user?: string | undefined }): Promise<ListedToken[]> {
    const isChosen = (token: IssuedToken): boolean => idOf(token) === id?.toLowerCase() || token.user === user;
    const before = await this.update((tokens) => {
      if (!tokens.some(isChosen))
        throw new UserError(`${this.file}: has no such token; "token list" shows the ids and users`);
      return tokens.filter((token) => !isChosen(token));
    });
    return before.filter(isChosen).map(toListed);
  }

  /** Returns the tokens from before the change. */
  private async update(change: (tokens: IssuedToken[]) => IssuedToken[]): Promise<IssuedToken[]> {
    const lock = `${this.file}.lock`;
    if (!(await waitUntil(() => tryLock(lock), LOCK_WAIT_MS))) {
      throw new UserError(`${lock}: another token command holds this lock; if none is running, delete the file`);
    }
    try {
      const before = await readIssuedTokens(this.file);
      const after = change(before);
      const text = renderIssuedTokens(after);
      if (after.length > MAX_ISSUED_TOKENS || Buffer.byteLength(text) > MAX_ISSUED_BYTES) {
        throw new UserError(
          `${this.file}: would pass ${MAX_ISSUED_TOKENS} tokens or ${MAX_ISSUED_BYTES} bytes; revoke some`,
        );
      }
      await writeFiles(dirname(this.file), { [basename(this.file)]: text });
      return before;
    } finally {
      await rm(lock, { force: true });
    }
  }
}

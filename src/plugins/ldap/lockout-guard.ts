import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { PluginError } from '../../wire/status.js';
import { keyedHash } from '../login-support/backend-gate.js';
import { Rejection } from '../rejection.js';
import type { DirectoryEntry } from './entry.js';
import type { LdapSettings } from './settings.js';
import { passwordVersion } from './users.js';

const MAX_ACCOUNTS = 50_000;

interface Account {
  /** The keyed hash of the last password that worked. */
  good?: string | undefined;
  /** By keyed hash. */
  wrong: Map<string, { until: number; reason: string }>;
  /** Binds take turns, or several wrong ones could be sent before the first is counted. */
  lastBind: Promise<unknown>;
}

/** Keeps wrong passwords from locking an account in the directory, and so in every other service too. */
export class LockoutGuard {
  private readonly accounts = new LRUCache<string, Account>({ max: MAX_ACCOUNTS });

  constructor(private readonly settings: LdapSettings['wrongPasswords']) {}

  /** Throws unless the directory takes the password. `bind` gives the reason for a refusal, and ends with `signal`. */
  verify(
    user: DirectoryEntry,
    password: string,
    bind: () => Promise<string | undefined>,
    signal: AbortSignal,
  ): Promise<void> {
    const key = `${passwordVersion(user)} ${user.dn}`;
    const account: Account = this.accounts.get(key) ?? { wrong: new Map(), lastBind: Promise.resolve() };
    this.accounts.set(key, account);
    const result = account.lastBind.then(() => this.attempt(user.dn, account, keyedHash(password), bind, signal));
    account.lastBind = result.catch(() => undefined);
    return result;
  }

  private async attempt(
    dn: string,
    account: Account,
    hash: string,
    bind: () => Promise<string | undefined>,
    signal: AbortSignal,
  ): Promise<void> {
    const { wrong } = account;
    for (const [other, { until }] of wrong) if (until <= performance.now()) wrong.delete(other);
    const known = wrong.get(hash);
    if (known) throw new Rejection(known.reason);
    if (hash !== account.good && wrong.size >= this.settings.limit) {
      throw new PluginError(
        'RESOURCE_EXHAUSTED',
        `${dn} has reached wrongPasswords.limit, so new passwords are not tried for now`,
      );
    }
    signal.throwIfAborted();
    const refusal = await bind().catch((error: unknown) => {
      // The directory may have counted this try as a wrong password, so it counts towards the limit here too.
      // It is stored under a random key, because the password may be right and must not be refused next time.
      if (signal.aborted && hash !== account.good)
        wrong.set(randomUUID(), { until: performance.now() + this.settings.window, reason: 'no answer' });
      throw error;
    });
    if (refusal === undefined) {
      account.good = hash;
      // The directory's own count starts again too.
      return wrong.clear();
    }
    const reason = `the directory refused the password of ${dn} (${refusal})`;
    if (hash === account.good) account.good = undefined;
    wrong.set(hash, { until: performance.now() + this.settings.window, reason });
    throw new Rejection(reason);
  }
}

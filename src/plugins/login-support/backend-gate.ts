import { createHmac, randomBytes } from 'node:crypto';
import { bulkhead, isBulkheadRejectedError } from 'cockatiel';
import { LRUCache } from 'lru-cache';
import { messageOf } from '../../support/errors.js';
import { SharedCalls } from '../../support/shared-calls.js';
import { PluginError } from '../../wire/status.js';
import { Rejection } from '../rejection.js';

/** A look-up is shared, so it has a time limit of its own and not its first caller's. */
export const LOOKUP_TIMEOUT_MS = 10_000;
const MAX_RUNNING = 8;
const MAX_WAITING = 1024;
const REFUSAL_MEMORY_MS = 10_000;
const MAX_REMEMBERED = 20_000;

const HASH_KEY = randomBytes(32);

/** Stands for a secret in memory. With a plain hash, a heap dump would let passwords be guessed with ready-made tables. */
export function keyedHash(secret: string): string {
  return createHmac('sha256', HASH_KEY).update(secret).digest('base64');
}

/** How many look-ups may end with no login: at once, and then in each second. */
export interface JunkAllowance {
  burst: number;
  perSecond: number;
}

/**
 * Stands between callers and one back end. Equal questions share a look-up, a refusal is remembered briefly, and
 * look-ups that log nobody in are rationed. A question whose last answer was a login is exempt from that ration and has
 * a queue of its own, so junk does not keep out those who are already working.
 */
export class BackendGate<Result> {
  private readonly running = new SharedCalls<Result>();
  private readonly refusals = new LRUCache<string, Rejection>({ max: MAX_REMEMBERED, ttl: REFUSAL_MEMORY_MS });
  private readonly accepted = new LRUCache<string, true>({ max: MAX_REMEMBERED });
  private readonly queues = { known: bulkhead(MAX_RUNNING, MAX_WAITING), unknown: bulkhead(MAX_RUNNING, MAX_WAITING) };
  private junkLeft: number;
  private refilledAt = performance.now();

  constructor(private readonly allowance: JunkAllowance = { burst: 100, perSecond: 10 }) {
    this.junkLeft = allowance.burst;
  }

  /** Rejects with a Rejection or a PluginError. Whatever else `lookUp` throws counts as an outage. */
  ask(question: string, lookUp: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
    const key = keyedHash(question);
    const refusal = this.refusals.get(key);
    if (refusal) return Promise.reject(refusal);
    return this.running.run(() => this.enqueue(key, lookUp), key);
  }

  private async enqueue(key: string, lookUp: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
    const isKnown = this.accepted.has(key);
    const signal = AbortSignal.timeout(LOOKUP_TIMEOUT_MS);
    try {
      return await this.queues[isKnown ? 'known' : 'unknown'].execute(async () => {
        signal.throwIfAborted();
        if (!isKnown) this.assertAllowanceLeft();
        const result = await lookUp(signal).catch((error: unknown) => {
          if (!isKnown) this.junkLeft--;
          throw error;
        });
        this.accepted.set(key, true);
        return result;
      });
    } catch (error) {
      if (error instanceof Rejection) {
        this.accepted.delete(key);
        this.refusals.set(key, error);
      }
      if (error instanceof Rejection || error instanceof PluginError) throw error;
      if (isBulkheadRejectedError(error))
        throw new PluginError('RESOURCE_EXHAUSTED', `${MAX_WAITING} look-ups are waiting`);
      throw new PluginError('UNAVAILABLE', messageOf(error));
    }
  }

  private assertAllowanceLeft(): void {
    const { burst, perSecond } = this.allowance;
    const now = performance.now();
    this.junkLeft = Math.min(burst, this.junkLeft + ((now - this.refilledAt) / 1000) * perSecond);
    this.refilledAt = now;
    if (this.junkLeft >= 1) return;
    throw new PluginError(
      'RESOURCE_EXHAUSTED',
      `too many look-ups have logged nobody in, so new ones are held to ${perSecond} a second`,
    );
  }
}

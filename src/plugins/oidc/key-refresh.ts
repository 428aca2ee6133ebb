import type { Log } from '../../support/log.js';
import { defineCounter, defineGauge, holdLabel } from '../../support/metrics.js';
import { pause, retry } from '../../support/retry.js';
import { KeySet } from './key-set.js';
import type { KeySource } from './settings.js';

const FIRST_RETRY_MS = 250;
const MAX_RETRY_MS = 10_000;

const fetches = defineCounter<'issuer' | 'result'>('oidc_key_fetches_total', "Fetches of an issuer's keys, by result.");
const fetchTimes = defineGauge<'issuer'>(
  'oidc_keys_fetched_timestamp_seconds',
  "When an issuer's keys were last fetched.",
);

export interface RefreshOptions {
  intervalMs: number;
  log: Log;
  /** Called after each fetch, whatever its result. */
  onFetched(): void;
}

async function keepFresh(keys: KeySet, intervalMs: number): Promise<void> {
  const { signal } = keys;
  const attempt = async (): Promise<void> => {
    await keys.fetch();
    if (keys.problem !== undefined) throw new Error(keys.problem);
  };
  while (!signal.aborted) {
    const maxDelayMs = Math.min(MAX_RETRY_MS, intervalMs);
    await retry(attempt, { signal, initialDelayMs: FIRST_RETRY_MS, maxDelayMs, onError: () => undefined });
    await pause(intervalMs, signal);
  }
}

/** A key set that loads at once, and again on a timer until it is closed. */
export function followKeys(source: KeySource, options: RefreshOptions): KeySet {
  const issuer = source.url;
  let logged: string | undefined;
  const keys: KeySet = new KeySet(source, () => {
    const { problem } = keys;
    fetches.with({ issuer, result: problem === undefined ? 'success' : 'failure' }).value++;
    if (keys.fetchedAt !== undefined) fetchTimes.with({ issuer }).value = keys.fetchedAt / 1000;
    if (problem !== logged) {
      if (problem === undefined) options.log.info(`fetched the keys of ${issuer}`);
      else options.log.warn(`cannot fetch the keys of ${issuer}, and will keep trying: ${problem}`);
    }
    logged = problem;
    options.onFetched();
  });
  keys.signal.addEventListener('abort', holdLabel('issuer', issuer));
  void keepFresh(keys, options.intervalMs);
  return keys;
}

/** Waiting: for a time, for a condition, and between the tries of something that has failed. */
import { setTimeout } from 'node:timers/promises';

const POLL_MS = 20;
const MAX_REST_MS = 30_000;

/** Waits, and returns early once `signal` aborts. It does not keep the process alive. */
export async function pause(ms: number, signal: AbortSignal): Promise<void> {
  await setTimeout(ms, undefined, { signal, ref: false }).catch(() => undefined);
}

/** Does the work at each interval until `signal` aborts. It does not keep the process alive. */
export function repeat(intervalMs: number, signal: AbortSignal, work: () => void): void {
  const timer = setInterval(work, intervalMs).unref();
  if (signal.aborted) clearInterval(timer);
  signal.addEventListener('abort', () => clearInterval(timer));
}

/** Asks `holds` until it says yes, and returns false if `timeoutMs` passes first. */
export async function waitUntil(holds: () => boolean | Promise<boolean>, timeoutMs: number): Promise<boolean> {
  const deadline = performance.now() + timeoutMs;
  while (!(await holds())) {
    if (performance.now() >= deadline) return false;
    await setTimeout(POLL_MS);
  }
  return true;
}

export interface Backoff {
  initialDelayMs: number;
  maxDelayMs: number;
  /**
   * For costly work: wait at least this many times as long as the failed try took, up to half a minute. The first
   * failure is exempt, since its cause may have passed, and its time may have gone on waiting and not on work.
   */
  restRatio?: number;
}

/** The wait after so many failures in a row. It doubles each time, with jitter that keeps replicas out of step. */
export function backoffMs(backoff: Backoff, failures: number, workMs: number = 0): number {
  const { initialDelayMs, maxDelayMs, restRatio = 0 } = backoff;
  const doubled = initialDelayMs * 2 ** (failures - 1) * (1 + Math.random() / 2);
  const restMs = failures > 1 ? Math.min(MAX_REST_MS, restRatio * workMs) : 0;
  return Math.max(Math.min(maxDelayMs, doubled), restMs);
}

export interface RetryOptions extends Backoff {
  signal: AbortSignal;
  onError(error: unknown): void;
}

/** Tries at once, and then with back-off until success. Undefined if `signal` aborts first. */
export async function retry<T>(attempt: () => Promise<T>, options: RetryOptions): Promise<T | undefined> {
  const { signal } = options;
  for (let failures = 1; !signal.aborted; failures++) {
    const startedAt = performance.now();
    try {
      return await attempt();
    } catch (error) {
      if (signal.aborted) break;
      options.onError(error);
    }
    await pause(backoffMs(options, failures, performance.now() - startedAt), signal);
  }
  return undefined;
}

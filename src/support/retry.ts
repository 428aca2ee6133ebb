import { setTimeout } from 'node:timers/promises';

/** Waits, and returns early once `signal` aborts. It does not keep the process alive. */
export async function pause(ms: number, signal: AbortSignal): Promise<void> {
  await setTimeout(ms, undefined, { signal, ref: false }).catch(() => undefined);
}

export interface RetryOptions {
  signal: AbortSignal;
  initialDelayMs: number;
  maxDelayMs: number;
  onError(error: unknown): void;
}

/** Tries at once, then with exponential back-off and jitter, until success. Undefined if `signal` aborts first. */
export async function retry<T>(attempt: () => Promise<T>, options: RetryOptions): Promise<T | undefined> {
  const { signal } = options;
  let backoff: { duration: number; next(context: unknown): typeof backoff } | undefined;
  while (!signal.aborted) {
    try {
      return await attempt();
    } catch (error) {
      if (signal.aborted) break;
      options.onError(error);
    }
    const { ExponentialBackoff } = await import('cockatiel');
    backoff =
      backoff?.next(undefined) ??
      new ExponentialBackoff({ initialDelay: options.initialDelayMs, maxDelay: options.maxDelayMs }).next();
    await pause(backoff.duration, signal);
  }
  return undefined;
}

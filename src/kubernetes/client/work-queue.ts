import { bulkhead, type BulkheadPolicy } from 'cockatiel';
import { retry } from '../../support/retry.js';

export interface WorkQueueOptions {
  signal: AbortSignal;
  concurrency: number;
  /** Brings one object up to date, from its latest state. It throws to be tried again. */
  work(key: string): Promise<void>;
  onError(key: string, error: unknown): void;
}

const INITIAL_DELAY_MS = 500;
const MAX_DELAY_MS = 60_000;

/** Works on each key once at a time, with back-off after a failure. A key that is waiting holds no worker. */
export class WorkQueue {
  private readonly jobs = new Map<string, { again: boolean; stop: AbortController }>();
  private readonly workers: BulkheadPolicy;

  constructor(private readonly options: WorkQueueOptions) {
    // At most one entry waits for each object, and the informer holds those anyway.
    this.workers = bulkhead(options.concurrency, Infinity);
    options.signal.addEventListener('abort', () => this.jobs.forEach(({ stop }) => stop.abort()));
  }

  /** A key that is added while its work runs gets one more turn. */
  add(key: string): void {
    const job = this.jobs.get(key);
    if (job) job.again = true;
    else if (!this.options.signal.aborted) void this.run(key);
  }

  private async run(key: string): Promise<void> {
    // A signal of its own, since adding a listener to one takes time in proportion to those that it has.
    const job = { again: true, stop: new AbortController() };
    const { signal } = job.stop;
    const attempt = (): Promise<void> =>
      this.workers.execute(async () => {
        job.again = false;
        if (!signal.aborted) await this.options.work(key);
      });
    const onError = (error: unknown): void => this.options.onError(key, error);
    this.jobs.set(key, job);
    while (job.again && !signal.aborted) {
      await retry(attempt, { signal, initialDelayMs: INITIAL_DELAY_MS, maxDelayMs: MAX_DELAY_MS, onError });
    }
    this.jobs.delete(key);
  }
}

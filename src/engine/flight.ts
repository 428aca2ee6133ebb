import { Cancellation } from '../wire/cancellation.js';
import type { FailureCause } from './review.js';

export type Answer<Response> =
  { response: Response; cause?: undefined } | { response?: undefined; cause: FailureCause; detail: string };

export const CALLER_LEFT = { cause: 'cancelled', detail: 'the caller hung up' } as const;

/** One call to a plugin and those who wait for it. It ends once: by an answer, its timeout, or its last caller leaving. */
export class Flight<Response> {
  readonly cancellation = new Cancellation();
  ended = false;
  private readonly waiters = new Set<(answer: Answer<Response>) => void>();
  private readonly timer: NodeJS.Timeout;

  constructor(
    timeoutMs: number,
    readonly epoch: number,
    private readonly onEnd: (answer: Answer<Response>) => void,
  ) {
    this.timer = setTimeout(
      () => this.abandon({ cause: 'timeout', detail: `no answer within ${timeoutMs} ms` }),
      timeoutMs,
    );
  }

  join(caller: Cancellation): Promise<Answer<Response>> {
    return new Promise((resolve) => {
      this.waiters.add(resolve);
      caller.onCancel(() => {
        if (!this.waiters.delete(resolve)) return;
        resolve(CALLER_LEFT);
        if (this.waiters.size === 0) this.abandon(CALLER_LEFT);
      });
    });
  }

  end(answer: Answer<Response>): void {
    if (this.ended) return;
    this.ended = true;
    clearTimeout(this.timer);
    this.onEnd(answer);
    for (const resolve of this.waiters) resolve(answer);
    this.waiters.clear();
  }

  private abandon(answer: Answer<Response>): void {
    this.end(answer);
    this.cancellation.cancel();
  }
}

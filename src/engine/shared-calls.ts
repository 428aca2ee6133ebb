import { CALLER_LEFT, type Answer } from '../client/timed-call.js';
import type { ReviewContext } from '../review/context.js';
import { Cancellation } from '../support/cancellation.js';

/** One call to a plugin that several reviews wait for. It is cancelled when the last of them hangs up. */
export class SharedCall<Response> {
  readonly startedAt = performance.now();
  readonly cancellation = new Cancellation();
  readonly answer: Promise<Answer<Response>>;
  private waiters = 0;

  /** `start` gets the first caller's context with a cancellation of the call's own, since the call may outlive that caller. */
  constructor(first: ReviewContext, start: (context: ReviewContext) => Promise<Answer<Response>>) {
    this.answer = start({ ...first, cancellation: this.cancellation });
  }

  wait({ cancellation }: ReviewContext): Promise<Answer<Response>> {
    this.waiters++;
    return new Promise((resolve) => {
      void this.answer.then(resolve);
      cancellation.onCancel(() => {
        resolve(CALLER_LEFT);
        if (--this.waiters === 0) this.cancellation.cancel();
      });
    });
  }
}

/** The calls in flight that identical requests may join, by key. */
export class SharedCalls<Response> {
  private readonly calls = new Map<string, SharedCall<Response>>();

  find(key: string): SharedCall<Response> | undefined {
    const call = this.calls.get(key);
    return call?.cancellation.cancelled ? undefined : call;
  }

  add(key: string, call: SharedCall<Response>): SharedCall<Response> {
    this.calls.set(key, call);
    void call.answer.then(() => this.calls.get(key) === call && this.calls.delete(key));
    return call;
  }
}

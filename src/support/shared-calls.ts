import { Cancellation } from './cancellation.js';

/** One call that several callers wait for. */
export class SharedCall<Result> {
  readonly startedAt = performance.now();
  /** Cancelled when the last of those who `wait` has left. */
  readonly cancellation = new Cancellation();
  readonly result: Promise<Result>;
  private waiters = 0;

  constructor(start: (cancellation: Cancellation) => Promise<Result>) {
    this.result = start(this.cancellation);
  }

  /** For a caller who may leave first, and then gets `ifLeft`. */
  wait(caller: Cancellation, ifLeft: Result): Promise<Result> {
    this.waiters++;
    return new Promise((resolve, reject) => {
      this.result.then(resolve, reject);
      caller.onCancel(() => {
        resolve(ifLeft);
        if (--this.waiters === 0) this.cancellation.cancel();
      });
    });
  }
}

/** The calls in flight, by key, so that equal questions cause one call. Nothing is kept once a call has ended. */
export class SharedCalls<Result> {
  private readonly calls = new Map<string, SharedCall<Result>>();

  /** Joins the call with this key, or starts it. An owner with only one question needs no key. */
  run(start: () => Promise<Result>, key: string = ''): Promise<Result> {
    return (this.find(key) ?? this.start(start, key)).result;
  }

  find(key: string = ''): SharedCall<Result> | undefined {
    const call = this.calls.get(key);
    return call?.cancellation.cancelled ? undefined : call;
  }

  /** Later callers join this call, and not an earlier one with the same key. */
  start(start: (cancellation: Cancellation) => Promise<Result>, key: string): SharedCall<Result> {
    const call = new SharedCall(start);
    const forget = (): void => {
      if (this.calls.get(key) === call) this.calls.delete(key);
    };
    this.calls.set(key, call);
    call.result.then(forget, forget);
    return call;
  }
}

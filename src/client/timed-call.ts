import type { ReviewContext } from '../review/context.js';
import type { FailureCause } from '../review/results.js';
import { Cancellation } from '../support/cancellation.js';
import { messageOf } from '../support/errors.js';
import { cleanText } from '../support/text.js';
import type { Call } from '../wire/calls.js';
import { PluginError, type FailureCode } from '../wire/status.js';

/** A plugin's response, or why there is none. */
export type Answer<Response> =
  { response: Response; cause?: undefined } | { response?: undefined; cause: FailureCause; detail: string };

export const CALLER_LEFT = { cause: 'cancelled', detail: 'the caller hung up' } as const;

const CAUSES: Partial<Record<FailureCode, FailureCause>> = {
  UNAVAILABLE: 'unavailable',
  DEADLINE_EXCEEDED: 'timeout',
  RESOURCE_EXHAUSTED: 'overloaded',
};

/** One method of one plugin, and how its calls are checked and traced. */
export interface CallTarget<Request, Response> {
  call: Call<Request, Response>;
  /** Checks a response before anything else reads it. */
  accept(response: Response, request: Request): Answer<Response>;
  maxDetailBytes: number;
  spanName: string;
  spanAttributes: Record<string, string | boolean>;
}

/** Makes one call, which ends with its answer, with its timeout, or when the caller hangs up. It never rejects. */
export function callWithin<
  Request extends { requestId: string; token?: string },
  Response extends { reason: string; revision?: string },
>(
  target: CallTarget<Request, Response>,
  request: Request,
  context: ReviewContext,
  timeoutMs: number,
): Promise<Answer<Response>> {
  return new Promise((resolve) => {
    const span = context.span?.child(target.spanName);
    const cancellation = new Cancellation();
    let ended = false;
    const end = (answer: Answer<Response>): boolean => {
      if (ended) return false;
      ended = true;
      clearTimeout(timer);
      if (span?.sampled) {
        const attributes = { ...target.spanAttributes, 'kubeauth.revision': answer.response?.revision };
        span.end(attributes, answer.cause && `${answer.cause}: ${answer.detail}`);
      }
      resolve(answer);
      return true;
    };
    const timer = setTimeout(() => {
      if (end({ cause: 'timeout', detail: `no answer within ${timeoutMs} ms` })) cancellation.expire();
    }, timeoutMs);
    context.cancellation.onCancel(() => end(CALLER_LEFT) && cancellation.cancel());

    const ask = async (): Promise<void> => {
      try {
        end(target.accept(await target.call(request, { timeoutMs, cancellation, trace: span?.headers }), request));
      } catch (error) {
        if (ended) return;
        const code = error instanceof PluginError ? error.code : 'INTERNAL';
        const detail = cleanText(messageOf(error), target.maxDetailBytes, request.token) || code;
        end({ cause: CAUSES[code] ?? 'plugin_error', detail });
      }
    };
    void ask();
  });
}

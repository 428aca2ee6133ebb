import type { Chain, Decided } from '../engine/chain.js';
import type { RoleRequest } from '../engine/responses.js';
import { failure, type Review, type ReviewKind, type Verdict } from '../engine/review.js';
import { Budget } from '../engine/budget.js';
import { Cancellation } from '../wire/cancellation.js';
import { defineCounter } from '../support/metrics.js';
import type { Tracer } from '../wire/trace.js';
import type { ReviewRecorder } from '../telemetry/review-recorder.js';
import type { Arrival } from '../webhook/route.js';
import type { Generation } from './generation.js';

const shadowsDropped = defineCounter<'kind'>(
  'shadow_dropped_total',
  'Reviews not shown to shadow entries because too many were in flight.',
);

export interface ReviewerOptions<Request extends RoleRequest> {
  kind: ReviewKind;
  current(): Generation;
  chainOf(generation: Generation): Chain<Request>;
  tracer: Tracer | undefined;
  recorder: ReviewRecorder<Request>;
}

/** Runs one kind of review within its budget, then asks the shadow entries and records it all. */
export class Reviewer<Request extends RoleRequest> {
  readonly inFlight = new Budget(0);
  private readonly shadowReviews = new Budget(0);
  private readonly shadowBytes = new Budget(0);

  constructor(private readonly options: ReviewerOptions<Request>) {}

  readonly review = async (request: Request, arrival: Arrival): Promise<Verdict> => {
    const { kind, tracer, recorder } = this.options;
    const generation = this.options.current();
    const span = tracer?.start(kind === 'authentication' ? 'TokenReview' : 'SubjectAccessReview', arrival.trace);
    let decided: Decided;
    let shadows: Promise<Verdict[]> | undefined;

    this.inFlight.limit = generation.config.limits.reviewsInFlight;
    if (this.inFlight.take()) {
      generation.hold();
      try {
        const chain = this.options.chainOf(generation);
        decided = await chain.decide(request, { deadline: arrival.deadline, cancellation: arrival.cancellation, span });
        if (chain.shadows.length > 0) shadows = this.askShadows(generation, request, arrival.bodyBytes, span);
      } finally {
        this.inFlight.release();
        generation.release();
      }
    } else {
      decided = {
        verdict: failure('overloaded', 'too many reviews are in flight (limits.reviewsInFlight)'),
        steps: [],
      };
    }
    recorder.record({ request, decided, shadows, span, durationMs: performance.now() - arrival.startedAt });
    return decided.verdict;
  };

  private async askShadows(
    generation: Generation,
    request: Request,
    bodyBytes: number,
    span: Review['span'],
  ): Promise<Verdict[]> {
    this.shadowReviews.limit = generation.config.limits.reviewsInFlight;
    this.shadowBytes.limit = generation.config.limits.bodiesInFlight;
    if (this.shadowReviews.used >= this.shadowReviews.limit || !this.shadowBytes.take(bodyBytes)) {
      shadowsDropped.with({ kind: this.options.kind }).value++;
      return [];
    }
    this.shadowReviews.take();
    generation.hold();
    try {
      // The reply goes out first.
      await new Promise(setImmediate);
      const review = { deadline: Infinity, cancellation: new Cancellation(), span, shadow: true };
      return await this.options.chainOf(generation).askShadows(request, review);
    } finally {
      this.shadowReviews.release();
      this.shadowBytes.release(bodyBytes);
      generation.release();
    }
  }
}

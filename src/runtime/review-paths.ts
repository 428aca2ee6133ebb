import type { Chain } from '../engine/chain.js';
import type { RoleRequest } from '../engine/responses.js';
import type { ReviewKind, Verdict } from '../engine/review.js';
import type { Budget } from '../engine/budget.js';
import { createThrottledWarning, type Log } from '../support/log.js';
import type { Tracer } from '../wire/trace.js';
import type { DecisionLog } from '../telemetry/decision-log.js';
import { ReviewRecorder } from '../telemetry/review-recorder.js';
import { accessSubject, loginSubject, type Subject } from '../telemetry/subjects.js';
import { accessReview } from '../webhook/access-review.js';
import type { Exchange } from '../webhook/exchange.js';
import type { ReviewCodec } from '../webhook/reply.js';
import { Route } from '../webhook/route.js';
import { tokenReview } from '../webhook/token-review.js';
import type { Generation } from './generation.js';
import { Reviewer } from './reviewer.js';

export interface ReviewPath {
  kind: ReviewKind;
  reviews: Budget;
  bodies: Budget;
  handle(exchange: Exchange, query: string): void;
}

export interface PathOptions {
  log: Log;
  tracer: Tracer | undefined;
  bodyTimeoutMs: number;
  current: () => Generation;
  decisionLog: () => DecisionLog | undefined;
}

/** The two webhooks, by URL path. They share no budget, so a flood of tokens takes nothing from authorization. */
export function createReviewPaths({
  log,
  tracer,
  bodyTimeoutMs,
  current,
  decisionLog,
}: PathOptions): Map<string, ReviewPath> {
  function create<Request extends RoleRequest>(
    kind: ReviewKind,
    codec: ReviewCodec<Request>,
    chainOf: (generation: Generation) => Chain<Request>,
    subjectOf: (request: Request, verdict: Verdict) => Subject,
  ): ReviewPath {
    const recorder = new ReviewRecorder({ kind, log, decisionLog, subjectOf });
    const { review, inFlight } = new Reviewer({ kind, current, chainOf, tracer, recorder });
    const route = new Route({
      kind,
      codec,
      review,
      bodyTimeoutMs,
      limits: () => current().config.limits,
      warn: createThrottledWarning(log),
    });
    return {
      kind,
      reviews: inFlight,
      bodies: route.bodies,
      handle: (exchange, query) => route.handle(exchange, query),
    };
  }
  return new Map([
    ['/authenticate', create('authentication', tokenReview, ({ authentication }) => authentication, loginSubject)],
    ['/authorize', create('authorization', accessReview, ({ authorization }) => authorization, accessSubject)],
  ]);
}

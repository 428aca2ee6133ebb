import type { Decided } from '../engine/chain.js';
import type { RoleRequest } from '../engine/responses.js';
import { RESULTS, type Result, type ReviewKind, type Verdict } from '../engine/review.js';
import { disagrees } from '../engine/shadow.js';
import { createThrottledWarning, type Log } from '../support/log.js';
import { defineCounter, defineHistogram, type Histogram, type Value } from '../support/metrics.js';
import type { Span } from '../wire/trace.js';
import type { DecisionLog } from './decision-log.js';
import type { Subject } from './subjects.js';

const reviews = defineCounter<'kind' | 'result'>('reviews_total', 'Reviews answered, by result.');
const reviewFailures = defineCounter<'kind' | 'cause'>(
  'review_failures_total',
  'Reviews answered with a failure, by cause.',
);
const reviewDuration = defineHistogram<'kind'>(
  'review_duration_seconds',
  "Time from a review's first byte to its verdict.",
);
export const shadowDisagreements = defineCounter<'kind' | 'plugin'>(
  'shadow_disagreements_total',
  'Verdicts of shadow entries that differed from the enforced result.',
);

export interface ReviewRecord<Request> {
  request: Request;
  decided: Decided;
  shadows: Promise<Verdict[]> | undefined;
  span: Span | undefined;
  durationMs: number;
}

export interface RecorderOptions<Request> {
  kind: ReviewKind;
  log: Log;
  decisionLog(): DecisionLog | undefined;
  subjectOf(request: Request, verdict: Verdict): Subject;
}

const REFUSALS: readonly Result[] = ['deny', 'rejected', 'abstain', 'failure'];

/** Reports each finished review of one kind to the metrics, the trace, the log and the decision log. */
export class ReviewRecorder<Request extends RoleRequest> {
  private readonly counts: Partial<Record<Result, Value>> = {};
  private readonly duration: Histogram;
  private readonly warn: (fields: object, message: string) => void;

  constructor(private readonly options: RecorderOptions<Request>) {
    const { kind } = options;
    for (const result of RESULTS[kind]) this.counts[result] = reviews.with({ kind, result });
    this.duration = reviewDuration.with({ kind });
    this.warn = createThrottledWarning(options.log);
  }

  record(record: ReviewRecord<Request>): void {
    const { kind } = this.options;
    const { request, decided, span, shadows } = record;
    const { result, plugin, cause, reason, cached } = decided.verdict;
    const { requestId } = request;
    const count = this.counts[result];
    if (count) count.value++;
    if (cause) reviewFailures.with({ kind, cause }).value++;
    this.duration.observeMs(record.durationMs);

    for (const step of decided.steps.length > 0 ? decided.steps : [decided.verdict]) {
      if (!step.guarded && (!step.cause || step.cause === 'cancelled')) continue;
      const fields = { requestId, kind, plugin: step.plugin || undefined, cause: step.cause, problem: step.reason };
      this.warn(fields, step.guarded ? 'login rejected by the identity guard' : 'no verdict');
    }
    if (span?.sampled) {
      const attributes = {
        'kubeauth.request_id': requestId,
        'kubeauth.result': result,
        'kubeauth.plugin': plugin || undefined,
        'kubeauth.cached': cached,
      };
      span.end(attributes, cause && `${cause}: ${reason}`);
    }
    if (shadows) void shadows.then((verdicts) => this.finish(record, verdicts));
    else this.finish(record, undefined);
  }

  private finish({ request, decided, span, durationMs }: ReviewRecord<Request>, shadows: Verdict[] | undefined): void {
    const { kind } = this.options;
    const { verdict, steps } = decided;
    const shadow = shadows?.map((said) => ({ ...brief(said), disagrees: disagrees(said, verdict) }));
    for (const said of shadow ?? [])
      if (said.disagrees) shadowDisagreements.with({ kind, plugin: said.plugin }).value++;

    const decisionLog = this.options.decisionLog();
    if (!decisionLog) return;
    const skipped = steps.filter((step) => step.cause && step !== verdict);
    const notable = REFUSALS.includes(verdict.result) || skipped.length > 0 || shadow?.some((said) => said.disagrees);
    if (decisionLog.include === 'refusals' && !notable) return;
    const subject = this.options.subjectOf(request, verdict);
    decisionLog.write({
      requestId: request.requestId,
      traceId: span?.traceId,
      kind,
      user: subject.user,
      groups: subject.groups,
      request: subject.request,
      result: verdict.result,
      plugin: verdict.plugin || undefined,
      revision: verdict.revision || undefined,
      cause: verdict.cause,
      reason: verdict.reason || steps.findLast((step) => step.reason)?.reason,
      cached: verdict.cached,
      durationMs: Math.round(durationMs * 1000) / 1000,
      skipped: skipped.length > 0 ? skipped.map(brief) : undefined,
      shadow,
    });
  }
}

function brief({
  plugin,
  result,
  revision,
  cause,
  reason,
}: Verdict): Pick<Verdict, 'plugin' | 'result' | 'revision' | 'cause'> & { reason: string | undefined } {
  return { plugin, result, revision: revision || undefined, cause, reason: reason || undefined };
}

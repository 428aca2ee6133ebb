import { causeOf, type Decision, type Verdict } from '../engine/decision.js';
import { RESULTS, SECTIONS, type Result, type ReviewRole } from '../review/results.js';
import { createThrottledWarning, type Log } from '../support/log.js';
import { defineCounter, defineHistogram, type Histogram, type NumberSeries } from '../support/metrics.js';
import type { DecisionLog } from './decision-log.js';

const reviews = defineCounter<'kind' | 'result'>('reviews_total', 'Reviews answered, by result.');
const reviewFailures = defineCounter<'kind' | 'cause'>(
  'review_failures_total',
  'Reviews answered with a failure, by cause.',
);
const reviewDuration = defineHistogram<'kind'>(
  'review_duration_seconds',
  "Time from a review's first byte to its verdict.",
);
const shadowsDropped = defineCounter<'kind'>(
  'shadow_dropped_total',
  'Reviews not shown to shadow entries because too many were in flight.',
);
const shadowDisagreements = defineCounter<'kind' | 'plugin'>(
  'shadow_disagreements_total',
  'Verdicts of shadow entries that differed from the enforced result.',
);

export function countDisagreements(plugin: string): number {
  const series = [...shadowDisagreements.series.values()];
  return series.reduce((sum, { labels, data }) => sum + (labels.plugin === plugin ? data.value : 0), 0);
}

/** One role's series, looked up once, and its own allowance of warnings. */
interface RoleOutputs {
  counts: Map<Result, NumberSeries>;
  duration: Histogram;
  warn: ReturnType<typeof createThrottledWarning>;
}

function createOutputs(role: ReviewRole, log: Log): RoleOutputs {
  const kind = SECTIONS[role];
  return {
    counts: new Map(RESULTS[role].map((result) => [result, reviews.with({ kind, result })])),
    duration: reviewDuration.with({ kind }),
    warn: createThrottledWarning(log),
  };
}

/** The engine's observer. It reports each decision to the metrics, the trace, the log and the decision log. */
export class DecisionRecorder {
  private readonly outputs: Record<ReviewRole, RoleOutputs>;

  constructor(
    log: Log,
    private readonly decisionLog: DecisionLog,
  ) {
    this.outputs = { authenticate: createOutputs('authenticate', log), authorize: createOutputs('authorize', log) };
  }

  record(decision: Decision): void {
    const { role, context, verdict, steps, shadows } = decision;
    const { result, plugin, reason, cached } = verdict;
    const cause = causeOf(verdict);
    const { counts, duration } = this.outputs[role];
    const durationMs = performance.now() - context.startedAt;
    const count = counts.get(result);
    if (count) count.value++;
    if (cause) reviewFailures.with({ kind: SECTIONS[role], cause }).value++;
    duration.observeMs(durationMs);

    for (const step of steps) if (step.verdict) this.warnOf(step.verdict, decision);
    if (!plugin) this.warnOf(verdict, decision);
    if (context.span?.sampled) {
      const attributes = {
        'kubeauth.request_id': context.id,
        'kubeauth.result': result,
        'kubeauth.plugin': plugin || undefined,
        'kubeauth.cached': cached,
      };
      context.span.end(attributes, cause && `${cause}: ${reason}`);
    }
    void shadows?.then(() => countShadows(decision));
    this.decisionLog.record(decision, durationMs);
  }

  private warnOf(verdict: Verdict, { role, context }: Decision): void {
    const { plugin, reason } = verdict;
    const cause = causeOf(verdict);
    const guarded = verdict.result === 'rejected' && verdict.guarded;
    if (!guarded && (!cause || cause === 'cancelled')) return;
    const fields = { requestId: context.id, kind: SECTIONS[role], plugin: plugin || undefined, cause, problem: reason };
    this.outputs[role].warn(fields, guarded ? 'login rejected by the identity guard' : 'no verdict');
  }
}

function countShadows({ role, steps }: Decision): void {
  const kind = SECTIONS[role];
  if (steps.some(({ effect }) => effect === 'dropped')) shadowsDropped.with({ kind }).value++;
  for (const { plugin, effect } of steps) {
    if (effect === 'shadow disagrees') shadowDisagreements.with({ kind, plugin }).value++;
  }
}

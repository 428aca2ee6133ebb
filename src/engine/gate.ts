import type { PluginClient } from '../client/plugin-client.js';
import type { Limits } from '../config/schema.js';
import type { Call } from '../wire/calls.js';
import { PluginError, type FailureCode } from '../wire/status.js';
import { Budget } from './budget.js';
import { durationToMs } from '../support/duration.js';
import { messageOf } from '../support/errors.js';
import { defineCounter, defineHistogram, type Histogram, type Value } from '../support/metrics.js';
import { cleanText } from '../support/text.js';
import { CALLER_LEFT, Flight, type Answer } from './flight.js';
import type { RoleRequest, RoleResponse, RoleRules } from './responses.js';
import type { FailureCause, Review } from './review.js';
import { cacheKey, type VerdictCache } from './verdict-cache.js';

const callDuration = defineHistogram<'plugin' | 'role'>(
  'plugin_call_duration_seconds',
  'Time that calls to a plugin took.',
);
const callFailures = defineCounter<'plugin' | 'role' | 'cause'>(
  'plugin_failures_total',
  'Questions to a plugin that got no verdict, skipped and shadow ones included.',
);
const cacheLookups = defineCounter<'plugin' | 'role' | 'result'>(
  'cache_lookups_total',
  'Questions answered from the cache (hit), by a call in flight (shared) or by a new call (miss).',
);

const CAUSES: Partial<Record<FailureCode, FailureCause>> = {
  UNAVAILABLE: 'unavailable',
  DEADLINE_EXCEEDED: 'timeout',
  RESOURCE_EXHAUSTED: 'overloaded',
};
const MAX_REVISION_BYTES = 128;

export interface GateOptions<Request extends RoleRequest, Response extends RoleResponse> {
  plugin: string;
  client: Pick<PluginClient, 'cacheable' | 'epoch' | 'isCurrent'>;
  call: Call<Request, Response>;
  rules: RoleRules<Request, Response>;
  timeoutMs: number;
  limits: Pick<Limits, 'callsInFlight' | 'reason'>;
  /** Absent: nothing is kept or shared. */
  cache?: VerdictCache<Response> | undefined;
}

export type GateAnswer<Response> = Answer<Response> & { cached?: boolean; durationMs?: number };

/** The way to one role of one plugin: cache, call sharing, budget, deadline and the checking of its response. */
export class Gate<Request extends RoleRequest, Response extends RoleResponse> {
  readonly plugin: string;
  readonly budget: Budget;
  readonly latency: Histogram;
  private readonly shadowBudget: Budget;
  private readonly shared = new Map<string, Flight<Response>>();
  private readonly lookups: Record<'hit' | 'shared' | 'miss', Value>;
  private readonly labels: { plugin: string; role: string };
  /** Until a plugin shows that it wants the cache, its requests are not hashed. */
  private hasCached = false;

  constructor(private readonly options: GateOptions<Request, Response>) {
    this.plugin = options.plugin;
    this.labels = { plugin: options.plugin, role: options.rules.role };
    this.budget = new Budget(options.limits.callsInFlight);
    this.shadowBudget = new Budget(options.limits.callsInFlight);
    this.latency = callDuration.with(this.labels);
    const lookups = (result: string): Value => cacheLookups.with({ ...this.labels, result });
    this.lookups = { hit: lookups('hit'), shared: lookups('shared'), miss: lookups('miss') };
  }

  /** Never rejects. */
  async ask(request: Request, review: Review): Promise<GateAnswer<Response>> {
    const { client, cache } = this.options;
    const now = performance.now();
    const key =
      cache && !review.fresh && (this.hasCached || client.cacheable) ? cacheKey(this.plugin, request) : undefined;
    const response = key === undefined ? undefined : cache?.get(key, client.epoch, now);
    if (response) {
      this.lookups.hit.value++;
      return { response, cached: true };
    }

    // Callers who share a call count too, or one stuck call could hold every review.
    const budget = review.shadow ? this.shadowBudget : this.budget;
    const timeoutMs = Math.floor(Math.min(this.options.timeoutMs, review.deadline - now));
    let answer: Answer<Response>;
    if (review.cancellation.cancelled) answer = CALLER_LEFT;
    else if (timeoutMs <= 0) answer = { cause: 'timeout', detail: 'the review had no time left' };
    else if (!budget.take()) answer = { cause: 'overloaded', detail: `${budget.limit} calls are in flight` };
    else {
      answer = await this.findFlight(request, review, key, timeoutMs, now).join(review.cancellation);
      budget.release();
    }
    if (answer.cause) callFailures.with({ ...this.labels, cause: answer.cause }).value++;
    return review.fresh ? { ...answer, durationMs: performance.now() - now } : answer;
  }

  private findFlight(
    request: Request,
    review: Review,
    key: string | undefined,
    timeoutMs: number,
    askedAt: number,
  ): Flight<Response> {
    const { client, rules } = this.options;
    const { epoch } = client;
    // A caller with less time than the plugin's timeout flies alone, so that nobody gets another's deadline.
    const shareKey = client.cacheable && timeoutMs === Math.floor(this.options.timeoutMs) ? key : undefined;
    const running = shareKey === undefined ? undefined : this.shared.get(shareKey);
    if (running?.epoch === epoch) {
      this.lookups.shared.value++;
      return running;
    }
    if (key !== undefined) this.lookups.miss.value++;

    const span = review.span?.child(`${rules.role} ${this.plugin}`);
    const flight = new Flight<Response>(timeoutMs, epoch, (answer) => {
      if (shareKey !== undefined && this.shared.get(shareKey) === flight) this.shared.delete(shareKey);
      this.latency.observeMs(performance.now() - askedAt);
      if (span?.sampled) {
        const attributes = {
          'kubeauth.plugin': this.plugin,
          'kubeauth.shadow': review.shadow,
          'kubeauth.revision': answer.response?.revision,
        };
        span.end(attributes, answer.cause && `${answer.cause}: ${answer.detail}`);
      }
      if (answer.response) this.remember(request, answer.response, key, epoch, askedAt);
    });
    if (shareKey !== undefined) this.shared.set(shareKey, flight);
    void this.fly(flight, request, timeoutMs, span);
    return flight;
  }

  private async fly(
    flight: Flight<Response>,
    request: Request,
    timeoutMs: number,
    span: Review['span'],
  ): Promise<void> {
    const { call, rules, limits } = this.options;
    try {
      const response = await call(request, { timeoutMs, cancellation: flight.cancellation, trace: span?.headers });
      const fault = rules.findFault(response, request);
      if (fault) return flight.end({ cause: 'invalid_response', detail: fault });
      response.reason = cleanText(response.reason, limits.reason, request.token);
      if (response.revision) response.revision = cleanText(response.revision, MAX_REVISION_BYTES, request.token);
      flight.end({ response });
    } catch (error) {
      if (flight.ended) return;
      const code = error instanceof PluginError ? error.code : 'INTERNAL';
      flight.end({
        cause: CAUSES[code] ?? 'plugin_error',
        detail: cleanText(messageOf(error), limits.reason, request.token) || code,
      });
    }
  }

  private remember(
    request: Request,
    response: Response,
    key: string | undefined,
    epoch: number,
    askedAt: number,
  ): void {
    const { client, cache } = this.options;
    const forMs = durationToMs(response.cacheFor);
    if (!cache?.enabled || !(forMs > 0) || epoch !== client.epoch || !client.isCurrent(response.revision ?? '')) return;
    this.hasCached = true;
    cache.set(key ?? cacheKey(this.plugin, request), response, { epoch, askedAt, forMs });
  }
}

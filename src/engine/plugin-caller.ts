import type { PluginClient } from '../client/plugin-client.js';
import { type Answer, CALLER_LEFT, type CallTarget, callWithin } from '../client/timed-call.js';
import type { Limits } from '../config/schema.js';
import type { ReviewContext } from '../review/context.js';
import type { FailureCause } from '../review/results.js';
import { durationToMs } from '../support/duration.js';
import { defineCounter, defineHistogram, type Histogram, type NumberSeries } from '../support/metrics.js';
import { SharedCalls } from '../support/shared-calls.js';
import type { Role } from '../wire/calls.js';
import { Budget } from './budget.js';
import { acceptResponse, type RoleRequest, type RoleResponse, type RoleRules } from './responses.js';
import { cacheKey, type CacheUser, type VerdictCache } from './verdict-cache.js';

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

interface CallMetrics {
  latency: Histogram;
  lookups: Record<'hit' | 'shared' | 'miss', NumberSeries>;
  countFailure(cause: FailureCause): void;
}

/** The series of one role of one plugin, looked up once so that a call does not have to. */
function createCallMetrics(plugin: string, role: Role): CallMetrics {
  const lookups = (result: string): NumberSeries => cacheLookups.with({ plugin, role, result });
  return {
    latency: callDuration.with({ plugin, role }),
    lookups: { hit: lookups('hit'), shared: lookups('shared'), miss: lookups('miss') },
    countFailure: (cause) => void callFailures.with({ plugin, role, cause }).value++,
  };
}

export interface CallerOptions<Request extends RoleRequest, Response extends RoleResponse> {
  plugin: string;
  client: PluginClient;
  rules: RoleRules<Request, Response>;
  /** Added to every request. */
  cluster: string | undefined;
  timeoutMs: number;
  limits: Pick<Limits, 'callsInFlight' | 'reason'>;
  /** Shadow entries have a caller, and so a budget, of their own. */
  isShadow: boolean;
  /** Without it, no answer is kept and no call is shared. */
  cache?: VerdictCache<Response> | undefined;
}

export type CallerAnswer<Response> = Answer<Response> & { cached?: boolean; durationMs?: number };

/**
 * Gets one plugin's answer for one role in the cheapest way: from the cache, from an identical call in flight, or by a
 * new call. It lives as long as its engine.
 */
export class PluginCaller<Request extends RoleRequest, Response extends RoleResponse> {
  readonly role: Role;
  readonly isShadow: boolean;
  readonly budget: Budget;
  readonly metrics: CallMetrics;
  private readonly target: CallTarget<Request, Response>;
  private readonly shared = new SharedCalls<Answer<Response>>();
  private readonly cacheUser: CacheUser;
  /** What a verdict depends on besides the request: the running plugin, and the cluster's name. */
  private readonly cacheScope: string;

  constructor(private readonly options: CallerOptions<Request, Response>) {
    const { plugin, client, rules, limits, isShadow, cache, cluster } = options;
    this.cacheUser = cache?.userOf(client) ?? { id: '', hasCached: false };
    this.cacheScope = `${this.cacheUser.id} ${cluster ?? ''}`;
    this.role = rules.role;
    this.isShadow = isShadow;
    this.budget = new Budget(limits.callsInFlight);
    this.metrics = createCallMetrics(plugin, rules.role);
    this.target = {
      call: rules.callOf(client.calls),
      accept: (response, request) => acceptResponse(rules, response, request, limits.reason),
      maxDetailBytes: limits.reason,
      spanName: `${rules.role} ${plugin}`,
      spanAttributes: { 'kubeauth.plugin': plugin, 'kubeauth.shadow': isShadow },
    };
  }

  /** Differs once an earlier answer may have become wrong, also when a reload has started the plugin anew. */
  get dataVersion(): string {
    return `${this.cacheScope} ${this.options.client.epoch}`;
  }

  /** Never rejects. */
  async ask(request: Request, context: ReviewContext): Promise<CallerAnswer<Response>> {
    const { client, cache } = this.options;
    const now = performance.now();
    const isExplain = context.purpose === 'explain';
    const usesCache = cache && !isExplain && (this.cacheUser.hasCached || client.cacheable);
    const key = usesCache ? cacheKey(this.cacheScope, request) : undefined;
    const response = key === undefined ? undefined : cache?.get(key, client.epoch, now);
    if (response) {
      this.metrics.lookups.hit.value++;
      return { response, cached: true };
    }

    const timeoutMs = Math.floor(Math.min(this.options.timeoutMs, context.deadline - now));
    let answer: Answer<Response>;
    if (context.cancellation.cancelled) answer = CALLER_LEFT;
    else if (timeoutMs <= 0) answer = { cause: 'timeout', detail: 'the review had no time left' };
    // Callers who share a call count too, or one stuck call could hold every review.
    else if (!this.budget.take()) answer = { cause: 'overloaded', detail: `${this.budget.limit} calls are in flight` };
    else {
      // Only callers with the full timeout share a call; otherwise one would inherit the other's shorter deadline.
      const mayShare = key !== undefined && client.cacheable && timeoutMs === Math.floor(this.options.timeoutMs);
      answer = await (mayShare
        ? this.share(request, context, key, timeoutMs)
        : this.call(request, context, key, timeoutMs));
      this.budget.release();
    }
    if (answer.cause) this.metrics.countFailure(answer.cause);
    return isExplain ? { ...answer, durationMs: performance.now() - now } : answer;
  }

  private async share(
    request: Request,
    context: ReviewContext,
    key: string,
    timeoutMs: number,
  ): Promise<Answer<Response>> {
    // A call from before the plugin's data changed must not answer a later request.
    const shareKey = `${this.options.client.epoch} ${key}`;
    const running = this.shared.find(shareKey);
    const joinedAt = performance.now();
    // A call that has used half of its time is probably stuck, so later requests start a new one.
    if (!running || joinedAt - running.startedAt > timeoutMs / 2) {
      // The call may outlive its first caller, so it has a cancellation of its own.
      const call = this.shared.start(
        (cancellation) => this.call(request, { ...context, cancellation }, key, timeoutMs),
        shareKey,
      );
      return call.wait(context.cancellation, CALLER_LEFT);
    }
    this.metrics.lookups.shared.value++;
    const answer = await running.wait(context.cancellation, CALLER_LEFT);
    if (answer.cause !== 'timeout') return answer;
    // The shared call started earlier, so this caller has time left for a try of its own.
    const leftMs = Math.floor(joinedAt + timeoutMs - performance.now());
    return leftMs > 0 && !context.cancellation.cancelled ? this.call(request, context, key, leftMs) : answer;
  }

  private async call(
    request: Request,
    context: ReviewContext,
    key: string | undefined,
    timeoutMs: number,
  ): Promise<Answer<Response>> {
    const { client, cache, cluster } = this.options;
    const { epoch } = client;
    const askedAt = performance.now();
    if (key !== undefined) this.metrics.lookups.miss.value++;
    const answer = await callWithin(this.target, cluster ? { ...request, cluster } : request, context, timeoutMs);
    this.metrics.latency.observeMs(performance.now() - askedAt);

    const { response } = answer;
    const forMs = durationToMs(response?.cacheFor);
    if (
      response &&
      cache?.enabled &&
      forMs > 0 &&
      epoch === client.epoch &&
      client.isCurrent(response.revision ?? '')
    ) {
      this.cacheUser.hasCached = true;
      cache.set(key ?? cacheKey(this.cacheScope, request), response, { epoch, askedAt, forMs });
    }
    return answer;
  }
}

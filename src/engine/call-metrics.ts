import type { FailureCause } from '../review/results.js';
import { defineCounter, defineHistogram, type Histogram, type NumberSeries } from '../support/metrics.js';
import type { Role } from '../wire/calls.js';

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

export interface CallMetrics {
  latency: Histogram;
  lookups: Record<'hit' | 'shared' | 'miss', NumberSeries>;
  countFailure(cause: FailureCause): void;
}

/** The series of one role of one plugin, looked up once so that a call does not have to. */
export function createCallMetrics(plugin: string, role: Role): CallMetrics {
  const lookups = (result: string): NumberSeries => cacheLookups.with({ plugin, role, result });
  return {
    latency: callDuration.with({ plugin, role }),
    lookups: { hit: lookups('hit'), shared: lookups('shared'), miss: lookups('miss') },
    countFailure: (cause) => void callFailures.with({ plugin, role, cause }).value++,
  };
}

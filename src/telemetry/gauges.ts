import type { Engine } from '../engine/engine.js';
import type { TlsMaterial } from '../net/tls-files.js';
import { REVIEW_ROLES, SECTIONS } from '../review/results.js';
import { defineGauge } from '../support/metrics.js';
import { packageVersion } from '../support/package-files.js';

/** Each front sets its own. */
export const gauges = {
  ready: defineGauge('ready', '1 while /readyz passes.'),
  stopping: defineGauge('stopping', '1 from SIGTERM until the process exits.'),
  pluginReady: defineGauge<'plugin'>('plugin_ready', '1 while the plugin is ready.'),
  reviews: defineGauge<'kind'>('reviews_in_flight', 'Reviews being decided.'),
  bodies: defineGauge<'kind'>('request_body_bytes', 'Bytes of request bodies held.'),
  calls: defineGauge<'plugin' | 'role'>('plugin_calls_in_flight', 'Callers waiting for a plugin.'),
  cacheEntries: defineGauge<'kind'>('cache_entries', 'Verdicts in the cache.'),
  cacheBytes: defineGauge<'kind'>('cache_bytes', 'Estimated size of the cache.'),
  problems: defineGauge('reload_problems', 'Files and resources whose latest content is not in force.'),
  expiry: defineGauge<'plugin' | 'certificate'>(
    'certificate_expiry_timestamp_seconds',
    "When a certificate ends. Without a plugin, it is the bridge's own.",
  ),
  proxyServing: defineGauge('proxy_serving', '1 while /readyz/serving passes.'),
  proxyOutage: defineGauge<'cause'>('proxy_apiserver_problem', '1 while the proxy cannot use the apiserver, by cause.'),
  proxyConnections: defineGauge('proxy_connections', 'Open connections to the proxy.'),
  proxyRequests: defineGauge('proxy_requests_open', 'Open requests to the proxy, watches and tunnels included.'),
  lastReview: defineGauge(
    'last_review_timestamp_seconds',
    'When the last review came to the webhooks, or 0 if none has.',
  ),
  policy: defineGauge<'hash'>('policy_info', 'Always 1. Bridges that decide alike have the same hash.'),
  build: defineGauge<'version'>('build_info', 'Always 1. The release.'),
  memory: defineGauge('resident_memory_bytes', 'Resident memory of the process.'),
};

export interface Measured {
  ready: boolean;
  stopping: boolean;
  engine: Engine;
  problems: number;
  policyHash: string;
}

export function setExpiry(plugin: string, expiry: TlsMaterial['expiry'] = {}): void {
  for (const [certificate, seconds] of Object.entries(expiry))
    gauges.expiry.with({ plugin, certificate }).value = seconds;
}

/** Gauges are read off the live state at each scrape, so a plugin that a reload removed leaves none behind. */
export function setGauges({ ready, stopping, engine, problems, policyHash }: Measured): void {
  for (const family of Object.values(gauges)) family.series.clear();
  gauges.ready.with({}).value = Number(ready);
  gauges.stopping.with({}).value = Number(stopping);
  gauges.problems.with({}).value = problems;
  gauges.memory.with({}).value = process.memoryUsage.rss();
  gauges.policy.with({ hash: policyHash }).value = 1;
  gauges.build.with({ version: packageVersion() }).value = 1;
  for (const role of REVIEW_ROLES) {
    const kind = SECTIONS[role];
    const caches = role === 'authenticate' ? [engine.caches[role], engine.caches.enrich] : [engine.caches[role]];
    gauges.reviews.with({ kind }).value = engine.budgets[role].reviews.used;
    gauges.bodies.with({ kind });
    gauges.cacheEntries.with({ kind }).value = caches.reduce((sum, { usage }) => sum + usage.entries, 0);
    gauges.cacheBytes.with({ kind }).value = caches.reduce((sum, { usage }) => sum + usage.bytes, 0);
  }
  for (const { name: plugin, client, callers } of engine.plugins.all) {
    const status = client.status();
    gauges.pluginReady.with({ plugin }).value = Number(status.ready);
    setExpiry(plugin, status.certificateExpiry);
    for (const { role, budget, isShadow } of callers)
      gauges.calls.with({ plugin, role }).value += isShadow ? 0 : budget.used;
  }
}

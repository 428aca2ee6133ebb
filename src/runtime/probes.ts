import type { Server } from 'node:http';
import type { Engine } from '../engine/engine.js';
import { createPlainServer } from '../fronts/http/server.js';

export interface ProbeSource {
  readonly stopping: boolean;
  readonly ready: boolean;
  /** Why it can serve nobody, if that is so. */
  readonly servingObstacle: string | undefined;
  readonly engine: Engine;
  /** Brings the gauges up to date. */
  measure(): Promise<void>;
}

const MAX_CONNECTIONS = 256;

function describePlugins({ engine }: ProbeSource): string {
  const lines = engine.plugins.all.map(({ name, client, required }) => {
    const { ready, reason } = client.status();
    return `[${ready ? '+' : '-'}] ${name} ${ready ? 'ready' : 'not ready'}${required ? '' : ' (not required)'}${reason && `: ${reason}`}\n`;
  });
  return lines.join('');
}

function readiness(source: ProbeSource): [number, string] {
  const plugins = describePlugins(source);
  if (source.ready) return [200, `${plugins}ready\n`];
  return [503, `${plugins}not ready${source.stopping ? ': shutting down' : ''}\n`];
}

function serving(source: ProbeSource): [number, string] {
  const plugins = describePlugins(source);
  const obstacle = source.servingObstacle;
  if (obstacle !== undefined) return [503, `${plugins}not serving: ${obstacle}\n`];
  return [200, `${plugins}serving\n`];
}

async function answer(path: string | undefined, source: ProbeSource): Promise<[number, string]> {
  if (path === '/livez') return [200, 'ok\n'];
  if (path === '/readyz') return readiness(source);
  if (path === '/readyz/serving') return serving(source);
  if (path !== '/metrics') return [404, 'no such path; try /livez, /readyz, /readyz/serving or /metrics\n'];
  const { renderMetrics } = await import('../telemetry/prometheus.js');
  await source.measure();
  return [200, renderMetrics()];
}

export function createProbeServer(source: ProbeSource): Server {
  return createPlainServer(MAX_CONNECTIONS, (request, response) => {
    answer(request.url?.split('?')[0], source).then(
      ([status, body]) =>
        response.writeHead(status, { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' }).end(body),
      () => response.writeHead(500).end(),
    );
  });
}

import { BatchStream } from './batch-stream.js';
import type { PluginUnderTest } from './check.js';
import type { Latency } from './report.js';

const CALLS = 100;
const BUDGET_MS = 2000;

async function time(call: string, once: () => Promise<unknown>): Promise<Latency> {
  const samples: number[] = [];
  for (const end = Date.now() + BUDGET_MS; samples.length < CALLS && Date.now() < end;) {
    const started = performance.now();
    await once();
    samples.push(performance.now() - started);
  }
  samples.sort((a, b) => a - b);
  const at = (quantile: number): number => Number((samples[Math.ceil(quantile * samples.length) - 1] ?? 0).toFixed(2));
  return { call, p50Ms: at(0.5), p99Ms: at(0.99) };
}

/** Signers are left out: each call would issue a certificate. */
export async function measureLatency({
  connection,
  roles,
  samples,
  capabilities,
}: PluginUnderTest): Promise<Latency[]> {
  const measured: Latency[] = [];
  for (const role of roles) {
    if (role === 'sign') continue;
    const [request] = samples[role];
    measured.push(await time(`${role} unary`, () => connection.ask(role, request)));
    if (!capabilities?.[`${role}Stream`]) continue;
    const stream = new BatchStream(connection, role);
    measured.push(await time(`${role} stream`, () => stream.answered(stream.send([request]))));
    stream.inbox.close();
  }
  return measured;
}

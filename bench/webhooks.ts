/** Every contender, called directly. */
import { setTimeout } from 'node:timers/promises';
import { CONTENDERS, startContender, type Contender, type ContenderName } from './contenders.js';
import { format, markdownTable, median, ratios, renderChart, spread } from './figures.js';
import type { Load, Workbench } from './workbench.js';

const KINDS = { authorize: 'access', authenticate: 'token' };

export interface Round {
  saturated: Load;
  cpuMicroseconds: number;
  single?: Load;
  paced?: Load;
}

export async function measure(
  bench: Workbench,
  contender: Contender<string>,
  kind: string,
  withLatency: boolean,
): Promise<Round> {
  const load = (flags: Record<string, string | number>): Promise<Load> =>
    bench.load(contender.url, { kind, repeat: contender.name === 'cached', http1: contender.name === 'OPA', ...flags });
  contender.signal('SIGCONT');
  await setTimeout(100);
  await load({ for: '500ms' });
  const cpuBefore = contender.cpuMicroseconds;
  const saturated = await load({ for: '2500ms' });
  const round: Round = { saturated, cpuMicroseconds: (contender.cpuMicroseconds - cpuBefore) / saturated.count };
  if (withLatency)
    Object.assign(round, {
      single: await load({ for: '500ms', 'in-flight': 1 }),
      paced: await load({ for: '1s', rate: 1000 }),
    });
  contender.signal('SIGSTOP');
  return round;
}

function latency(loads: readonly (Load | undefined)[]): string {
  const measured = loads.filter((load) => load !== undefined);
  return measured.length > 0
    ? `${format(median(measured.map(({ p50Ms }) => p50Ms)), 2)} / ${format(median(measured.map(({ p99Ms }) => p99Ms)), 2)}`
    : '';
}

export async function compareWebhooks(
  bench: Workbench,
  names: readonly ContenderName[],
  withLatency: boolean,
): Promise<{ table: string; chart: string }> {
  const results: { contender: Contender; kind: string; label: string; rounds: Round[] }[] = [];
  for (const name of names) {
    const contender = await startContender(bench, name);
    for (const [kind, label] of Object.entries(KINDS)) {
      await bench.load(contender.url, { kind, repeat: name === 'cached', for: '2s' });
      results.push({ contender, kind, label, rounds: [] });
    }
    contender.signal('SIGSTOP');
  }
  results.sort((a, b) => a.label.localeCompare(b.label));
  for (let round = 0; round < bench.rounds; round++) {
    for (const { contender, kind, rounds } of round % 2 ? results.toReversed() : results)
      rounds.push(await measure(bench, contender, kind, withLatency));
  }

  const rates = (name: ContenderName, kind: string): number[] =>
    results
      .find((result) => result.contender.name === name && result.kind === kind)
      ?.rounds.map(({ saturated }) => saturated.perSecond) ?? [];
  const toGo = (name: ContenderName, kind: string): number[] => ratios(rates(name, kind), rates('go', kind));
  const rows = results.map(({ contender, kind, label, rounds }) => {
    const { name } = contender;
    const ofStream =
      name === 'traced' || name === 'logged'
        ? `; ${format(median(ratios(rates(name, kind), rates('stream', kind))), 2)} of stream`
        : '';
    return [
      CONTENDERS[name],
      label,
      spread(rates(name, kind)),
      name === 'go' ? '1' : spread(toGo(name, kind), 2) + ofStream,
      format(median(rounds.map(({ cpuMicroseconds }) => cpuMicroseconds))),
      latency(rounds.map(({ single }) => single)),
      latency(rounds.map(({ paced }) => paced)),
      format(contender.memoryMb('VmHWM')),
    ];
  });
  await Promise.all(results.map(({ contender }) => contender.stop()));
  const head = [
    'Contender',
    'Review',
    'Reviews a second',
    'Ratio to Go',
    'CPU µs a review',
    'p50 / p99 ms, one in flight',
    'p50 / p99 ms, 1,000 a second',
    'Peak MB',
  ];
  const bars = names.map((name) => ({
    label: CONTENDERS[name],
    ratios: Object.keys(KINDS).map((kind) => toGo(name, kind)),
  }));
  return { table: markdownTable(head, rows), chart: renderChart(bars) };
}

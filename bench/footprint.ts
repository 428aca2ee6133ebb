import { type ContenderName, startContender } from './contenders.js';
import { format, markdownTable, ratios, spread } from './figures.js';
import { run, type Workbench } from './workbench.js';

const STEPS = 5;
const REVIEWS_PER_STEP = 200_000;

export async function measureStartUp(bench: Workbench): Promise<string> {
  const times = {
    empty: Array<number>(),
    go: Array<number>(),
    floor: Array<number>(),
    stream: Array<number>(),
    builtin: Array<number>(),
  };
  for (let round = 0; round < 2 * bench.rounds; round++) {
    const started = performance.now();
    await run(process.execPath, ['/dev/null']);
    times.empty.push(performance.now() - started);
    for (const name of ['go', 'floor', 'stream', 'builtin'] as const) {
      const contender = await startContender(bench, name);
      times[name].push(contender.readyMs);
      await contender.stop();
    }
  }
  const labelled = [
    ['Node, an empty script', times.empty],
    ['Go baseline', times.go],
    ['Bare node:http2', times.floor],
    ['Bridge, an endpoint plugin', times.stream],
    ['Bridge, `static`', times.builtin],
  ] as const;
  return markdownTable(
    ['Program', 'Ready in ms', 'Ratio to empty'],
    labelled.map(([label, values]) => [label, spread(values), spread(ratios(values, times.empty), 1)]),
  );
}

/** Resident memory after each step, then the peak. Every review is distinct, so a cache fills and keeps evicting. */
async function memoryUnderLoad(bench: Workbench, name: ContenderName): Promise<string[]> {
  const contender = await startContender(bench, name);
  const resident: number[] = [];
  for (let step = 0; step < STEPS; step++) {
    for (const kind of ['authorize', 'authenticate'])
      await bench.load(contender.url, { kind, count: REVIEWS_PER_STEP / 2, for: '10m' });
    resident.push(contender.memoryMb('VmRSS'));
  }
  const peak = contender.memoryMb('VmHWM');
  await contender.stop();
  return [...resident, peak].map((megabytes) => format(megabytes));
}

export async function measureMemory(bench: Workbench): Promise<string> {
  const steps = Array.from({ length: STEPS }, (_, step) => format((step + 1) * REVIEWS_PER_STEP));
  return markdownTable(
    ['Resident MB, after reviews', ...steps, 'Peak'],
    [
      ['No answer is cached', ...(await memoryUnderLoad(bench, 'stream'))],
      ['Both caches are full', ...(await memoryUnderLoad(bench, 'cached'))],
    ],
  );
}

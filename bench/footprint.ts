import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { packageFile, packageVersion } from '../src/support/package-files.js';
import { type ContenderName, QUIET_ENV, startContender, type StartOptions } from './contenders.js';
import { format, markdownTable, ratios, spread } from './figures.js';
import { run, type Workbench } from './workbench.js';

const STEPS = 5;
const REVIEWS_PER_STEP = 200_000;

/** The commit of release 0.1.0. */
const FIRST_RELEASE = '2e34a78';

const STARTED = {
  go: 'Go baseline',
  floor: 'Bare node:http2',
  stream: 'Bridge, an endpoint plugin',
  builtin: 'Bridge, `static`',
};

/** Builds the first release from the git history, and returns its folder. */
async function buildFirstRelease({ dir }: Workbench): Promise<string> {
  const cwd = join(dir, FIRST_RELEASE);
  if (existsSync(cwd)) return cwd;
  await mkdir(cwd);
  await run('git', ['archive', '--output', `${cwd}.tar`, FIRST_RELEASE], { cwd: packageFile() });
  await run('tar', ['xf', `${cwd}.tar`], { cwd });
  await run('npm', ['ci', '--prefer-offline', '--no-audit'], { cwd });
  return cwd;
}

/** Packs a checkout, and installs the tarball in an empty folder. */
async function installFrom(checkout: string, { dir }: Workbench): Promise<string[]> {
  const cwd = await mkdtemp(join(dir, 'install-'));
  await run('npm', ['pack', '--ignore-scripts', '--pack-destination', cwd], { cwd: checkout });
  await run('npm', ['install', '--prefer-offline', '--no-audit', '--prefix', '.', `./${(await readdir(cwd))[0]}`], {
    cwd,
  });
  const kibibytes = parseInt((await run('du', ['-sk', 'node_modules'], { cwd })).stdout);
  const packages = (await run('npm', ['ls', '--all', '--parseable'], { cwd })).stdout.trim().split('\n').length - 1;
  return [format((kibibytes * 1024) / 1e6), format(packages)];
}

export async function measureInstall(bench: Workbench): Promise<string> {
  return markdownTable(
    ['Release', 'MB on disk', 'Packages'],
    [
      ['0.1.0', ...(await installFrom(await buildFirstRelease(bench), bench))],
      [packageVersion(), ...(await installFrom(packageFile(), bench))],
    ],
  );
}

export async function measureStartUp(bench: Workbench): Promise<string> {
  const main = join(await buildFirstRelease(bench), 'dist/src/cli/main.js');
  const readyMs = async (name: ContenderName, options: StartOptions = {}): Promise<number> => {
    const contender = await startContender(bench, name, options);
    await contender.stop();
    return contender.readyMs;
  };
  const empty: number[] = [];
  const results = (['go', 'floor', 'stream', 'builtin'] as const).map((name) => ({
    name,
    now: Array<number>(),
    before: Array<number>(),
  }));
  for (let round = 0; round < 2 * bench.rounds; round++) {
    const started = performance.now();
    await run(process.execPath, ['/dev/null'], { env: QUIET_ENV });
    empty.push(performance.now() - started);
    for (const { name, now, before } of results) {
      now.push(await readyMs(name));
      if (name === 'stream' || name === 'builtin') before.push(await readyMs(name, { main }));
    }
  }
  return markdownTable(
    ['Program', 'Ready in ms', 'Ratio to release 0.1.0'],
    [
      ['Node, an empty script', spread(empty), ''],
      ...results.map(({ name, now, before }) => [
        STARTED[name],
        spread(now),
        before.length > 0 ? spread(ratios(now, before), 2) : '',
      ]),
    ],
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

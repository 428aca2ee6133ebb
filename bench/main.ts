import { readFile, writeFile } from 'node:fs/promises';
import { cpus, totalmem } from 'node:os';
import { Argument, Command, Option } from 'commander';
import { packageFile } from '../src/support/package-files.js';
import { measureAccess } from './access.js';
import { compareThroughApiserver, measureDelays } from './apiserver.js';
import { CONTENDERS, type ContenderName } from './contenders.js';
import { measureDiff } from './diff.js';
import { measureInstall, measureMemory, measureStartUp } from './footprint.js';
import { compareMetrics } from './metrics.js';
import { compareWithOpa } from './opa.js';
import { measureNarrowing } from './policy-change.js';
import { measureProof } from './proof.js';
import { compareProxies } from './proxy.js';
import { measureProxyMemory } from './proxy-memory.js';
import { measureRecovery } from './recovery.js';
import { measureScaling } from './scaling.js';
import { compareWebhooks } from './webhooks.js';
import { createWorkbench, run, type Workbench } from './workbench.js';

interface Flags {
  rounds: number;
  events?: number;
  only?: ContenderName[];
  write?: true;
}

const PAGE = packageFile('bench/README.md');

function isContender(name: string): name is ContenderName {
  return name in CONTENDERS;
}

/** These measure their own memory, so each gets a process. */
async function runAlone(file: string): Promise<string> {
  return (await run(process.execPath, [...process.execArgv, packageFile('bench', file)])).stdout.trim();
}

const SECTIONS: Record<string, (bench: Workbench, flags: Flags) => Promise<string>> = {
  machine: () =>
    Promise.resolve(
      `${cpus().length} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Linux, Node ${process.versions.node}.`,
    ),
  async webhooks(bench, { only, write }) {
    const { table, chart } = await compareWebhooks(bench, only ?? Object.keys(CONTENDERS).filter(isContender), !only);
    if (write) await writeFile(packageFile('bench/webhooks.svg'), chart);
    return table;
  },
  opa: compareWithOpa,
  apiserver: compareThroughApiserver,
  diff: measureDiff,
  proof: measureProof,
  access: measureAccess,
  narrowing: measureNarrowing,
  logins: () => runAlone('logins.ts'),
  proxy: compareProxies,
  'proxy-memory': measureProxyMemory,
  recovery: measureRecovery,
  install: measureInstall,
  'start-up': measureStartUp,
  memory: measureMemory,
  scaling: measureScaling,
  metrics: compareMetrics,
  delays: measureDelays,
  stalls: () => runAlone('stalls.ts'),
  cedar: () => runAlone('cedar.ts'),
  'aws-mappings': () => runAlone('aws-mappings.ts'),
};

await new Command('npm run bench --')
  .addArgument(new Argument('[section...]', 'what to measure (default: all)').choices(Object.keys(SECTIONS)))
  .option('--rounds <count>', 'how often the contenders alternate', Number, 5)
  .option('--events <count>', 'for diff, the size of the log in every form', Number)
  .addOption(
    new Option('--only <contender...>', 'just their throughput; name go among them')
      .choices(Object.keys(CONTENDERS))
      .conflicts('write'),
  )
  .option('--write', 'put the results in bench/README.md')
  .action(async (chosen: string[], flags: Flags) => {
    process.on('SIGINT', () => process.exit(1));
    const bench = await createWorkbench(flags.rounds);
    for (const [name, measure] of Object.entries(SECTIONS)) {
      if (chosen.length > 0 && !chosen.includes(name)) continue;
      const result = await measure(bench, flags);
      console.log(`\n## ${name}\n\n${result}`);
      // The page shows some sections once for each version of Node.
      const marked = new RegExp(
        `(?<=<!-- ${name}(?: on Node ${parseInt(process.versions.node)})? -->)[^]*?(?=<!-- end -->)`,
      );
      if (flags.write)
        await writeFile(
          PAGE,
          (await readFile(PAGE, 'utf8')).replace(marked, () => `\n\n${result}\n\n`),
        );
    }
  })
  .parseAsync();
process.exit();

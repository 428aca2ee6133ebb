/** The longest wait of a bystander's review while the bridge loads a large file or takes costly requests. */
import { Argument, Command } from 'commander';
import { packageFile } from '../src/support/package-files.js';
import { format, markdownTable } from './figures.js';
import { SCENARIOS, type Scenario } from './stalls/scenarios.js';
import { Subject } from './stalls/subject.js';

const TARGET_MS = 100;
const TARGET_PAST_USUAL_MS = 400;

async function measure(main: string, scenario: Scenario, size: number): Promise<string[]> {
  const disturb = scenario.prepare(size);
  const subject = await Subject.start(main, scenario.config, scenario.files(size));
  try {
    await subject.longestWaitMs();
    const outcome = await disturb(subject);
    const waitMs = await subject.longestWaitMs();
    const isOver = waitMs > (size === scenario.usual ? TARGET_MS : TARGET_PAST_USUAL_MS);
    const wait = waitMs === 0 ? 'none is sent' : `${format(waitMs)}${isOver ? ', over the target' : ''}`;
    const sizeText = `${format(size)}${size === scenario.limit ? ', the limit' : ''}`;
    return [size === scenario.usual ? scenario.title : '', sizeText, wait, format(subject.peakMb), outcome];
  } finally {
    subject.stop();
  }
}

await new Command('npx tsx bench/stalls.ts')
  .addArgument(new Argument('[row...]', 'what to measure (default: all)').choices(Object.keys(SCENARIOS)))
  .option('--main <file>', "another build's dist/src/cli/main.js, to compare with", packageFile('dist/src/cli/main.js'))
  .option('--usual', 'only the usual sizes')
  .action(async (chosen: string[], flags: { main: string; usual?: true }) => {
    for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));
    const rows: string[][] = [];
    for (const [name, scenario] of Object.entries(SCENARIOS)) {
      if (chosen.length > 0 && !chosen.includes(name)) continue;
      const { usual, limit } = scenario;
      const sizes = flags.usual ? [usual] : [usual, 10 * usual, ...(limit ? [limit] : [])].sort((a, b) => a - b);
      for (const size of sizes) {
        const row = await measure(flags.main, scenario, size);
        console.error([name, ...row.slice(1)].join(' | '));
        rows.push(row);
      }
    }
    console.log(markdownTable(['What happens', 'N', 'Longest wait, ms', 'Peak MB', 'Outcome'], rows));
  })
  .parseAsync();

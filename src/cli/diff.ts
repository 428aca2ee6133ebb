import type { Command } from 'commander';
import type { DiffOptions } from '../analysis/replay/diff.js';
import { counted } from '../support/text.js';
import { addFrontOptions, configOption, outputOption, printReport, rbacOption } from './options.js';

const CLEAR_LINE = '\r\x1b[K';
const PROGRESS_MS = 200;

function createProgress(): (lines: number) => void {
  let shownAt = -Infinity;
  return (lines) => {
    if (performance.now() - shownAt < PROGRESS_MS) return;
    shownAt = performance.now();
    process.stderr.write(`${CLEAR_LINE}${counted(lines, 'line')} read`);
  };
}

export function addDiff(program: Command): void {
  const command = program
    .command('diff')
    .description(
      'replay recorded requests, and report those whose result the configuration would change; exits 1 if any',
    )
    .addOption(configOption())
    .requiredOption(
      '--log <files...>',
      'decision logs or Kubernetes audit logs, as JSON lines, gzipped or not; "-" is standard input',
    )
    .option('--against <file>', "compare with this configuration's results, and not with those on record")
    .addOption(rbacOption());
  addFrontOptions(command)
    .addOption(outputOption())
    .action(async (flags: DiffOptions & { output: string }) => {
      const { diff } = await import('../analysis/replay/diff.js');
      const { formatDiff } = await import('./analysis-reports.js');
      const onProgress = process.stderr.isTTY ? createProgress() : undefined;
      const report = await diff({ ...flags, onProgress }).finally(() => onProgress && process.stderr.write(CLEAR_LINE));
      printReport(flags.output, report, formatDiff);
      if (report.changed > 0) process.exitCode = 1;
    });
}

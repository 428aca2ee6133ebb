import type { Command } from 'commander';
import type { CheckOptions } from '../offline/check.js';
import { configOption, outputOption } from './options.js';

export function addCheck(program: Command): void {
  program
    .command('check')
    .description('validate the configuration and every file that it names; with cases, assert their decisions')
    .addOption(configOption())
    .option('--cases <file>', 'expected verdicts, which are put to the configured plugins')
    .option(
      '--authorization-config <file>',
      "the apiserver's file, to check its exemptions (default: the one beside the configuration)",
    )
    .addOption(outputOption())
    .action(async (flags: CheckOptions & { output: string }) => {
      const { check, formatCheckReport } = await import('../offline/check.js');
      const report = await check(flags);
      console.log(flags.output === 'json' ? JSON.stringify(report, null, 2) : formatCheckReport(report));
      if (!report.ok) process.exitCode = 1;
    });
}

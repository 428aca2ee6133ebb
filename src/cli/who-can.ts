import type { Command } from 'commander';
import type { WhoCanOptions } from '../analysis/who-can.js';
import {
  addFrontOptions,
  addTargetOptions,
  atOption,
  configOption,
  outputOption,
  printReport,
  rbacOption,
} from './options.js';

export function addWhoCan(program: Command): void {
  const command = program
    .command('who-can')
    .description("list the subjects that RBAC or a built-in's rules would let in, each with its final result")
    .argument('<verb>', 'as for kubectl auth can-i')
    .argument('<resource>', 'TYPE[.GROUP][/NAME], or a path such as /metrics')
    .addOption(configOption())
    .addOption(rbacOption().makeOptionMandatory())
    .addOption(atOption());
  addFrontOptions(addTargetOptions(command))
    .addOption(outputOption())
    .action(async (verb: string, resource: string, flags: WhoCanOptions & { output: string }) => {
      const { whoCan } = await import('../analysis/who-can.js');
      const { formatWhoCan } = await import('./analysis-reports.js');
      printReport(flags.output, await whoCan(verb, resource, flags), formatWhoCan);
    });
}

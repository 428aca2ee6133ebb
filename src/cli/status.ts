import type { Command } from 'commander';
import { configOption, outputOption, socketOption } from './options.js';

export function addStatus(program: Command): void {
  program
    .command('status')
    .description("show a running bridge's plugins and failed reloads; exits 1 if it is not ready")
    .addOption(configOption())
    .option(
      '--strict',
      'also exit 1 for an edit that is not in force, a log that loses lines, or a failed handshake of the apiserver',
    )
    .addOption(socketOption())
    .addOption(outputOption())
    .action(async (flags: { config: string; socket?: string; output: string; strict?: true }) => {
      const [{ callAdmin }, { formatStatus }] = await Promise.all([
        import('../fronts/admin/client.js'),
        import('./admin-reports.js'),
      ]);
      const status = await callAdmin(flags, (admin) => admin.status({}));
      console.log(formatStatus(status, flags.output === 'json'));
      if (!status.ready || (flags.strict && status.problems.length + status.faults.length > 0)) process.exitCode = 1;
    });
}

import type { Command } from 'commander';
import { configOption, outputOption, socketOption } from './options.js';

export function addStatus(program: Command): void {
  program
    .command('status')
    .description("show a running bridge's plugins and failed reloads; exits 1 if it is not ready")
    .addOption(configOption())
    .addOption(socketOption())
    .addOption(outputOption())
    .action(async (flags: { config: string; socket?: string; output: string }) => {
      const [{ callAdmin }, { formatStatus }] = await Promise.all([
        import('./admin-client.js'),
        import('./admin-reports.js'),
      ]);
      const status = await callAdmin(flags, (admin) => admin.status({}));
      console.log(formatStatus(status, flags.output === 'json'));
      if (!status.ready) process.exitCode = 1;
    });
}

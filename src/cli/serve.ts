import type { Command } from 'commander';
import { requestReload } from '../files/watch.js';
import { keepHeapSmall } from '../runtime/heap.js';
import { stopRequested } from '../support/signals.js';
import { configOption } from './options.js';

export function addServe(program: Command): void {
  program
    .command('serve')
    .description('run the bridge; files reload when they change and on SIGHUP')
    .addOption(configOption())
    .action(async ({ config }: { config: string }) => {
      const stop = stopRequested();
      process.on('SIGHUP', requestReload);
      const [{ Bridge }, { closeLog, createLog }] = await Promise.all([
        import('../runtime/bridge.js'),
        import('../support/log.js'),
      ]);
      keepHeapSmall();
      const bridge = await Bridge.start(config, createLog());
      process.on('SIGHUP', () => bridge.reopenLogs());
      await stop;
      await bridge.close();
      await closeLog();
    });
}

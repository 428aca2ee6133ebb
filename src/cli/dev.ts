import { once } from 'node:events';
import type { Command } from 'commander';
import { stopRequested } from '../support/signals.js';
import type { DevOptions } from '../dev/dev.js';

export function addDev(program: Command): void {
  program
    .command('dev')
    .description('run the bridge and the static plugin from a scratch folder, and print commands to try')
    .option('--cluster', 'also run a real etcd and kube-apiserver, from PATH, KUBEBUILDER_ASSETS or micromamba')
    .option('--proxy', 'run the proxy before that cluster, which then has only RBAC; implies --cluster')
    .action(async (options: DevOptions) => {
      const stop = Promise.race([stopRequested(), once(process, 'SIGHUP')]);
      const { startDev } = await import('../dev/dev.js');
      await Promise.race([stop, startDev(options, console.log).then(() => stop)]);
    });
}

import { once } from 'node:events';
import type { Command } from 'commander';
import { stopRequested } from '../support/signals.js';
import type { DevOptions } from '../dev/dev.js';
import type { OwnPlugin } from '../dev/sample.js';
import { formatAddress, isLocal, parseAddress } from '../net/address.js';
import { UserError } from '../support/errors.js';

async function findOwnPlugin(text: string): Promise<OwnPlugin> {
  const address = parseAddress(text);
  if (!isLocal(address)) throw new UserError(`${text} is not on this machine; give --plugin a Unix socket or loopback`);
  const { findRoles } = await import('../conformance/run.js');
  const roles = (await findRoles(text)).filter((role) => role !== 'sign');
  if (roles.length === 0) throw new UserError(`dev runs no signer; try this one with: plugin test ${text}`);
  return { endpoint: formatAddress(address), roles };
}

export function addDev(program: Command): void {
  program
    .command('dev')
    .description('run the bridge and the static plugin from a scratch folder, and print commands to try')
    .option('--cluster', 'also run a real etcd and kube-apiserver, from PATH, KUBEBUILDER_ASSETS or micromamba')
    .option('--proxy', 'run the proxy before that cluster, which then has only RBAC; implies --cluster')
    .option('--plugin <address>', 'put your own running plugin first in the chain')
    .option('--dir <folder>', 'keep the files there; your edits to rules.yaml and tokens.csv outlive a restart')
    .action(async ({ plugin, ...flags }: DevOptions & { plugin?: string }) => {
      const options = { ...flags, own: plugin === undefined ? undefined : await findOwnPlugin(plugin) };
      const stop = Promise.race([stopRequested(), once(process, 'SIGHUP')]);
      const { startDev } = await import('../dev/dev.js');
      await Promise.race([stop, startDev(options, console.log).then(() => stop)]);
    });
}

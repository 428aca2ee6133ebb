import { type Command, Option } from 'commander';
import type { StatusResponse } from '../../gen/es/kubeauth/admin/v1/admin_pb.js';
import { configOption, outputOption, socketOption } from './options.js';

interface StatusFlags {
  config?: string;
  socket?: string;
  kubeconfig?: string;
  output: string;
  strict?: true;
}

async function fetchStatus({ config, socket, kubeconfig }: StatusFlags, command: Command): Promise<StatusResponse> {
  if (kubeconfig !== undefined) return (await import('../fronts/admin/through-proxy.js')).askProxyForStatus(kubeconfig);
  const { callAdmin } = await import('../fronts/admin/client.js');
  if (config !== undefined) return callAdmin({ config, socket }, (admin) => admin.status({}));
  if (socket !== undefined) return callAdmin({ socket }, (admin) => admin.status({}));
  return command.error('error: give --config, or --kubeconfig to ask through the proxy');
}

export function addStatus(program: Command): void {
  const throughProxy = new Option('--kubeconfig <file>', 'ask through the proxy, as the user of this kubeconfig');
  program
    .command('status')
    .description("show a running bridge's plugins and failed reloads; exits 1 if it is not ready")
    .addOption(configOption().makeOptionMandatory(false))
    .addOption(throughProxy.conflicts(['config', 'socket']))
    .option(
      '--strict',
      'also exit 1 for an edit that is not in force, a log that loses lines, a failed handshake of the apiserver, or a refused impersonation',
    )
    .addOption(socketOption())
    .addOption(outputOption())
    .action(async (flags: StatusFlags, command: Command) => {
      const status = await fetchStatus(flags, command);
      const { formatStatus } = await import('./admin-reports.js');
      console.log(formatStatus(status, flags.output === 'json'));
      if (!status.ready || (flags.strict && status.problems.length + status.faults.length > 0)) process.exitCode = 1;
    });
}

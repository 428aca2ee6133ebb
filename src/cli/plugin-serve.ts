import { resolve } from 'node:path';
import { Argument, type Command } from 'commander';
import { DEFAULT_FILE_BYTES } from '../files/read.js';
import { requestReload } from '../files/watch.js';
import { BUILTIN_NAMES, type BuiltinName } from '../plugins/catalog.js';
import { stopRequested } from '../support/signals.js';
import { configOption, parseNamespace } from './options.js';

interface Flags {
  config: string;
  listen: string;
  kubeconfig?: string;
  serviceAccountNamespace?: string;
  tlsCert?: string;
  tlsKey?: string;
  tlsClientCa?: string;
}

export function addPluginServe(plugin: Command): void {
  plugin
    .command('serve')
    .description('serve a built-in as a gRPC plugin')
    .addArgument(new Argument('<builtin>', 'the built-in').choices(BUILTIN_NAMES))
    .addOption(configOption('a file that holds what bridge.yaml would have under the plugin\'s "config"'))
    .requiredOption('--listen <address>', 'unix:///path or host:port')
    .option('--kubeconfig <file>', "for a built-in that watches the cluster (default: the pod's service account)")
    .option(
      '--service-account-namespace <name>',
      'run each controller under a service account of its own there',
      parseNamespace,
    )
    .option('--tls-cert <file>', 'the certificate, for mutual TLS; required beyond loopback')
    .option('--tls-key <file>', 'its private key')
    .option('--tls-client-ca <file>', "the CA of the bridge's client certificate")
    .action(async (name: BuiltinName, flags: Flags, command: Command) => {
      const { tlsCert: cert, tlsKey: key, tlsClientCa: clientCA } = flags;
      const tls = cert && key && clientCA ? { cert, key, clientCA } : undefined;
      if (!tls && (cert ?? key ?? clientCA))
        command.error('error: give --tls-cert, --tls-key and --tls-client-ca together');
      const stop = stopRequested();
      process.on('SIGHUP', requestReload);
      const [{ startBuiltin }, { loadBuiltinConfig }, { servePlugin }, { closeLog, createLog }] = await Promise.all([
        import('../plugins/host.js'),
        import('../config/load.js'),
        import('../sdk/serve.js'),
        import('../support/log.js'),
      ]);
      const log = createLog();
      const kubernetes = {
        kubeconfig: flags.kubeconfig && resolve(flags.kubeconfig),
        serviceAccountNamespace: flags.serviceAccountNamespace,
      };
      const builtin = await startBuiltin(name, await loadBuiltinConfig(name, flags.config), {
        log,
        kubernetes,
        maxFileBytes: DEFAULT_FILE_BYTES,
        offline: false,
        inProcess: false,
      });
      const server = await servePlugin(builtin.plugin, { listen: flags.listen, tls, exitOnSignal: false });
      log.info({ address: server.address }, 'listening');
      await stop;
      await server.close();
      builtin.stop();
      await closeLog();
    });
}

import { hostname } from 'node:os';
import { basename, dirname, resolve } from 'node:path';
import { Argument, type Command, Option } from 'commander';
import { DEFAULT_FILE_BYTES } from '../files/read.js';
import { requestReload } from '../files/watch.js';
import { BUILTIN_NAMES, type BuiltinName } from '../plugins/catalog.js';
import { stopRequested } from '../support/signals.js';
import { configOption, outputOption, parseDuration, parseNamespace, repeatable } from './options.js';

function addPluginNew(plugin: Command): void {
  plugin
    .command('new')
    .description('create a working plugin with a test')
    .argument('<folder>', 'where to write it')
    .addOption(
      new Option('--language <name>', 'its language').choices(['typescript', 'go', 'python']).makeOptionMandatory(),
    )
    .action(async (folder: string, { language }: { language: string }) => {
      const { copyExample } = await import('../setup/scaffold.js');
      await copyExample(language, folder);
      console.log(`Wrote a ${language} plugin to ${folder}. Its README.md has the commands to build, test and run it.`);
    });
}

interface ServeFlags {
  config: string;
  listen: string;
  kubeconfig?: string;
  serviceAccountNamespace?: string;
  tlsCert?: string;
  tlsKey?: string;
  tlsClientCa?: string;
}

function addPluginServe(plugin: Command): void {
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
    .action(async (name: BuiltinName, flags: ServeFlags, command: Command) => {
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
      const reason = 'it binds at the bridges that ask this plugin, short of their exemptions, which it cannot see';
      const served = { name: `${hostname()} ${flags.listen}`, front: 'plugin', binds: true, reason };
      const builtin = await startBuiltin(name, await loadBuiltinConfig(name, flags.config), {
        log,
        kubernetes,
        maxFileBytes: DEFAULT_FILE_BYTES,
        offline: false,
        inProcess: false,
        describeFronts: () => Promise.resolve([served]),
      });
      const server = await servePlugin(builtin.plugin, { listen: flags.listen, tls, exitOnSignal: false });
      log.info({ address: server.address }, 'listening');
      await stop;
      await server.close();
      builtin.stop();
      await closeLog();
    });
}

interface TestFlags {
  cases?: string;
  junit?: string;
  only?: string[];
  strict?: boolean;
  timeout: number;
  lookup?: string[];
  signerName?: string;
  tlsCa?: string;
  tlsCert?: string;
  tlsKey?: string;
  tlsServerName?: string;
  output: string;
}

function addPluginTest(plugin: Command): void {
  plugin
    .command('test')
    .description('check a running plugin against the contract')
    .argument('<address>', 'unix:///path or host:port')
    .option('--cases <file>', 'your own expected verdicts, as for check --cases')
    .option('--strict', 'fail on what the contract allows but is dangerous, which is otherwise a warning')
    .option('--junit <file>', 'also write the report there as JUnit XML')
    .option('--only <id>', 'run only the cases whose ids start with this; repeatable', repeatable())
    .addOption(
      new Option('--timeout <duration>', 'how long to wait for one answer')
        .argParser(parseDuration)
        .default(5000, '5s'),
    )
    .option('--signer-name <name>', 'the signerName to send to a signer (default: example.com/conformance)')
    .option('--lookup <user>', 'a user whom an enricher knows; repeatable', repeatable())
    .option('--tls-ca <file>', "the CA of the plugin's certificate")
    .option('--tls-cert <file>', 'a client certificate')
    .option('--tls-key <file>', 'its private key')
    .option('--tls-server-name <name>', "the name in the plugin's certificate")
    .addOption(outputOption())
    .action(async (address: string, flags: TestFlags) => {
      const { formatJunit, formatReport, runConformance } = await import('../conformance/index.js');
      const { writeFiles } = await import('../setup/write-files.js');
      const tls = { ca: flags.tlsCa, cert: flags.tlsCert, key: flags.tlsKey, serverName: flags.tlsServerName };
      const report = await runConformance(address, {
        ...flags,
        timeoutMs: flags.timeout,
        tls: Object.values(tls).some(Boolean) ? tls : undefined,
      });
      console.log(flags.output === 'json' ? JSON.stringify(report, null, 2) : formatReport(report));
      if (flags.junit) await writeFiles(dirname(flags.junit), { [basename(flags.junit)]: formatJunit(report) });
      if (!report.ok) process.exitCode = 1;
    });
}

export function addPlugin(program: Command): void {
  const plugin = program.command('plugin').description('serve, test and create plugins');
  addPluginServe(plugin);
  addPluginTest(plugin);
  addPluginNew(plugin);
}

import { basename, dirname } from 'node:path';
import { Option, type Command } from 'commander';
import { outputOption, parseDuration, repeatable } from './options.js';

interface Flags {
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

export function addPluginTest(plugin: Command): void {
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
    .action(async (address: string, flags: Flags) => {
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

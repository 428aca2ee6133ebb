import { type Command, InvalidArgumentError, Option } from 'commander';
import type { CheckOptions } from '../analysis/lint/check.js';
import { printDocument } from './document.js';
import { addClusterOptions, addFrontOptions, atOption, configOption, reportOption } from './options.js';

type CheckFlags = Partial<CheckOptions> & { manifests?: string; output: string };

const NO_INPUT = 'error: give --config <file> or --manifests <file>';

function parseAccount(text: string): CheckOptions['user'] {
  const [, uid, gid = uid] = /^(\d{1,10})(?::(\d{1,10}))?$/.exec(text) ?? [];
  if (!uid) throw new InvalidArgumentError('Give a numeric uid, or uid:gid.');
  return { uid: Number(uid), gid: Number(gid) };
}

export function addCheck(program: Command): void {
  const command = program
    .command('check')
    .description(
      "validate the configuration, every file that it names and the apiserver's link; with cases, assert their decisions",
    )
    .addOption(configOption().makeOptionMandatory(false))
    .addOption(
      new Option(
        '--manifests <file>',
        'in place of --config: the output of helm template or kubectl kustomize, or "-"; implies --offline',
      ).conflicts(['config', 'user']),
    )
    .option('--cases <file>', 'expected verdicts, which are put to the configured plugins')
    .option('--accept <file>', 'a file of guarantees, whose accept list sets warnings and routes aside')
    .option('--strict', 'fail on a warning too')
    .option('--offline', 'need no key, network or endpoint, and say what that leaves out')
    .addOption(atOption())
    .option('--user <uid[:gid]>', 'whom the bridge runs as (default: the user that init chose)', parseAccount);
  addFrontOptions(addClusterOptions(command))
    .addOption(reportOption())
    .action(async (flags: CheckFlags) => {
      const [{ check, checkManifests }, { describeCheck }] = await Promise.all([
        import('../analysis/lint/check.js'),
        import('./analysis-reports.js'),
      ]);
      const { config, manifests } = flags;
      const report =
        config !== undefined
          ? await check({ ...flags, config })
          : await checkManifests({ ...flags, manifests: manifests ?? command.error(NO_INPUT) });
      printDocument(flags.output, report, describeCheck);
      if (!report.ok) process.exitCode = 1;
    });
}

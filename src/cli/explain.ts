import type { Command } from 'commander';
import { printDocument } from './document.js';
import type { ExplainOptions } from './explain-questions.js';
import {
  addClusterOptions,
  addPolicyOptions,
  addTargetOptions,
  addUserOptions,
  repeatable,
  reportOption,
  socketOption,
} from './options.js';

export function addExplain(program: Command): void {
  const explain = program
    .command('explain')
    .description('show what each plugin says to a request, a token or both, and which one decides')
    .argument('[verb]', 'as for kubectl auth can-i')
    .argument('[resource]', 'TYPE[.GROUP][/NAME], or a path such as /metrics')
    .option('--offline', 'start the plugins here, and do not ask a running bridge')
    .option('--token-file <file>', 'log in with the token in this file, in place of --as; "-" is standard input')
    .option(
      '--audience <audience>',
      'an audience to ask for with the token, in place of proxy.audiences; repeatable',
      repeatable(),
    );
  addPolicyOptions(addClusterOptions(addTargetOptions(addUserOptions(explain))))
    .addOption(socketOption().conflicts('offline'))
    .addOption(reportOption())
    .action(async (verb: string | undefined, resource: string | undefined, flags: ExplainOptions, command: Command) => {
      const { as, tokenFile, asGroup, asUid, asExtra, config, offline, rbac, at } = flags;
      const question = verb && resource ? { verb, resource } : undefined;
      const isForToken = tokenFile && !(as ?? asGroup ?? asUid ?? asExtra) && (question || !verb);
      if (!isForToken && (tokenFile || !as || !question))
        command.error('error: give --as USER VERB RESOURCE, or --token-file FILE with or without VERB RESOURCE');
      if (config === undefined && (tokenFile || !offline || !rbac))
        command.error('error: give --config; only --offline with --rbac and --as works without it');
      if (at !== undefined && !offline)
        command.error('error: --at needs --offline, since a running bridge has its own clock');
      const { explainQuestion } = await import('./explain-questions.js');
      const { json, blocks } = await explainQuestion(flags, question);
      printDocument(flags.output, json, () => blocks);
    });
}

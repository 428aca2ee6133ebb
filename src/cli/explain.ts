import type { Command } from 'commander';
import type { ExplainOptions } from './explain-questions.js';
import {
  addFrontOptions,
  addTargetOptions,
  configOption,
  outputOption,
  rbacOption,
  repeatable,
  socketOption,
} from './options.js';

export function addExplain(program: Command): void {
  const explain = program
    .command('explain')
    .description('ask a running bridge what each plugin says to a request, a token or both, and which one decides')
    .argument('[verb]', 'as for kubectl auth can-i')
    .argument('[resource]', 'TYPE[.GROUP][/NAME], or a path such as /metrics')
    .addOption(configOption())
    .option('--as <user>', 'the user')
    .option('--as-group <group>', 'a group of the user; repeatable', repeatable())
    .option('--as-uid <uid>', "the user's uid")
    .option('--as-extra <key=value>', 'an extra attribute of the user; repeatable', repeatable())
    .option('--token-file <file>', 'log in with the token in this file, in place of --as; "-" is standard input')
    .option('--audience <audience>', 'an audience to ask for with the token; repeatable', repeatable())
    .addOption(rbacOption());
  addFrontOptions(addTargetOptions(explain))
    .addOption(socketOption())
    .addOption(outputOption())
    .action(async (verb: string | undefined, resource: string | undefined, flags: ExplainOptions, command: Command) => {
      const { as, tokenFile, asGroup, asUid, asExtra } = flags;
      const { explainAccess, explainToken } = await import('./explain-questions.js');
      const question = verb && resource ? { verb, resource } : undefined;
      if (tokenFile && !(as ?? asGroup ?? asUid ?? asExtra) && (question || !verb))
        console.log(await explainToken(flags, tokenFile, question));
      else if (!tokenFile && as && question) console.log(await explainAccess({ ...flags, as }, question));
      else command.error('error: give --as USER VERB RESOURCE, or --token-file FILE with or without VERB RESOURCE');
    });
}

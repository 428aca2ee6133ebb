import type { Command } from 'commander';
import type { CanIOptions } from '../offline/can-i.js';
import { configOption, outputOption, repeatable, socketOption } from './options.js';

type Flags = Partial<CanIOptions> & {
  config: string;
  socket?: string;
  output: string;
  tokenFile?: string;
  audience?: string[];
};

export function addExplain(program: Command): void {
  program
    .command('explain')
    .description('ask a running bridge what each plugin says to a request or a token, and which one decides')
    .argument('[verb]', 'as for kubectl auth can-i')
    .argument('[resource]', 'TYPE[.GROUP][/NAME], or a path such as /metrics')
    .addOption(configOption())
    .option('--as <user>', 'the user')
    .option('--as-group <group>', 'a group of the user; repeatable', repeatable())
    .option('--as-uid <uid>', "the user's uid")
    .option('--as-extra <key=value>', 'an extra attribute of the user; repeatable', repeatable())
    .option('-n, --namespace <name>', 'the namespace (default: "default")')
    .option('-A, --all-namespaces', 'ask about all namespaces')
    .option('--subresource <name>', 'a subresource, such as exec or log')
    .option('-l, --selector <selector>', 'a label selector')
    .option('--field-selector <selector>', 'a field selector')
    .option('--token-file <file>', 'explain the token in this file instead; "-" is standard input')
    .option('--audience <audience>', 'an audience to ask for with the token; repeatable', repeatable())
    .addOption(socketOption())
    .addOption(outputOption())
    .action(async (verb: string | undefined, resource: string | undefined, flags: Flags, command: Command) => {
      const { as, tokenFile } = flags;
      const { explainAccess, explainToken } = await import('./explain-questions.js');
      const where = { ...flags, json: flags.output === 'json' };
      if (tokenFile && !as && !verb) console.log(await explainToken(where, tokenFile, flags.audience ?? []));
      else if (!tokenFile && as && verb && resource)
        console.log(await explainAccess(where, verb, resource, { ...flags, as }));
      else command.error('error: give either --as USER VERB RESOURCE, or --token-file FILE');
    });
}

import { Option, type Command } from 'commander';
import type { ListedToken, TokenStore } from '../setup/token-store.js';
import { DAY_MS } from '../support/duration.js';
import { formatTable } from '../support/table.js';
import { counted } from '../support/text.js';
import { configOption, outputOption, parseName, parseTtl, printReport, repeatable } from './options.js';

const CACHE_NOTE =
  "A running bridge follows within a second. The apiserver's caches come on top: 10 s, and its --authentication-token-webhook-cache-ttl.";

interface Flags {
  config: string;
  plugin?: string;
  output: string;
}

function formatTokens(tokens: ListedToken[]): string {
  const rows = tokens.map(({ id, user, groups, expires, expired }) => [
    id,
    user,
    groups.join(','),
    expired ? `${expires} (expired)` : expires,
  ]);
  return formatTable([['ID', 'USER', 'GROUPS', 'EXPIRES'], ...rows]);
}

async function openStore(flags: Flags): Promise<TokenStore> {
  return (await import('../setup/token-store.js')).TokenStore.open(flags);
}

export function addToken(program: Command): void {
  const token = program.command('token').description("issue, list and revoke the static plugin's expiring tokens");
  const subcommand = (name: string, description: string): Command =>
    token
      .command(name)
      .description(description)
      .addOption(configOption())
      .option('--plugin <name>', 'the static plugin, if several have issuedTokens')
      .addOption(outputOption());

  subcommand('new', 'print a new token, and store its hash')
    .requiredOption('--user <name>', 'whom it logs in', parseName)
    .option('--uid <id>', "the user's uid", parseName)
    .option('--group <name>', 'a group; repeatable', repeatable(parseName))
    .addOption(new Option('--ttl <duration>', 'how long it lasts').argParser(parseTtl).default(DAY_MS, '24h'))
    .action(
      async ({
        user,
        uid = '',
        group = [],
        ttl,
        ...flags
      }: Flags & { user: string; uid?: string; group?: string[]; ttl: number }) => {
        const issued = await (await openStore(flags)).issue({ user, uid, groups: group }, ttl);
        printReport(flags.output, issued, () => issued.token);
        console.error(
          `Token ${issued.id} expires at ${issued.expires}. It cannot be shown again. A running bridge takes it within a second.`,
        );
      },
    );

  subcommand('list', 'list the issued tokens').action(async (flags: Flags) => {
    printReport(flags.output, await (await openStore(flags)).list(), formatTokens);
  });

  subcommand('revoke', "revoke one token, or all of a user's")
    .argument('[id]', 'as "token list" shows it')
    .option('--user <name>', 'revoke every token of this user')
    .action(async (id: string | undefined, flags: Flags & { user?: string }, command: Command) => {
      if ((id === undefined) === (flags.user === undefined)) command.error('error: give either an id or --user');
      const revoked = await (await openStore(flags)).revoke({ id, user: flags.user });
      printReport(flags.output, revoked, () => `Revoked ${counted(revoked.length, 'token')}. ${CACHE_NOTE}`);
    });
}

import { InvalidArgumentError, type Command, Option } from 'commander';
import type { LoginKubeconfigOptions } from '../setup/login-kubeconfig.js';
import { configOption, repeatable } from './options.js';

function parseServer(text: string): string {
  if (/^https:\/\/[^/@?#\s]+(\/[^?#\s]*)?$/i.test(text) && URL.canParse(text)) return text;
  throw new InvalidArgumentError(
    'Give an https:// URL with no password or query, such as https://k8s.example.com:6443.',
  );
}

function parsePath(text: string): string {
  if (text.trim() !== '') return text;
  throw new InvalidArgumentError('Give the path of a file.');
}

export function addKubeconfig(program: Command): void {
  program
    .command('kubeconfig')
    .description('print a kubeconfig with no secret in it, to hand to users')
    .addOption(configOption())
    .requiredOption('--for <plugin>', 'the plugin that logs them in')
    .requiredOption('--server <url>', 'the apiserver or the proxy, as users reach it', parseServer)
    .option('--ca <file>', "the CA of that server's certificate (default: the users' own roots)")
    .option('--name <name>', "the name of the cluster and the context (default: the server's host)")
    .option('--issuer <url>', 'for oidc: which issuer, if it has several')
    .option('--client-id <id>', "for oidc: the client (default: the issuer's first audience)")
    .option('--scope <scope>', 'for oidc: a further scope to ask for; repeatable', repeatable())
    .option('--no-groups-scope', 'for oidc: do not ask for the scope "groups", which some providers refuse')
    .addOption(
      new Option('--grant <type>', 'for oidc: how users log in; device-code needs no browser on their machine').choices(
        ['authcode', 'device-code'],
      ),
    )
    .addOption(
      new Option(
        '--token-file <path>',
        'read the token from this file, as a CI job does, and run no command (default for plugins that have none: PLUGIN.token)',
      )
        .argParser(parsePath)
        .conflicts(['issuer', 'clientId', 'scope', 'groupsScope', 'grant']),
    )
    .action(async (flags: LoginKubeconfigOptions) => {
      const { renderLoginKubeconfig } = await import('../setup/login-kubeconfig.js');
      process.stdout.write(await renderLoginKubeconfig(flags));
    });
}

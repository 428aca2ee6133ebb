import { InvalidArgumentError, type Command } from 'commander';
import type { LoginKubeconfigOptions } from '../setup/login-kubeconfig.js';
import { configOption, repeatable } from './options.js';

function parseServer(text: string): string {
  if (/^https:\/\/[^/@?#\s]+(\/[^?#\s]*)?$/i.test(text) && URL.canParse(text)) return text;
  throw new InvalidArgumentError(
    'Give an https:// URL with no password or query, such as https://k8s.example.com:6443.',
  );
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
    .option(
      '--token-file <path>',
      'for other plugins: where users keep their token (default: PLUGIN.token, beside the kubeconfig)',
    )
    .action(async (flags: LoginKubeconfigOptions) => {
      const { renderLoginKubeconfig } = await import('../setup/login-kubeconfig.js');
      process.stdout.write(await renderLoginKubeconfig(flags));
    });
}

import { loadConfig } from '../config/load.js';
import { readText } from '../files/read.js';
import { parseCertificates } from '../net/tls-files.js';
import type { ClientChoices } from '../plugins/builtin.js';
import { UserError } from '../support/errors.js';
import { renderContext } from './kubeconfig.js';

export interface LoginKubeconfigOptions extends ClientChoices {
  config: string;
  for: string;
  server: string;
  ca?: string;
  name?: string;
  tokenFile?: string;
}

/** Every version of kubelogin and of the AWS CLI 2 answers in this one. */
const EXEC_API_VERSION = 'client.authentication.k8s.io/v1beta1';

/** Only the certificates are copied, since a PEM file may hold a key too. */
async function readCaData(file: string): Promise<string> {
  return btoa(parseCertificates(await readText(file), file).join(''));
}

export async function renderLoginKubeconfig(options: LoginKubeconfigOptions): Promise<string> {
  const { for: plugin, server, ca, name = new URL(server).hostname } = options;
  const config = await loadConfig(options.config);
  const choices = new Set(config.authentication?.filter(({ mode }) => mode === 'enforce').map((entry) => entry.plugin));
  if (!choices.has(plugin)) {
    const advice = choices.size > 0 ? `choose ${[...choices].join(' or ')}` : 'add an authentication entry';
    throw new UserError(`${options.config}: "${plugin}" logs nobody in; ${advice}`);
  }
  const { builtin, configured } = config.plugins.get(plugin) ?? {};
  const hasOidcChoice = options.issuer ?? options.clientId ?? options.scope ?? options.grant;
  if (builtin !== 'oidc' && (hasOidcChoice || options.groupsScope === false)) {
    throw new UserError(
      `--issuer, --client-id, --scope, --no-groups-scope and --grant are for oidc, which "${plugin}" is not; remove them`,
    );
  }
  const exec = options.tokenFile ? undefined : await configured?.logins?.describeClient?.(options, config.limits.file);

  const tokenFile = options.tokenFile ?? `${plugin}.token`;
  const hint = exec
    ? ''
    : `# Save your token as ${JSON.stringify(tokenFile)}, readable only by you. A relative path starts at this file's folder.\n`;
  const cluster = { server, 'certificate-authority-data': ca && (await readCaData(ca)) };
  const user = exec
    ? { exec: { apiVersion: EXEC_API_VERSION, ...exec, interactiveMode: 'IfAvailable' } }
    : { tokenFile };
  return hint + renderContext(name, cluster, `${plugin}@${name}`, user);
}

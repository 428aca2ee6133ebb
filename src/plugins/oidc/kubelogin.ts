/** The command in a user's kubeconfig that gets a token from an issuer. */
import { parseCertificates } from '../../net/tls-files.js';
import { UserError } from '../../support/errors.js';
import type { ClientChoices, ClientCommand } from '../builtin.js';
import type { IssuerSettings, OidcSettings } from './settings.js';

/** Google, Entra and Cognito have no scope named "groups", and fail a login that asks for one. */
const HOSTS_WITHOUT_GROUPS_SCOPE =
  /^(accounts\.google\.com|login\.microsoftonline\.(com|us)|sts\.windows\.net|cognito-idp\.[\w-]+\.amazonaws\.com)$/;

const INSTALL_HINT = `Install kubelogin, with one of:
  kubectl krew install oidc-login
  brew install kubelogin
Or save its program on your PATH as kubectl-oidc_login: https://github.com/int128/kubelogin`;

function listScopes({ source, username, groups }: IssuerSettings, choices: ClientChoices): Set<string> {
  const scopes = new Set<string>();
  const readsEmail = 'claim' in username ? username.claim === 'email' : username.expression.source.includes('email');
  if (readsEmail) scopes.add('email');
  const mayHaveScope = !HOSTS_WITHOUT_GROUPS_SCOPE.test(new URL(source.url).hostname);
  if (groups && mayHaveScope && choices.groupsScope !== false) scopes.add('groups');
  for (const scope of choices.scope ?? []) scopes.add(scope);
  return scopes;
}

export function kubeloginCommand({ issuers }: OidcSettings, choices: ClientChoices): ClientCommand {
  const [issuer, other] = issuers.filter(({ source }) => source.url === (choices.issuer ?? source.url));
  if (!issuer || other) {
    throw new UserError(
      `choose an issuer with --issuer; the plugin has ${issuers.map(({ source }) => source.url).join(', ') || 'none'}`,
    );
  }
  const { source, audiences } = issuer;
  return {
    // kubectl shows the hint only if it cannot find the command, and it would always find "kubectl".
    command: 'kubectl-oidc_login',
    args: [
      'get-token',
      `--oidc-issuer-url=${source.url}`,
      `--oidc-client-id=${choices.clientId ?? audiences[0]}`,
      ...[...listScopes(issuer, choices)].map((scope) => `--oidc-extra-scope=${scope}`),
      ...(choices.grant ? [`--grant-type=${choices.grant}`] : []),
      ...(source.ca ? [`--certificate-authority-data=${btoa(parseCertificates(source.ca, source.url).join(''))}`] : []),
    ],
    installHint: INSTALL_HINT,
  };
}

import { parseCertificates } from '../../net/tls-files.js';
import { UserError } from '../../support/errors.js';
import type { ClientChoices, ClientCommand } from '../builtin.js';
import type { OidcSettings } from './settings.js';

/** The kubelogin command that gets a token from one of the issuers. */
export function kubeloginCommand({ issuers }: OidcSettings, choices: ClientChoices): ClientCommand {
  const [issuer, other] = issuers.filter(({ source }) => source.url === (choices.issuer ?? source.url));
  if (!issuer || other) {
    throw new UserError(
      `choose an issuer with --issuer; the plugin has ${issuers.map(({ source }) => source.url).join(', ') || 'none'}`,
    );
  }
  const { source, audiences, username } = issuer;
  const readsEmail = 'claim' in username ? username.claim === 'email' : username.expression.source.includes('email');
  const scopes = new Set([...(readsEmail ? ['email'] : []), ...(choices.scope ?? [])]);
  return {
    command: 'kubectl',
    args: [
      'oidc-login',
      'get-token',
      `--oidc-issuer-url=${source.url}`,
      `--oidc-client-id=${choices.clientId ?? audiences[0]}`,
      ...[...scopes].map((scope) => `--oidc-extra-scope=${scope}`),
      ...(source.ca ? [`--certificate-authority-data=${btoa(parseCertificates(source.ca, source.url).join(''))}`] : []),
    ],
    installHint: 'Install kubelogin: kubectl krew install oidc-login',
  };
}

import { abstain } from '../../sdk/answers.js';
import type { ConfiguredBuiltin } from '../builtin.js';
import { declareCertificates } from '../declared-files.js';
import { hasPrefix } from '../token-forms.js';
import { toLoginAnswer, type Login } from './answers.js';
import { ApiClient, bearerHeader, type ApiReply } from './api-client.js';
import { BackendGate } from './backend-gate.js';
import type { BackendSettings } from './settings.js';

/** GitHub and GitLab answer many bad tokens by blocking the sender's address, good tokens included. */
const JUNK_ALLOWANCE = { burst: 30, perSecond: 1 };

/** A GET with the user's token. */
export type Get = (url: string) => Promise<ApiReply>;

/** An authenticator that asks an API who the user is, with the user's own token. */
export function tokenApiBuiltin(
  settings: BackendSettings & { apiUrl: string },
  prefixes: readonly string[],
  identify: (get: Get, token: string) => Promise<Login>,
): ConfiguredBuiltin {
  return {
    roles: ['authenticate'],
    files: declareCertificates(settings.ca),
    logins: { recipient: { url: settings.apiUrl, prefixes } },
    async start(host) {
      const client = await ApiClient.start(settings, host);
      const gate = new BackendGate<Login>({
        host,
        cacheFor: settings.cacheFor,
        allowance: JUNK_ALLOWANCE,
      });
      return {
        cacheable: true,
        authenticate({ token, routed }, caller) {
          if (!routed && !hasPrefix(token, prefixes)) return abstain();
          const login = gate.ask(token, caller, (signal) =>
            identify((url) => client.send({ url, headers: bearerHeader(token), signal }), token),
          );
          return toLoginAnswer(login);
        },
      };
    },
  };
}

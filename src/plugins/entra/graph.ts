import * as z from 'zod';
import { SharedCalls } from '../../support/shared-calls.js';
import type { BuiltinHost } from '../builtin.js';
import { ApiClient, readAllPages, readJson, unexpected } from '../login-support/api-client.js';
import { CredentialsRefused, OwnCredentials } from '../login-support/own-credentials.js';
import type { BackendSettings } from '../login-support/settings.js';
import { Rejection } from '../rejection.js';

export interface EntraSettings extends BackendSettings {
  tenantId: string;
  clientId: string;
  clientSecretFile: string;
  loginUrl: string;
  graphUrl: string;
  securityEnabledOnly: boolean;
}

const OBJECT_ID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;
const PRINCIPAL_NAME = /^[\w'.!#^~-]{1,256}@[\w.-]{1,256}$/;
const EXPIRY_MARGIN_MS = 60_000;
const BACKOFF_MS = 1000;

const tokenSchema = z.object({ access_token: z.string().min(1), expires_in: z.coerce.number() });
const groupsSchema = z.object({ value: z.array(z.string()), '@odata.nextLink': z.string().optional() });

/** Microsoft Graph, called as our own application. */
export class Graph {
  private readonly credentials: OwnCredentials;
  private token: { value: string; renewAt: number } | undefined;
  private readonly renewal = new SharedCalls<string>();

  private constructor(
    private readonly settings: EntraSettings,
    private readonly client: ApiClient,
    host: BuiltinHost,
  ) {
    this.credentials = new OwnCredentials(host, { backoffMs: BACKOFF_MS, probe: () => this.fetchToken() });
  }

  static async start(settings: EntraSettings, host: BuiltinHost): Promise<Graph> {
    const graph = new Graph(settings, await ApiClient.start(settings, host), host);
    await graph.credentials.watch(settings.clientSecretFile);
    return graph;
  }

  /** The ids of a user's groups, nested ones included. */
  async groupsOf(user: string, signal: AbortSignal): Promise<string[]> {
    if (!OBJECT_ID.test(user) && !PRINCIPAL_NAME.test(user)) {
      throw new Rejection('the value to look up is no object id or user principal name; check "by" and "stripPrefix"');
    }
    const { graphUrl, securityEnabledOnly } = this.settings;
    const headers = { authorization: `Bearer ${await this.accessToken()}`, 'content-type': 'application/json' };
    const body = JSON.stringify({ securityEnabledOnly });
    const first = `${graphUrl}/v1.0/users/${encodeURIComponent(user)}/getMemberGroups`;
    return readAllPages(first, async (url) => {
      const reply = await this.client.send({ url, method: 'POST', headers, body, signal, repeatable: true });
      if (reply.status === 404 && url === first && reply.text.includes('Request_ResourceNotFound')) {
        throw new Rejection(`the tenant has no user ${user}`);
      }
      if (reply.status === 401 || reply.status === 403) {
        // A new token carries the permissions that have been granted since.
        this.token = undefined;
        throw unexpected(
          reply,
          'the application needs User.ReadBasic.All and GroupMember.Read.All, with admin consent',
        );
      }
      if (reply.text.includes('Directory_ResultSizeLimitExceeded'))
        throw unexpected(reply, 'the user has over 11,000 groups');
      const page = readJson(reply, groupsSchema);
      return { items: page.value, next: page['@odata.nextLink'] };
    });
  }

  private async accessToken(): Promise<string> {
    this.credentials.assertNotRefused();
    if (this.token && Date.now() < this.token.renewAt) return this.token.value;
    return this.renewal.run(() => this.fetchToken());
  }

  private fetchToken(): Promise<string> {
    const { loginUrl, graphUrl, tenantId, clientId, clientSecretFile } = this.settings;
    return this.credentials.use(async (secret) => {
      const form = {
        grant_type: 'client_credentials',
        client_id: clientId,
        client_secret: secret,
        scope: `${graphUrl}/.default`,
      };
      const reply = await this.client.send({
        url: `${loginUrl}/${tenantId}/oauth2/v2.0/token`,
        method: 'POST',
        headers: { 'content-type': 'application/x-www-form-urlencoded' },
        body: new URLSearchParams(form).toString(),
        repeatable: true,
      });
      if (reply.status === 400 || reply.status === 401) {
        const code = /AADSTS\d+/.exec(reply.text)?.[0] ?? reply.status;
        throw new CredentialsRefused(
          `${loginUrl} refused the client ${clientId} (${code}); check tenantId, clientId and ${clientSecretFile}`,
        );
      }
      const { access_token: value, expires_in: seconds } = readJson(reply, tokenSchema);
      this.token = { value, renewAt: Date.now() + seconds * 1000 - EXPIRY_MARGIN_MS };
      return value;
    });
  }
}

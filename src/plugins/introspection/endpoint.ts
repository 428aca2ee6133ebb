import { randomUUID } from 'node:crypto';
import * as oauth from 'oauth4webapi';
import type { BuiltinHost } from '../builtin.js';
import { ApiClient, unexpected } from '../login-support/api-client.js';
import { CredentialsRefused, OwnCredentials } from '../login-support/own-credentials.js';
import type { BackendSettings } from '../login-support/settings.js';
import { Rejection } from '../rejection.js';

export interface EndpointSettings extends BackendSettings {
  endpoint: string;
  clientId: string;
  clientSecretFile: string;
  clientAuth: 'basic' | 'post';
}

export type Introspect = (token: string, signal?: AbortSignal) => Promise<oauth.IntrospectionResponse>;

const BACKOFF_MS = 1000;
/** A provider may answer a larger form with an error, which would be a failure that anyone can cause. */
const BEARER_TOKEN = /^[!-~]{1,16384}$/;

/** The provider's RFC 7662 endpoint, called as our own client. */
export async function connectEndpoint(settings: EndpointSettings, host: BuiltinHost): Promise<Introspect> {
  const { endpoint, clientId, clientSecretFile } = settings;
  const http = await ApiClient.start(settings, host);
  const server = { issuer: endpoint, introspection_endpoint: endpoint };
  const client = { client_id: clientId };
  const authenticateWith = settings.clientAuth === 'basic' ? oauth.ClientSecretBasic : oauth.ClientSecretPost;

  const post = async (url: string, request: oauth.CustomFetchOptions<'POST', URLSearchParams>): Promise<Response> => {
    const { method, headers, body, signal } = request;
    const reply = await http.send({ url, method, headers, body: body.toString(), signal, repeatable: true });
    if (reply.status === 401 || (reply.status === 400 && reply.text.includes('"invalid_client"'))) {
      throw new CredentialsRefused(
        `${endpoint} refused the client ${clientId}; check clientId, clientAuth and ${clientSecretFile}`,
      );
    }
    if (reply.status !== 200) throw unexpected(reply);
    return new Response(reply.text, { headers: { 'content-type': 'application/json' } });
  };
  const introspect: Introspect = (token, signal) =>
    credentials.use(async (secret) => {
      if (!BEARER_TOKEN.test(token))
        throw new Rejection('the token is too long, or has spaces or characters beyond ASCII');
      const response = await oauth.introspectionRequest(server, client, authenticateWith(secret), token, {
        additionalParameters: { token_type_hint: 'access_token' },
        signal,
        [oauth.customFetch]: post,
        // The schema has allowed plain HTTP only on loopback.
        [oauth.allowInsecureRequests]: true,
      });
      return oauth.processIntrospectionResponse(server, client, response).catch(() => {
        throw new Error(`${endpoint} did not answer with JSON that has a boolean "active"`);
      });
    });
  const credentials = new OwnCredentials(host, { backoffMs: BACKOFF_MS, probe: () => introspect(randomUUID()) });
  await credentials.watch(clientSecretFile);
  return introspect;
}

import { createSecureContext } from 'node:tls';
import type { BuiltinHost } from '../builtin.js';
import { PluginError } from '../../wire/status.js';
import type { CallContext } from '../../sdk/plugin.js';
import { isSafeUrl } from '../../net/address.js';
import { messageOf, UserError } from '../../support/errors.js';
import { HttpClient, type HttpReply } from '../../net/http-client.js';
import { readKubeconfig, type Connection } from '../../net/kubeconfig.js';
import { parseCertificates } from '../../net/tls-files.js';
import { withdrawsTrust } from '../../net/trust.js';

const MAX_REPLY_BYTES = 4 * 1024 * 1024;
const MAX_WAIT_MS = 600_000;
const MAX_CONNECTIONS = 256;

/** Posts JSON to the webhook. Any HTTP status is a reply; no reply is a PluginError. */
export type Post = (body: object, context: CallContext) => Promise<HttpReply>;

async function loadConnection(file: string): Promise<Connection> {
  const connection = await readKubeconfig(file);
  if (connection.unsupported.length > 0) {
    throw new UserError(
      `${file}: ${connection.unsupported.join(', ')} is not supported; use a CA with a client certificate or a token`,
    );
  }
  if (!isSafeUrl(new URL(connection.server))) {
    throw new UserError(`${file}: the server is plain http beyond loopback, where tokens could be read; use https`);
  }
  if (connection.tls.ca !== undefined) parseCertificates(connection.tls.ca, `${file}: certificate-authority`);
  try {
    createSecureContext(connection.tls);
  } catch (error) {
    throw new UserError(
      `${file}: the client certificate and key are not a usable pair (${messageOf(error)}); replace them together`,
    );
  }
  return connection;
}

export async function connectUpstream(file: string, host: BuiltinHost): Promise<Post> {
  let current: { connection: Connection; client: HttpClient } | undefined;
  await host.reloader.watch({
    kind: 'kubeconfig',
    paths: async () => [file, ...(current?.connection ?? (await readKubeconfig(file))).files],
    load: () => loadConnection(file),
    apply(connection) {
      const { tls, serverName } = connection;
      if (current && withdrawsTrust(current.connection.tls.ca, tls.ca)) current.client.abort();
      else current?.client.close();
      current = {
        connection,
        client: new HttpClient({ tls: { ...tls, servername: serverName }, maxConnections: MAX_CONNECTIONS }),
      };
    },
  });
  host.signal.addEventListener('abort', () => current?.client.close());

  return async (body, { signal, deadline, traceparent }) => {
    if (!current) throw new PluginError('UNAVAILABLE', 'the kubeconfig has not loaded');
    const { server: url, authorization } = current.connection;
    const headers = {
      'content-type': 'application/json',
      accept: 'application/json',
      // Like the apiserver, which sends no credentials in the clear.
      ...(authorization && !url.startsWith('http:') && { authorization }),
      ...(traceparent && { traceparent }),
    };
    const timeoutMs = Math.min(deadline - Date.now(), MAX_WAIT_MS);
    try {
      return await current.client.send({
        url,
        method: 'POST',
        headers,
        body: JSON.stringify(body),
        timeoutMs,
        maxBytes: MAX_REPLY_BYTES,
        signal,
      });
    } catch (error) {
      throw new PluginError('UNAVAILABLE', messageOf(error));
    }
  };
}

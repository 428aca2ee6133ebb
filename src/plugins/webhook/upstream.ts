import type { Review } from '../../kubernetes/model/review-json.js';
import type { HttpReply } from '../../net/exchange.js';
import { KubeconfigClient } from '../../net/kubeconfig-client.js';
import type { CallContext } from '../../sdk/plugin.js';
import { messageOf, UserError } from '../../support/errors.js';
import { PluginError } from '../../wire/status.js';
import type { BuiltinHost } from '../builtin.js';

const MAX_REPLY_BYTES = 4 * 1024 * 1024;
const MAX_WAIT_MS = 600_000;
const MAX_CONNECTIONS = 256;

/** Posts JSON to the webhook. Any HTTP status is a reply; no reply is a PluginError. */
export type Post = (body: Review, context: CallContext) => Promise<HttpReply>;

export async function connectUpstream(file: string, { board, signal }: BuiltinHost): Promise<Post> {
  const server = await KubeconfigClient.connect({
    kubeconfig: file,
    board,
    signal,
    maxConnections: MAX_CONNECTIONS,
    check({ tls }) {
      if (tls.insecure && tls.ca) {
        throw new UserError(`${file}: insecure-skip-tls-verify would switch off certificate-authority; remove it`);
      }
    },
  });

  return async (body, { signal, deadline, traceparent }) => {
    try {
      return await server.postJson('', body, {
        headers: { 'accept-encoding': 'gzip', ...(traceparent && { traceparent }) },
        timeoutMs: Math.min(deadline - Date.now(), MAX_WAIT_MS),
        maxBytes: MAX_REPLY_BYTES,
        signal,
        // A review changes nothing, but a signer that is asked twice may issue two certificates.
        repeatable: body.kind !== 'CertificateSigningRequest',
      });
    } catch (error) {
      throw new PluginError('UNAVAILABLE', messageOf(error));
    }
  };
}

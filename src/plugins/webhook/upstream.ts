import { STATUS_CODES } from 'node:http';
import * as z from 'zod';
import { unlessMalformed } from '../../kubernetes/model/json-fields.js';
import type { Review } from '../../kubernetes/model/review-json.js';
import type { HttpReply } from '../../net/http-client.js';
import { KubeconfigClient } from '../../net/kubeconfig-client.js';
import type { CallContext } from '../../sdk/plugin.js';
import { messageOf, UserError } from '../../support/errors.js';
import { parseJson } from '../../support/json.js';
import { PluginError } from '../../wire/status.js';
import type { BuiltinHost } from '../builtin.js';

const words = z.string().trim().min(1);
const errorMessage = z.union([
  z.object({ error: z.object({ message: words }) }).transform(({ error }) => error.message),
  z.object({ message: words }).transform(({ message }) => message),
  z.object({ error: words }).transform(({ error }) => error),
]);

/** The webhook's own words where its body has any, and otherwise the HTTP status. */
export function describeError({ status, text }: HttpReply): string {
  return (
    errorMessage.safeParse(parseJson(text)).data ??
    `the webhook answered HTTP ${status} ${STATUS_CODES[status] ?? ''}`.trim()
  );
}

/** The `status` of a successful reply. Anything else is a failure. */
export function readStatus<T>(reply: HttpReply, read: (body: unknown) => T | undefined): T {
  if (reply.status < 200 || reply.status > 206) {
    throw new PluginError(reply.status === 429 ? 'RESOURCE_EXHAUSTED' : 'UNAVAILABLE', describeError(reply));
  }
  const status = unlessMalformed(() => read(parseJson(reply.text)));
  if (!status)
    throw new PluginError(
      'INTERNAL',
      'the webhook answered with something other than a JSON object with a valid status',
    );
  return status;
}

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

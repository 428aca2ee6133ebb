/** Asks for a bridge's status through the proxy, as a user of the cluster. */
import { fromJsonString } from '@bufbuild/protobuf';
import * as z from 'zod';
import { type StatusResponse, StatusResponseSchema } from '../../../gen/es/kubeauth/admin/v1/admin_pb.js';
import { exchange, failureAt, type HttpReply } from '../../net/exchange.js';
import { KubeconfigClient } from '../../net/kubeconfig-client.js';
import { messageOf, UserError } from '../../support/errors.js';
import { parseJson } from '../../support/json.js';
import { createLog } from '../../support/log.js';
import { StatusBoard } from '../../support/status-board.js';
import { cleanText } from '../../support/text.js';
import { STATUS_PATH } from '../front.js';

const LIMITS = { timeoutMs: 60_000, maxBytes: 16 * 1024 * 1024 };
const NOT_THE_PROXY =
  "the kubeconfig's server must be the proxy, and not the apiserver or a proxy of an earlier release";
const ADVICE = new Map([
  [401, 'log in again'],
  [403, `you need "get" on the nonResourceURL ${STATUS_PATH}, and the kubeconfig's server must be the proxy`],
  [404, NOT_THE_PROXY],
]);
const SEE_INSIDE = "the proxy's log has the cause, and status with --config works inside its pod";

const failure = z.object({ message: z.string() });

async function get(kubeconfig: string): Promise<HttpReply> {
  const lifetime = new AbortController();
  const board = new StatusBoard(createLog('silent'));
  try {
    const proxy = await KubeconfigClient.connect({ kubeconfig, board, signal: lifetime.signal });
    const head = { method: 'GET', target: STATUS_PATH, headers: { accept: 'application/json' } };
    return await exchange(() => proxy.request(head), LIMITS)
      .catch(failureAt(proxy.url))
      .catch((error: unknown) => {
        throw new UserError(
          `${kubeconfig}: no answer from ${messageOf(error)}; check that kubectl works with it, and that a replica passes /readyz/serving`,
        );
      });
  } finally {
    lifetime.abort();
  }
}

function readStatus(text: string): StatusResponse | undefined {
  try {
    const status = fromJsonString(StatusResponseSchema, text, { ignoreUnknownFields: true });
    return status.version === '' ? undefined : status;
  } catch {
    return undefined;
  }
}

export async function askProxyForStatus(kubeconfig: string): Promise<StatusResponse> {
  const { status: code, text } = await get(kubeconfig);
  const status = code === 200 ? readStatus(text) : undefined;
  if (status) return status;
  if (code === 200) throw new UserError(`${kubeconfig}: the answer is no bridge's status; ${NOT_THE_PROXY}`);
  const message = cleanText(failure.safeParse(parseJson(text)).data?.message ?? 'no message');
  throw new UserError(`${kubeconfig}: the server answered ${code} (${message}); ${ADVICE.get(code) ?? SEE_INSIDE}`);
}

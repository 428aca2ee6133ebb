/** Sends a request that has been let through to the apiserver, and streams its reply or its tunnel back. */
import type { ClientRequest, IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import type { Socket } from 'node:net';
import type { KubeconfigClient } from '../../net/kubeconfig-client.js';
import type { Cancellation } from '../../support/cancellation.js';
import { messageOf } from '../../support/errors.js';
import { cleanText } from '../../support/text.js';
import type { Exchange } from '../http/exchange.js';
import type { RequestFootprint } from './footprint.js';
import { endToEndHeaders } from './headers.js';
import { Refusal } from './refusal.js';
import { type FailureStatus, overhearStatus } from './reply-status.js';

export const KEEP_ALIVE_MS = 30_000;

export interface Forwarding {
  exchange: Exchange;
  /** With the identity, and without the framing. */
  headers: OutgoingHttpHeaders;
  /** The body, if the proxy has read it already. */
  heldBody: Buffer | undefined;
  /** The client's own token, if it is passed through. */
  token: string | undefined;
  /** Whether the request goes on to a pod, service or node, whose own 401 is no fault of the proxy's credential. */
  reachesBackend: boolean;
  /** Cancelled when the exchange closes, for any reason. */
  closed: Cancellation;
  footprint: RequestFootprint;
  warn(problem: string): void;
  /** Gets the `Status` of a reply that is a failure. Without it, no reply is read. */
  onFailure: ((status: FailureStatus) => void) | undefined;
}

function framingOf({ exchange, heldBody }: Forwarding): OutgoingHttpHeaders {
  if (exchange.upgrade) return { connection: 'Upgrade', upgrade: exchange.upgrade.protocol, 'content-length': 0 };
  if (heldBody) return { 'content-length': heldBody.length };
  if (!exchange.hasBody) return {};
  const { 'content-length': length, 'transfer-encoding': encoding } = exchange.headers;
  // Node sends the body of a DELETE or GET unframed unless told, and the apiserver would read it as a further request.
  return length === undefined || encoding !== undefined
    ? { 'transfer-encoding': 'chunked' }
    : { 'content-length': length };
}

/** The apiserver adds this header only after it has authenticated the request. */
function passedAuthentication(reply: IncomingMessage): boolean {
  return reply.headers['x-kubernetes-pf-flowschema-uid'] !== undefined;
}

function relay(reply: IncomingMessage, outgoing: ClientRequest, forwarding: Forwarding): number {
  const { exchange } = forwarding;
  const status = reply.statusCode ?? 0;
  if (status === 401 && forwarding.token === undefined && !(forwarding.reachesBackend && passedAuthentication(reply))) {
    throw new Refusal(502, "the apiserver refused the proxy's own credential", 'it answered 401; renew the credential');
  }
  // The apiserver may have joined this socket to a back end already, so no other request may use it.
  if (exchange.upgrade) outgoing.shouldKeepAlive = false;
  const sink = exchange.respond(status, endToEndHeaders(reply.headers));
  if (status === 403 && forwarding.token === undefined && !passedAuthentication(reply)) {
    reply.once(
      'data',
      (chunk: Buffer) => /impersonat/i.test(String(chunk)) && forwarding.warn(cleanText(String(chunk))),
    );
  }
  if (status >= 400 && forwarding.onFailure) overhearStatus(reply, forwarding.onFailure);
  reply.on('close', () => {
    if (!reply.complete) exchange.abort();
    // The apiserver has answered without reading the whole body.
    if (exchange.hasBody) exchange.body.unpipe(outgoing).resume();
  });
  reply.on('error', () => undefined);
  // HTTP/2 has ended the stream already if the reply can have no body.
  if (sink.writableEnded) reply.resume();
  else forwarding.footprint.follow(reply, reply.pipe(sink));
  return status;
}

function tunnel(
  reply: IncomingMessage,
  far: Socket,
  head: Buffer,
  { exchange, closed, footprint }: Forwarding,
): number {
  far.on('error', () => undefined);
  closed.onCancel(() => far.destroy());
  const protocol = reply.headers.upgrade ?? '';
  if (protocol.toLowerCase() !== exchange.upgrade?.protocol.toLowerCase()) {
    throw new Refusal(502, 'the apiserver switched to another protocol than the one asked for');
  }
  const near = exchange.upgrade.socket;
  exchange.respond(101, { ...endToEndHeaders(reply.headers), connection: 'Upgrade', upgrade: protocol });
  far.setTimeout(0).setKeepAlive(true, KEEP_ALIVE_MS);
  if (head.length > 0) near.write(head);
  // Ending, and not destroying, lets a slow client read the last bytes, which hold a command's exit code.
  far.on('close', () => near.end());
  far.pipe(near).pipe(far);
  footprint.follow(far, near);
  return 101;
}

/** Resolves with the status once the reply has begun. Until then, a failure is thrown as a Refusal. */
export async function forward(
  upstream: KubeconfigClient,
  forwarding: Forwarding,
  mayRetry: boolean = true,
): Promise<number> {
  const { exchange, heldBody, token, closed } = forwarding;
  const { method, target, body, hasBody } = exchange;
  const unreachable = (error: unknown): Refusal => new Refusal(502, 'cannot reach the apiserver', messageOf(error));
  const headers = { ...forwarding.headers, ...framingOf(forwarding) };
  const outgoing = await upstream.request({ method, target, headers, token }).catch((error: unknown) => {
    throw unreachable(error);
  });

  return new Promise((resolve, reject) => {
    let isSettled = false;
    const settle = (action: () => number | Promise<number>): void => {
      if (isSettled) return;
      isSettled = true;
      try {
        resolve(action());
      } catch (error) {
        outgoing.destroy();
        reject(error instanceof Refusal ? error : unreachable(error));
      }
    };
    const fail = (error: unknown): void =>
      settle(() => {
        // The apiserver may close an idle connection just as it is reused. Only a plain read is safe to send again.
        const isRepeatable = mayRetry && outgoing.reusedSocket && method === 'GET' && !hasBody && !exchange.upgrade;
        if (isRepeatable && !closed.cancelled) return forward(upstream, forwarding, false);
        throw unreachable(error);
      });
    outgoing.on('error', fail).on('close', () => isSettled || fail('it closed the connection'));
    outgoing.on('socket', (socket) => forwarding.footprint.useUpstream(socket));
    outgoing.on('response', (reply) => settle(() => relay(reply, outgoing, forwarding)));
    if (exchange.upgrade)
      outgoing.on('upgrade', (reply, far, head) => settle(() => tunnel(reply, far, head, forwarding)));
    // Node ignores this for a request whose socket has gone back to the pool.
    closed.onCancel(() => outgoing.destroy());
    if (closed.cancelled) return;
    // Only Buffers are written: with a string, Node would encode the headers' bytes a second time.
    if (hasBody && !heldBody) body.pipe(outgoing);
    else outgoing.end(heldBody);
  });
}

/** Sends a request that has been let through to the apiserver, and streams its reply or its tunnel back. */
import type { ClientRequest, IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import type { Socket } from 'node:net';
import type { Attributes } from '../../kubernetes/model/target.js';
import type { KubeconfigClient } from '../../net/kubeconfig-client.js';
import type { Cancellation } from '../../support/cancellation.js';
import { messageOf } from '../../support/errors.js';
import { defineCounter } from '../../support/metrics.js';
import { cleanText } from '../../support/text.js';
import type { Exchange } from '../http/exchange.js';
import type { RequestFootprint } from './footprint.js';
import { FramedStream } from './framed-stream.js';
import { endToEndHeaders } from './headers.js';
import { CredentialRefusal, Refusal } from './refusal.js';
import { type FailureStatus, overhearStatus } from './reply-status.js';
import { reachesBackend } from './request-kinds.js';
import type { UpstreamHealth } from './upstream-health.js';
import { findWatchFormat } from './watch-formats.js';
import { createWebSocketFormat } from './websocket-format.js';

const refusedImpersonations = defineCounter(
  'proxy_refused_impersonations_total',
  'Requests for which the apiserver did not let the proxy impersonate the user.',
).with({});

export const KEEP_ALIVE_MS = 30_000;

export interface Forwarding {
  exchange: Exchange;
  /** With the identity, and without the framing. */
  headers: OutgoingHttpHeaders;
  /** The body, if the proxy has read it already. */
  heldBody: Buffer | undefined;
  /** The client's own token, if it is passed through. */
  token: string | undefined;
  attributes: Attributes;
  health: UpstreamHealth;
  /** Cancelled when the exchange closes, for any reason. */
  closed: Cancellation;
  footprint: RequestFootprint;
  warn(problem: string): void;
  /** Gets the `Status` of a reply that is a failure. Without it, no reply is read. */
  onFailure: ((status: FailureStatus) => void) | undefined;
}

/** A reply that has begun. */
export interface Relayed {
  status: number;
  /** Set if its protocol has room to say why it ends. */
  stream: FramedStream | undefined;
}

function unreachable(error: unknown): Refusal {
  return new Refusal(502, 'cannot reach the apiserver', messageOf(error));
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

/** The apiserver adds this header after authentication and impersonation, but not to a long-running request. */
function passedAuthentication(reply: IncomingMessage): boolean {
  return reply.headers['x-kubernetes-pf-flowschema-uid'] !== undefined;
}

/** Throws unless a 401 is from a kubelet, a pod or an aggregated API. Only a request of the proxy's own can tell. */
async function demandOthersRefusal({ attributes, exchange, health }: Forwarding): Promise<void> {
  const mayBeRelayed = reachesBackend(attributes) || exchange.target.startsWith('/apis/');
  if (!mayBeRelayed) throw new CredentialRefusal();
  const problem = await health.check();
  if (problem?.cause === 'credential') throw new CredentialRefusal();
  if (problem?.cause === 'unreachable') throw unreachable(problem.message);
}

/** A cloud may use words of its own, and RBAC's refusal of another verb may have the word in a name. */
function isAboutImpersonation(message: string): boolean {
  return /impersonat/i.test(message) && !/" cannot (?!impersonate)/.test(message);
}

/** What the reply to an impersonated request says of the proxy's own rights. */
function learnFrom(reply: IncomingMessage, forwarding: Forwarding): void {
  const status = reply.statusCode ?? 0;
  if (status < 400 || passedAuthentication(reply)) return forwarding.health.noteServed();
  // A pod or a service could send any Status.
  if (status !== 403 || forwarding.attributes.resource?.subresource === 'proxy') return;
  overhearStatus(reply, ({ message }) => {
    if (!isAboutImpersonation(message)) return;
    refusedImpersonations.value++;
    const problem = cleanText(message);
    forwarding.health.noteRefusedImpersonation(problem);
    forwarding.warn(problem);
  });
}

function relay(reply: IncomingMessage, outgoing: ClientRequest, forwarding: Forwarding): Relayed {
  const { exchange } = forwarding;
  const status = reply.statusCode ?? 0;
  if (reply.destroyed) throw unreachable('it closed the connection');
  // The apiserver may have joined this socket to a back end already, so no other request may use it.
  if (exchange.upgrade) outgoing.shouldKeepAlive = false;
  const sink = exchange.respond(status, endToEndHeaders(reply.headers));
  if (forwarding.token === undefined) learnFrom(reply, forwarding);
  if (status >= 400 && forwarding.onFailure) overhearStatus(reply, forwarding.onFailure);
  reply.on('close', () => {
    if (!reply.complete) exchange.abort();
    // The apiserver has answered without reading the whole body.
    if (exchange.hasBody) exchange.body.unpipe(outgoing).resume();
  });
  // HTTP/2 has ended the stream already if the reply can have no body.
  if (sink.writableEnded) reply.resume();
  else forwarding.footprint.follow(reply, reply.pipe(sink));
  const isWatch = status === 200 && forwarding.attributes.resource?.verb === 'watch';
  const format = isWatch ? findWatchFormat(reply.headers) : undefined;
  return { status, stream: format && new FramedStream(reply, sink, format) };
}

function tunnel(
  reply: IncomingMessage,
  far: Socket,
  head: Buffer,
  { exchange, attributes, closed, footprint }: Forwarding,
): Relayed {
  far.on('error', () => undefined);
  closed.onCancel(() => far.destroy());
  const protocol = reply.headers.upgrade ?? '';
  if (protocol.toLowerCase() !== exchange.upgrade?.protocol.toLowerCase()) {
    throw new Refusal(502, 'the apiserver switched to another protocol than the one asked for');
  }
  const near = exchange.upgrade.socket;
  exchange.respond(101, { ...endToEndHeaders(reply.headers), connection: 'Upgrade', upgrade: protocol });
  far.setTimeout(0).setKeepAlive(true, KEEP_ALIVE_MS);
  if (head.length > 0) far.unshift(head);
  // Ending, and not destroying, lets a slow client read the last bytes, which hold a command's exit code.
  far.on('close', () => near.end());
  far.pipe(near).pipe(far);
  footprint.follow(far, near);
  const isWebSocket = protocol.toLowerCase() === 'websocket';
  const format = isWebSocket ? createWebSocketFormat(attributes, exchange.headers, reply.headers) : undefined;
  return { status: 101, stream: format && new FramedStream(far, near, format) };
}

/** Resolves once the reply has begun. Until then, a failure is thrown as a Refusal. */
export async function forward(
  upstream: KubeconfigClient,
  forwarding: Forwarding,
  mayRetry: boolean = true,
): Promise<Relayed> {
  const { exchange, heldBody, token, closed } = forwarding;
  const { method, target, body, hasBody } = exchange;
  const headers = { ...forwarding.headers, ...framingOf(forwarding) };
  const outgoing = await upstream.request({ method, target, headers, token }).catch((error: unknown) => {
    throw unreachable(error);
  });

  return new Promise((resolve, reject) => {
    let isSettled = false;
    const settle = (action: () => Relayed | Promise<Relayed>): void => {
      if (isSettled) return;
      isSettled = true;
      new Promise<Relayed>((begin) => begin(action())).then(resolve, (error: unknown) => {
        outgoing.destroy();
        reject(error instanceof Refusal ? error : unreachable(error));
      });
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
    outgoing.on('response', (reply) => {
      reply.on('error', () => undefined);
      const start = (): Relayed => relay(reply, outgoing, forwarding);
      const isInDoubt = reply.statusCode === 401 && token === undefined && !passedAuthentication(reply);
      settle(isInDoubt ? () => demandOthersRefusal(forwarding).then(start) : start);
    });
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

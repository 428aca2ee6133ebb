/** Sends a request that has been let through to the apiserver, and streams its reply or its tunnel back. */
import type { OutgoingHttpHeaders } from 'node:http';
import type { Attributes } from '../../kubernetes/model/target.js';
import type { Reply, Switched } from '../../net/relay/messages.js';
import type { RelayClient } from '../../net/relay/relay-client.js';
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

export interface Forwarding {
  exchange: Exchange;
  /** With the identity, and without the framing. */
  headers: OutgoingHttpHeaders;
  /** The body, if the proxy has read it already. */
  heldBody: Buffer | undefined;
  /** The client's own token, if it is passed through. */
  token: string | undefined;
  attributes: Attributes;
  /** Whether the reply goes on until the client leaves. */
  hasNoEnd: boolean;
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

/** Without a length, a body that is a stream goes in chunks. */
function headersOf({ exchange, headers, heldBody }: Forwarding): OutgoingHttpHeaders {
  if (heldBody || !exchange.hasBody) return headers;
  const { 'content-length': length, 'transfer-encoding': encoding } = exchange.headers;
  return encoding === undefined ? { ...headers, 'content-length': length } : headers;
}

/** The apiserver adds this header after authentication and impersonation, but not to a long-running request. */
function passedAuthentication(reply: Reply): boolean {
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
function learnFrom(reply: Reply, forwarding: Forwarding): void {
  const { status } = reply;
  if (status < 400 || passedAuthentication(reply)) return forwarding.health.noteServed();
  // A pod or a service could send any Status.
  if (status !== 403 || forwarding.attributes.resource?.subresource === 'proxy') return;
  overhearStatus(reply.body, ({ message }) => {
    if (!isAboutImpersonation(message)) return;
    refusedImpersonations.value++;
    const problem = cleanText(message);
    forwarding.health.noteRefusedImpersonation(problem);
    forwarding.warn(problem);
  });
}

function relay(reply: Reply, forwarding: Forwarding): Relayed {
  const { exchange } = forwarding;
  const { status, headers, body } = reply;
  if (body.destroyed) throw unreachable('it closed the connection');
  const sink = exchange.respond(status, endToEndHeaders(headers));
  if (forwarding.token === undefined) learnFrom(reply, forwarding);
  if (status >= 400 && forwarding.onFailure) overhearStatus(body, forwarding.onFailure);
  body.on('close', () => {
    if (!body.isWhole) exchange.abort();
  });
  // HTTP/2 has ended the stream already if the reply can have no body.
  if (sink.writableEnded) body.resume();
  else forwarding.footprint.follow(body, body.pipe(sink));
  const isWatch = status === 200 && forwarding.attributes.resource?.verb === 'watch';
  const format = isWatch ? findWatchFormat(headers) : undefined;
  return { status, stream: format && new FramedStream(body, sink, format) };
}

function tunnel(reply: Switched, { exchange, attributes, footprint }: Forwarding): Relayed {
  const far = reply.socket;
  const protocol = reply.headers.upgrade ?? '';
  if (protocol.toLowerCase() !== exchange.upgrade?.protocol.toLowerCase()) {
    throw new Refusal(502, 'the apiserver switched to another protocol than the one asked for');
  }
  const near = exchange.upgrade.socket;
  exchange.respond(101, { ...endToEndHeaders(reply.headers), connection: 'Upgrade', upgrade: protocol });
  // Ending, and not destroying, lets a slow client read the last bytes, which hold a command's exit code.
  far.on('close', () => near.end());
  far.pipe(near).pipe(far);
  footprint.follow(far, near);
  const isWebSocket = protocol.toLowerCase() === 'websocket';
  const format = isWebSocket ? createWebSocketFormat(attributes, exchange.headers, reply.headers) : undefined;
  return { status: 101, stream: format && new FramedStream(far, near, format) };
}

/** Resolves once the reply has begun. Until then, a failure is thrown as a Refusal. */
export async function forward(upstream: RelayClient, forwarding: Forwarding): Promise<Relayed> {
  const { exchange, heldBody, token, hasNoEnd, closed, footprint } = forwarding;
  try {
    const reply = await upstream.send({
      method: exchange.method,
      target: exchange.target,
      headers: headersOf(forwarding),
      token,
      body: heldBody ?? (exchange.hasBody ? exchange.body : undefined),
      upgrade: exchange.upgrade?.protocol,
      hasNoEnd,
      closed,
      onCarrier: (carrier) => footprint.useUpstream(carrier),
    });
    if ('socket' in reply) return tunnel(reply, forwarding);
    const isInDoubt = reply.status === 401 && token === undefined && !passedAuthentication(reply);
    if (isInDoubt) await demandOthersRefusal(forwarding);
    return relay(reply, forwarding);
  } catch (error) {
    // The refusal closes the exchange, and that ends the request to the apiserver.
    throw error instanceof Refusal ? error : unreachable(error);
  }
}

import { createServer as createHttp1Server } from 'node:http';
import { createServer as createHttp2Server, type ServerHttp2Session } from 'node:http2';
import type { Socket } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import type { Address } from '../../net/address.js';
import { listen, type InheritedSocket } from '../../net/listen.js';
import type { TlsPem } from '../../net/tls-files.js';
import { TlsListener } from '../../net/tls-listener.js';
import type { ReviewRole } from '../../review/results.js';
import { createThrottledWarning } from '../../support/log.js';
import { accessReview } from './access-review.js';
import { Callers } from './callers.js';
import { Http1Exchange, Http2Exchange, type Exchange } from './exchange.js';
import { statusReply } from './reply.js';
import { Route, type RouteOptions } from './route.js';
import { tokenReview } from './token-review.js';

const MAX_CONNECTIONS = 8192;
const WINDOW_BYTES = 1024 * 1024;
/** Node's 10 MB would reset streams long before limits.bodiesInFlight answers them properly. */
const SESSION_MEMORY_MB = 256;
/** At 1,000 resets nghttp2 drops a connection with all that is on it, and Node 20 cannot raise that. */
const MAX_RESETS = 500;
/** At shutdown, how long connections stay once nothing is in flight, for the last replies to be read. */
const LINGER_MS = 500;
const DRAIN_POLL_MS = 50;

export interface WebhookServerOptions extends RouteOptions {
  idleTimeoutMs: number;
}

/** HTTP/2 and HTTP/1.1 over TLS, for callers with a client certificate. */
export class WebhookServer {
  readonly callers = new Callers();
  private readonly listener: TlsListener;
  private isClosing = false;
  private readonly http1 = createHttp1Server();
  private readonly http2 = createHttp2Server({
    maxSessionMemory: SESSION_MEMORY_MB,
    settings: { initialWindowSize: WINDOW_BYTES },
  });
  private readonly sessions = new Set<ServerHttp2Session>();
  private readonly retired = new WeakSet<Socket>();
  private clientCA: string | undefined;

  private readonly routes: ReadonlyMap<string, Route<'authenticate'> | Route<'authorize'>>;
  private readonly warn: ReturnType<typeof createThrottledWarning>;

  constructor(options: WebhookServerOptions) {
    const { bodyTimeoutMs, idleTimeoutMs } = options;
    this.warn = createThrottledWarning(options.log);
    this.routes = new Map<string, Route<'authenticate'> | Route<'authorize'>>([
      ['/authenticate', new Route(tokenReview, options)],
      ['/authorize', new Route(accessReview, options)],
    ]);
    this.listener = new TlsListener({
      protocols: ['h2', 'http/1.1'],
      handshakeTimeoutMs: bodyTimeoutMs,
      onConnection: (socket) => (socket.alpnProtocol === 'h2' ? this.http2 : this.http1).emit('connection', socket),
      onHandshakeError: (failure) =>
        this.warn({ cause: this.callers.countFailure(failure), problem: failure.code }, 'TLS handshake failed'),
    });
    this.listener.server.maxConnections = MAX_CONNECTIONS;

    this.http2.on('session', (session) => {
      const noteReview = this.callers.admit(session.socket);
      let resets = 0;
      const countReset = (): void => void (++resets === MAX_RESETS && session.close());
      session.on('stream', (stream, headers) =>
        this.dispatch(new Http2Exchange(stream.on('aborted', countReset), headers), noteReview),
      );
      this.sessions.add(session);
      // A connection that was accepted just before shutdown is sent on to the next bridge.
      if (this.isClosing) session.close();
      session.on('close', () => this.sessions.delete(session));
      session.setLocalWindowSize(16 * WINDOW_BYTES);
      // GOAWAY first, so that a request which crosses it is sent again.
      session.setTimeout(idleTimeoutMs, () => {
        session.close();
        setTimeout(() => session.destroy(), bodyTimeoutMs).unref();
      });
    });

    Object.assign(this.http1, {
      keepAliveTimeout: idleTimeoutMs,
      timeout: idleTimeoutMs,
      headersTimeout: bodyTimeoutMs,
      requestTimeout: 2 * bodyTimeoutMs,
      connectionsCheckingInterval: bodyTimeoutMs / 2,
    });
    this.http1.on('request', (request, response) => {
      const mayKeepAlive = (): boolean => !this.isClosing && !this.retired.has(request.socket);
      this.dispatch(new Http1Exchange(request, response, mayKeepAlive), this.callers.admit(request.socket));
    });
  }

  /** The size of the request bodies that one role's route holds. */
  bodyBytes(role: ReviewRole): number {
    return this.routes.get(`/${role}`)?.bodies.used ?? 0;
  }

  /** New connections get these. After any change of CA, callers that are still trusted are asked to reconnect. */
  setTls(pem: TlsPem): void {
    this.listener.setTls(pem);
    if (pem.ca !== this.clientCA) this.retireConnections();
    this.clientCA = pem.ca;
  }

  /** Connections wait until the first `setTls`. */
  async listen(address: Address | InheritedSocket): Promise<Address> {
    const bound = await listen(this.listener.server, address);
    this.listener.server.on('error', (error: Error) =>
      this.warn({ problem: error.message }, 'cannot accept a connection'),
    );
    // Node enforces HTTP/1.1's timeouts only from this event on.
    this.http1.emit('listening');
    return bound;
  }

  /** Stops listening, and lets what is in flight finish for up to `graceMs`. */
  async close(graceMs: number): Promise<void> {
    this.isClosing = true;
    this.listener.server.close();
    this.retireConnections();
    for (const end = performance.now() + LINGER_MS; this.listener.hasArrivals && performance.now() < end;)
      await delay(DRAIN_POLL_MS / 10);
    this.http1.close();
    // Node does not count a connection as idle before its first request.
    for (const socket of this.listener.sockets)
      if (socket.alpnProtocol !== 'h2' && socket.bytesRead === 0) socket.destroy();
    const graceEnd = performance.now() + graceMs;
    let busyAt = performance.now();
    // A peer that does not read never answers GOAWAY, so its connection would never close by itself.
    const timer = setInterval(() => {
      const now = performance.now();
      if ([...this.routes.values()].some(({ bodies }) => bodies.used > 0)) busyAt = now;
      if (now >= Math.min(graceEnd, busyAt + LINGER_MS)) this.listener.sockets.forEach((socket) => socket.destroy());
    }, DRAIN_POLL_MS);
    await Promise.all(this.listener.sockets.map((socket) => new Promise((resolve) => socket.on('close', resolve))));
    clearInterval(timer);
  }

  private retireConnections(): void {
    for (const socket of this.listener.sockets) this.retired.add(socket);
    for (const session of this.sessions) session.close();
  }

  private dispatch(exchange: Exchange, noteReview: () => void): void {
    const { url } = exchange;
    const mark = url.indexOf('?');
    const route = this.routes.get(mark < 0 ? url : url.slice(0, mark));
    if (!route) exchange.send(statusReply(404, 'no such path; the webhooks are /authenticate and /authorize'));
    else if (exchange.method !== 'POST') exchange.send(statusReply(405, 'reviews are sent with POST'));
    else {
      noteReview();
      route.handle(exchange, mark < 0 ? '' : url.slice(mark + 1));
    }
  }
}

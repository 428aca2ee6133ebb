import { createServer as createHttp1Server } from 'node:http';
import {
  createServer as createHttp2Server,
  type IncomingHttpHeaders,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from 'node:http2';
import type { Socket } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import type { Address } from '../../net/address.js';
import { listen } from '../../net/listen.js';
import type { TlsPem } from '../../net/tls-files.js';
import { TlsListener } from '../../net/tls-listener.js';
import { createThrottledWarning, type Log } from '../../support/log.js';
import { defineCounter } from '../../support/metrics.js';
import { Http1Exchange, Http2Exchange, UpgradeExchange, type Exchange } from './exchange.js';
import { KEEP_ALIVE_MS } from './forward.js';
import { MAX_HEADER_BYTES, MAX_HEADER_LINES } from './headers.js';
import { LoginLimiter } from './login-limiter.js';
import { ProxiedRequest, type RequestOptions } from './proxied-request.js';
import { Refusal } from './refusal.js';
import { closeAfterEnd, tendSession } from './session-upkeep.js';
import { SourceCounts, sourceOf } from './sources.js';

const refusedConnections = defineCounter('proxy_refused_connections_total', 'Connections over a limit of the proxy.');

const STREAMS_PER_CONNECTION = 250;
const WINDOW_BYTES = 256 * 1024;
/** Room for every stream's window and buffered reply. Node's 10 MB would refuse streams long before their limit. */
const SESSION_MEMORY_MB = 128;
/** For a whole HTTP/1.1 request, body included. Replies and tunnels have no limit. */
const REQUEST_TIMEOUT_MS = 300_000;
/** An open request keeps its headers in memory, so it counts as one request for each of these that they take. */
const HEADER_BYTES_PER_REQUEST = 16 * 1024;
/** What HTTP/2 reckons for a header besides its text, halved for a name or a value. */
const HEADER_OVERHEAD_BYTES = 16;
const UNREAD_REFUSALS_PER_SOURCE = 1024;
const REQUESTS_WHEN_CROWDED = 16;
const DRAIN_POLL_MS = 25;
const CLOSE_GRACE_MS = 1000;

/** A few sources at their limits would fill the memory, so once they hold twice the limit, each gets only a little. */
function takeShare(counts: SourceCounts, source: string, limit: number, weight: number): boolean {
  return counts.take(source, counts.total < 2 * limit ? limit : Math.min(limit, REQUESTS_WHEN_CROWDED), weight);
}

export type ProxyServerOptions = Omit<RequestOptions, 'logins' | 'warn'> & { log: Log };

/** The proxy's listener: HTTP/2 and HTTP/1.1 over TLS, for anyone on the network, within the limits of each source. */
export class ProxyServer {
  private readonly listener: TlsListener;
  private readonly http1 = createHttp1Server({ maxHeaderSize: MAX_HEADER_BYTES });
  private readonly http2 = createHttp2Server({
    maxSessionMemory: SESSION_MEMORY_MB,
    // Beyond our own limit, so that a client over it gets a Status and not a reset.
    maxHeaderListPairs: 2 * MAX_HEADER_LINES,
    settings: {
      maxConcurrentStreams: STREAMS_PER_CONNECTION,
      maxHeaderListSize: MAX_HEADER_BYTES,
      initialWindowSize: WINDOW_BYTES,
    },
  });
  private readonly sessions = new Set<ServerHttp2Session>();
  private readonly connections = new SourceCounts();
  private readonly streams = new SourceCounts();
  private readonly refusals = new SourceCounts();
  private readonly open = new Set<ProxiedRequest>();
  private readonly requestOptions: RequestOptions;
  private isDraining = false;

  constructor(private readonly options: ProxyServerOptions) {
    const { headerTimeout, idleTimeout } = options.settings();
    this.requestOptions = { ...options, logins: new LoginLimiter(), warn: createThrottledWarning(options.log) };
    this.listener = new TlsListener({
      protocols: ['h2', 'http/1.1'],
      handshakeTimeoutMs: headerTimeout,
      onConnection: (socket) => {
        socket.setKeepAlive(true, KEEP_ALIVE_MS);
        if (socket.alpnProtocol === 'h2') closeAfterEnd(socket, headerTimeout);
        (socket.alpnProtocol === 'h2' ? this.http2 : this.http1).emit('connection', socket);
      },
    });
    this.listener.server.on('connection', (socket) => this.admitConnection(socket));
    this.http2.on('session', (session) => this.serveSession(session));

    // `timeout` stays 0, since it would cut a quiet watch. With a limit on their count, Node would drop headers in silence.
    Object.assign(this.http1, {
      keepAliveTimeout: idleTimeout,
      headersTimeout: headerTimeout,
      requestTimeout: Math.max(REQUEST_TIMEOUT_MS, headerTimeout),
      connectionsCheckingInterval: headerTimeout / 2,
      maxHeadersCount: 0,
    });
    this.http1.on('request', (request, response) => {
      if (this.isDraining) response.shouldKeepAlive = false;
      this.serve(new Http1Exchange(request, response));
    });
    this.http1.on('upgrade', (request, socket, head) => this.serve(new UpgradeExchange(request, socket, head)));
  }

  get usage(): { connections: number; requests: number } {
    return { connections: this.connections.total, requests: this.open.size };
  }

  setTls(pem: TlsPem): void {
    this.listener.setTls(pem);
  }

  async listen(address: Address): Promise<Address> {
    const bound = await listen(this.listener.server, address);
    this.listener.server.on('error', ({ message }) =>
      this.requestOptions.warn({ problem: message }, 'cannot accept a connection'),
    );
    // Node enforces HTTP/1.1's timeouts only from this event on.
    this.http1.emit('listening');
    return bound;
  }

  /** Stops listening, lets ordinary requests finish for up to `graceMs`, and then ends the watches, logs and tunnels. */
  async close(graceMs: number): Promise<void> {
    this.isDraining = true;
    this.listener.server.close();
    this.http1.close();
    for (const session of this.sessions) session.close();
    const waitUntil = async (isDone: () => boolean, limitMs: number): Promise<void> => {
      for (const end = performance.now() + limitMs; !isDone() && performance.now() < end;) await delay(DRAIN_POLL_MS);
    };
    await waitUntil(() => [...this.open].every(({ isLongRunning }) => isLongRunning), graceMs);
    for (const { exchange } of this.open) exchange.abort();
    this.http1.closeIdleConnections();
    await waitUntil(() => this.listener.sockets.length === 0, CLOSE_GRACE_MS);
    for (const socket of this.listener.sockets) socket.destroy();
  }

  private admitConnection(socket: Socket): void {
    const { limits } = this.options.settings();
    const source = sourceOf(socket.remoteAddress ?? '');
    if (this.connections.total < limits.connections && this.connections.take(source, limits.connectionsPerSource)) {
      socket.on('close', () => this.connections.release(source));
      return;
    }
    refusedConnections.with({}).value++;
    this.requestOptions.warn({ source }, 'too many connections (proxy.limits)');
    socket.destroy();
  }

  private serveSession(session: ServerHttp2Session): void {
    const remoteAddress = session.socket.remoteAddress ?? '';
    this.sessions.add(session);
    session.on('close', () => this.sessions.delete(session));
    session.setLocalWindowSize(16 * WINDOW_BYTES);
    tendSession(session, this.options.settings());
    session.on(
      'stream',
      (stream: ServerHttp2Stream, headers: IncomingHttpHeaders, _flags: number, rawHeaders: string[]) =>
        this.serve(new Http2Exchange(stream, headers, rawHeaders, remoteAddress)),
    );
  }

  private serve(exchange: Exchange): void {
    const source = sourceOf(exchange.remoteAddress);
    const request = new ProxiedRequest(exchange, source, this.requestOptions);
    const headerBytes = exchange.rawHeaders.reduce((sum, text) => sum + text.length + HEADER_OVERHEAD_BYTES, 0);
    const weight = Math.ceil((exchange.target.length + headerBytes) / HEADER_BYTES_PER_REQUEST);
    // V8 does not see the memory of HTTP/2's header strings, and would let hundreds of MB of dead ones pile up. It does
    // see a buffer of the same size, and collects both.
    if (weight > 1) Buffer.allocUnsafeSlow(headerBytes);
    if (!takeShare(this.streams, source, this.options.settings().limits.requestsPerSource, weight)) {
      // A refusal takes memory too, until the client has read it.
      if (!takeShare(this.refusals, source, UNREAD_REFUSALS_PER_SOURCE, weight)) return exchange.abort();
      request.closed.onCancel(() => this.refusals.release(source, weight));
      return request.refuse(
        new Refusal(429, 'too many requests from this address are open (proxy.limits.requestsPerSource)'),
      );
    }
    this.open.add(request);
    request.closed.onCancel(() => {
      this.open.delete(request);
      this.streams.release(source, weight);
    });
    void request.run();
  }
}

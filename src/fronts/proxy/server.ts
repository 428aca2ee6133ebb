import type { ServerHttp2Session } from 'node:http2';
import type { Socket } from 'node:net';
import type { ProxySettings } from '../../config/schema.js';
import { createThrottledWarning, type Log } from '../../support/log.js';
import { defineCounter } from '../../support/metrics.js';
import type { Exchange } from '../http/exchange.js';
import { HttpServer } from '../http/server.js';
import { KEEP_ALIVE_MS } from './forward.js';
import { MAX_HEADER_BYTES, MAX_HEADER_LINES } from './headers.js';
import { LoginLimiter } from './login-limiter.js';
import { ProxiedRequest, type RequestOptions } from './proxied-request.js';
import { Refusal } from './refusal.js';
import { SourceCounts, sourceOf } from './sources.js';

/**
 * Keeps an HTTP/2 connection with open streams alive, and ends one that is idle or dead. Node's own idle timer would
 * also end a quiet watch, and a client could hold it off with pings.
 */
function tendSession(session: ServerHttp2Session, { headerTimeout, idleTimeout, keepAlive }: ProxySettings): void {
  let openStreams = 0;
  const retireIfIdle = (): void => {
    if (openStreams > 0) return;
    // GOAWAY comes first, so that a request which crosses it is sent again.
    session.close();
    setTimeout(() => openStreams === 0 && session.destroy(), headerTimeout).unref();
  };
  const firstRequestTimer = setTimeout(retireIfIdle, headerTimeout).unref();
  const idleTimer = setTimeout(retireIfIdle, idleTimeout).unref();

  // Load balancers count a ping as traffic, which they do not always do for TCP's keep-alives.
  let unansweredSince: number | undefined;
  const pinger = setInterval(() => {
    if (openStreams === 0 || session.destroyed) return;
    if (unansweredSince !== undefined) {
      if (performance.now() - unansweredSince > idleTimeout) session.destroy();
    } else if (!session.closed) {
      unansweredSince = performance.now();
      session.ping(() => (unansweredSince = undefined));
    }
  }, keepAlive).unref();

  const countClose = (): void => {
    if (--openStreams === 0 && !session.destroyed) idleTimer.refresh();
  };
  session.once('stream', () => clearTimeout(firstRequestTimer));
  session.on('stream', (stream) => {
    openStreams++;
    stream.on('close', countClose);
  });
  session.on('close', () => [firstRequestTimer, idleTimer, pinger].forEach(clearTimeout));
}

/** After a GOAWAY, Node only ends its own side of the connection, and would wait for the client's without a limit. */
function closeAfterEnd(socket: Socket, waitMs: number): void {
  // No event reports the end if the client has stopped reading, so this looks for it.
  let hadEnded = false;
  const timer = setInterval(() => {
    if (hadEnded) socket.destroy();
    hadEnded = socket.writableEnded;
  }, waitMs).unref();
  socket.once('close', () => clearInterval(timer));
}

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

/** A few sources at their limits would fill the memory, so once they hold twice the limit, each gets only a little. */
function takeShare(counts: SourceCounts, source: string, limit: number, weight: number): boolean {
  return counts.take(source, counts.total < 2 * limit ? limit : Math.min(limit, REQUESTS_WHEN_CROWDED), weight);
}

export type ProxyServerOptions = Omit<RequestOptions, 'logins' | 'warn'> & { log: Log };

/** Admits connections and requests from anyone on the network, within the limits of each source. */
export class ProxyServer {
  readonly http: HttpServer;
  private readonly connections = new SourceCounts();
  private readonly streams = new SourceCounts();
  private readonly refusals = new SourceCounts();
  private readonly open = new Set<ProxiedRequest>();
  private readonly requestOptions: RequestOptions;

  constructor(private readonly options: ProxyServerOptions) {
    const { headerTimeout, idleTimeout } = options.settings();
    const warn = createThrottledWarning(options.log);
    this.requestOptions = { ...options, logins: new LoginLimiter(), warn };
    this.http = new HttpServer({
      serve: (exchange) => this.serve(exchange),
      warn,
      acceptsUpgrades: true,
      lingerMs: 1000,
      headerTimeoutMs: headerTimeout,
      // There is no `timeout`, which would cut a quiet watch. With a limit on their count, Node would drop headers in silence.
      http1: {
        keepAliveTimeout: idleTimeout,
        requestTimeout: Math.max(REQUEST_TIMEOUT_MS, headerTimeout),
        maxHeaderSize: MAX_HEADER_BYTES,
        maxHeadersCount: 0,
      },
      http2: {
        maxSessionMemory: SESSION_MEMORY_MB,
        // Beyond our own limit, so that a client over it gets a Status and not a reset.
        maxHeaderListPairs: 2 * MAX_HEADER_LINES,
        settings: {
          maxConcurrentStreams: STREAMS_PER_CONNECTION,
          maxHeaderListSize: MAX_HEADER_BYTES,
          initialWindowSize: WINDOW_BYTES,
        },
      },
      tendSession: (session) => tendSession(session, options.settings()),
      onConnection(socket) {
        socket.setKeepAlive(true, KEEP_ALIVE_MS);
        if (socket.alpnProtocol === 'h2') closeAfterEnd(socket, headerTimeout);
      },
    });
    this.http.listener.server.on('connection', (socket) => this.admitConnection(socket));
  }

  get usage(): { connections: number; requests: number } {
    return { connections: this.connections.total, requests: this.open.size };
  }

  /** Lets ordinary requests finish for up to `graceMs`, and then ends the watches, logs and tunnels. */
  close(graceMs: number): Promise<void> {
    const isBusy = (): boolean => [...this.open].some(({ isLongRunning }) => !isLongRunning);
    return this.http.close(graceMs, isBusy, () => this.open.forEach(({ exchange }) => exchange.abort()));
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

  private serve(exchange: Exchange): void {
    const source = sourceOf(exchange.peer.address);
    const request = new ProxiedRequest(exchange, source, this.requestOptions);
    const headerBytes = exchange.rawHeaders.reduce((sum, text) => sum + text.length + HEADER_OVERHEAD_BYTES, 0);
    const weight = Math.ceil((exchange.target.length + headerBytes) / HEADER_BYTES_PER_REQUEST);
    // V8 does not count the memory of HTTP/2's header strings, so it never collects for them: without this buffer of the
    // same size, 1,200 answered requests with large headers leave over 200 MiB behind.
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

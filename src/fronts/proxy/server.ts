import { setMaxIdleHTTPParsers } from 'node:http';
import type { Socket } from 'node:net';
import { RelayClient } from '../../net/relay/relay-client.js';
import { createThrottledWarning, type Log } from '../../support/log.js';
import { defineCounter } from '../../support/metrics.js';
import { waitUntil } from '../../support/retry.js';
import type { Exchange, Peer } from '../http/exchange.js';
import { HttpServer } from '../http/server.js';
import { ChangeWatch } from './change-watch.js';
import { ClientMemory, type ShedCause } from './client-memory.js';
import { closeAfterEnd, tendSession } from './connection-upkeep.js';
import { ConnectionFootprint, type Footprint, RequestFootprint } from './footprint.js';
import { MAX_HEADER_BYTES, MAX_HEADER_LINES } from './headers.js';
import { LoginLimiter } from './login-limiter.js';
import { ProxiedRequest, type RequestOptions, streamsEnded } from './proxied-request.js';
import { RecheckQueue } from './recheck.js';
import { Refusal } from './refusal.js';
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
const LINGER_MS = 1000;
/** Node keeps 1,000 for reuse, and each still holds the headers that were half sent to it. */
const MAX_IDLE_PARSERS = 50;
const KEEP_ALIVE_MS = 30_000;

/** A few sources at their limits would fill the memory, so once they hold twice the limit, each gets only a little. */
function takeShare(counts: SourceCounts, source: string, limit: number, weight: number): boolean {
  return counts.take(source, counts.total < 2 * limit ? limit : Math.min(limit, REQUESTS_WHEN_CROWDED), weight);
}

const SHED_PROBLEMS: Record<ShedCause, string> = {
  unread: 'clients have left too much unread (proxy.limits.bufferedBytes)',
  memory: 'clients hold too much memory (proxy.limits.memory)',
};

function connectionKey({ address, port }: Pick<Peer, 'address' | 'port'>): string {
  return `${address} ${port}`;
}

export type ProxyServerOptions = Omit<RequestOptions, 'relay' | 'logins' | 'rechecks' | 'changes' | 'warn'> & {
  log: Log;
};

/** Admits connections and requests from anyone on the network, within the limits of each source. */
export class ProxyServer {
  readonly http: HttpServer;
  private readonly connections = new SourceCounts();
  private readonly streams = new SourceCounts();
  private readonly refusals = new SourceCounts();
  private readonly open = new Map<RequestFootprint, ProxiedRequest>();
  private readonly footprints = new Map<string, ConnectionFootprint>();
  private readonly memory: ClientMemory;
  private readonly requestOptions: RequestOptions;

  constructor(private readonly options: ProxyServerOptions) {
    const { headerTimeout, idleTimeout } = options.settings();
    const warn = createThrottledWarning(options.log);
    setMaxIdleHTTPParsers(MAX_IDLE_PARSERS);
    this.requestOptions = {
      ...options,
      relay: new RelayClient(options.upstream),
      logins: new LoginLimiter(),
      rechecks: new RecheckQueue(options.engine),
      changes: new ChangeWatch(options.engine),
      warn,
    };
    this.memory = new ClientMemory(
      () => options.settings().limits,
      (footprint, cause) => this.reportShed(footprint, cause),
    );
    this.http = new HttpServer({
      serve: (exchange) => this.serve(exchange),
      warn,
      acceptsUpgrades: true,
      lingerMs: LINGER_MS,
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
      tendSession: (session, peer) =>
        tendSession(session, options.settings(), () => this.footprints.get(connectionKey(peer))?.markParsed()),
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

  /**
   * Lets ordinary requests finish for up to `graceMs`, and then ends the watches and logs. Tunnels end with those, or
   * else after `drainMs`.
   */
  async close(graceMs: number, drainMs: number | undefined): Promise<void> {
    const isBusy = (): boolean => [...this.open.values()].some(({ isLongRunning }) => !isLongRunning);
    const endTheRest = (): void => this.endAll(({ isTunnel }) => !isTunnel || drainMs === undefined);
    await this.http.close(graceMs, isBusy, endTheRest, drainMs === undefined ? undefined : this.drainTunnels(drainMs));
    // A request's last audit event is written when its socket has closed.
    await waitUntil(() => this.open.size === 0, LINGER_MS);
    this.memory.close();
    this.requestOptions.changes.close();
  }

  private async drainTunnels(drainMs: number): Promise<void> {
    // An upgrade that is still being judged may become a tunnel.
    const hasUpgrades = (): boolean => [...this.open.values()].some(({ exchange }) => exchange.upgrade);
    await waitUntil(() => !hasUpgrades(), drainMs);
    this.endAll(({ exchange }) => exchange.upgrade !== undefined);
    await waitUntil(() => !hasUpgrades(), LINGER_MS);
  }

  private endAll(isChosen: (request: ProxiedRequest) => boolean): void {
    for (const request of this.open.values()) if (isChosen(request)) request.endForShutdown();
  }

  private reportShed(footprint: Footprint, cause: ShedCause): void {
    const fields = { source: footprint.source, cause, problem: SHED_PROBLEMS[cause] };
    if (!(footprint instanceof RequestFootprint)) return this.requestOptions.warn(fields, 'a connection was closed');
    streamsEnded.with({ cause }).value++;
    this.requestOptions.warn({ ...fields, user: footprint.username }, 'an open request was ended');
    this.open.get(footprint)?.noteEnded(SHED_PROBLEMS[cause]);
  }

  private admitConnection(socket: Socket): void {
    const { limits } = this.options.settings();
    const peer = { address: socket.remoteAddress ?? '', port: socket.remotePort ?? 0 };
    const source = sourceOf(peer.address);
    if (this.connections.total >= limits.connections || !this.connections.take(source, limits.connectionsPerSource)) {
      return this.refuseConnection(socket, source, 'too many connections (proxy.limits)');
    }
    const key = connectionKey(peer);
    const footprint = new ConnectionFootprint(source, socket);
    this.footprints.set(key, footprint);
    socket.on('close', () => {
      this.connections.release(source);
      this.memory.release(footprint);
      if (this.footprints.get(key) === footprint) this.footprints.delete(key);
    });
    if (!this.memory.admit(footprint)) this.refuseConnection(socket, source, SHED_PROBLEMS.memory);
  }

  private refuseConnection(socket: Socket, source: string, problem: string): void {
    refusedConnections.with({}).value++;
    this.requestOptions.warn({ source }, problem);
    socket.destroy();
  }

  private serve(exchange: Exchange): void {
    const source = sourceOf(exchange.peer.address);
    const headerBytes = exchange.rawHeaders.reduce(
      (sum, text) => sum + text.length + HEADER_OVERHEAD_BYTES,
      exchange.target.length,
    );
    const weight = Math.ceil(headerBytes / HEADER_BYTES_PER_REQUEST);
    // V8 does not count the memory of HTTP/2's header strings, so it never collects for them: without this buffer of the
    // same size, 1,200 answered requests with large headers leave over 200 MiB behind.
    if (weight > 1) Buffer.allocUnsafeSlow(headerBytes);
    const footprint = new RequestFootprint(source, exchange, headerBytes, this.memory.countRelayed);
    const request = new ProxiedRequest(exchange, footprint, this.requestOptions);
    const connection = this.footprints.get(connectionKey(exchange.peer));
    connection?.markParsed();
    if (!takeShare(this.streams, source, this.options.settings().limits.requestsPerSource, weight)) {
      const problem = 'too many requests from this address are open (proxy.limits.requestsPerSource)';
      return this.turnAway(request, source, weight, problem);
    }
    if (!this.memory.admit(footprint)) {
      this.streams.release(source, weight);
      return this.turnAway(request, source, weight, SHED_PROBLEMS.memory);
    }
    this.open.set(footprint, request);
    connection?.addRequest(footprint, exchange);
    request.closed.onCancel(() => {
      this.open.delete(footprint);
      this.streams.release(source, weight);
      this.memory.release(footprint);
      connection?.removeRequest(footprint);
    });
    void request.run();
  }

  private turnAway(request: ProxiedRequest, source: string, weight: number, problem: string): void {
    // A refusal takes memory too, until the client has read it.
    if (!takeShare(this.refusals, source, UNREAD_REFUSALS_PER_SOURCE, weight)) return request.exchange.abort();
    request.closed.onCancel(() => this.refusals.release(source, weight));
    request.refuse(new Refusal(429, problem));
  }
}

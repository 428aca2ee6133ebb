import { createServer as createHttp1Server, type RequestListener, type Server } from 'node:http';
import {
  createServer as createHttp2Server,
  type Http2Server,
  type IncomingHttpHeaders,
  type ServerHttp2Session,
  type ServerHttp2Stream,
  type ServerOptions as Http2Options,
} from 'node:http2';
import type { Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import { type Address, formatAddress } from '../../net/address.js';
import { type InheritedSocket, listen } from '../../net/listen.js';
import type { TlsPem } from '../../net/tls-files.js';
import { TlsListener, type TlsListenerOptions } from '../../net/tls-listener.js';
import { waitUntil } from '../../support/retry.js';
import { type Exchange, Http1Exchange, Http2Exchange, type Peer, UpgradeExchange } from './exchange.js';

/** At 1,000 resets nghttp2 drops a connection with all that is on it, so the client is sent to a new one before that. */
const MAX_RESETS = 500;
const WINDOWS_PER_CONNECTION = 16;
const ARRIVAL_WAIT_MS = 500;
const PLAIN_TIMEOUT_MS = 10_000;

export interface HttpServerOptions extends Pick<TlsListenerOptions, 'onHandshakeError'> {
  serve(exchange: Exchange): void;
  warn(fields: object, message: string): void;
  /** For a handshake, and for the headers of an HTTP/1.1 request. */
  headerTimeoutMs: number;
  /** At shutdown, how long connections stay once nothing is in flight, for the last replies to be read. */
  lingerMs: number;
  http1: Partial<Pick<Server, 'keepAliveTimeout' | 'requestTimeout' | 'timeout' | 'maxHeadersCount'>> & {
    maxHeaderSize?: number;
  };
  http2: Http2Options & { settings: { initialWindowSize: number } };
  /** Arranges for an idle or dead HTTP/2 connection to end. */
  tendSession(session: ServerHttp2Session, peer: Peer): void;
  onConnection?(socket: TLSSocket): void;
  /** Without it, a request for an upgrade is served as any other. */
  acceptsUpgrades?: boolean;
}

function peerOf(socket: Socket & Partial<Pick<TLSSocket, 'getPeerCertificate'>>): Peer {
  return {
    address: socket.remoteAddress ?? '',
    port: socket.remotePort ?? 0,
    certificate: socket.getPeerCertificate?.()?.raw,
  };
}

/** HTTP/2 and HTTP/1.1 over TLS, with files that can change. It owns a front's port and connections until `close`. */
export class HttpServer {
  readonly listener: TlsListener;
  private readonly http1: Server;
  private readonly http2: Http2Server;
  private readonly sessions = new Set<ServerHttp2Session>();
  private readonly peers = new WeakMap<Socket, Peer>();
  private readonly retired = new WeakSet<Socket>();
  private clientCA: string | undefined;
  private isClosing = false;

  constructor(private readonly options: HttpServerOptions) {
    const { headerTimeoutMs } = options;
    const timeouts = { headersTimeout: headerTimeoutMs, connectionsCheckingInterval: headerTimeoutMs / 2 };
    this.http1 = Object.assign(createHttp1Server(), timeouts, options.http1);
    this.http2 = createHttp2Server(options.http2).on('session', (session) => this.serveSession(session));
    this.listener = new TlsListener({
      protocols: ['h2', 'http/1.1'],
      handshakeTimeoutMs: headerTimeoutMs,
      onHandshakeError: options.onHandshakeError,
      onConnection: (socket) => {
        options.onConnection?.(socket);
        (socket.alpnProtocol === 'h2' ? this.http2 : this.http1).emit('connection', socket);
      },
    });
    this.http1.on('request', (request, response) => {
      const { socket } = request;
      const mayKeepAlive = (): boolean => !this.isClosing && !this.retired.has(socket);
      const peer = this.peers.get(socket) ?? peerOf(socket);
      this.peers.set(socket, peer);
      options.serve(new Http1Exchange(request, peer, response, mayKeepAlive));
    });
    if (options.acceptsUpgrades) {
      this.http1.on('upgrade', (request, socket, head) =>
        options.serve(new UpgradeExchange(request, peerOf(request.socket), socket, head)),
      );
    }
  }

  /** New connections get these. After any change of CA, callers that are still trusted are asked to reconnect. */
  setTls(pem: TlsPem): void {
    this.listener.setTls(pem);
    if (pem.ca !== this.clientCA) this.retireConnections();
    this.clientCA = pem.ca;
  }

  /** Returns the address. Connections wait until the first `setTls`. */
  async listen(address: Address | InheritedSocket): Promise<string> {
    const bound = await listen(this.listener.server, address);
    this.listener.server.on('error', ({ message }) =>
      this.options.warn({ problem: message }, 'cannot accept a connection'),
    );
    // Node enforces HTTP/1.1's timeouts only from this event on.
    this.http1.emit('listening');
    return formatAddress(bound);
  }

  /**
   * Stops listening, waits for up to `graceMs` while `isBusy` says so, and then calls `endTheRest`. The connections that
   * are left close once `drained` has resolved.
   */
  async close(graceMs: number, isBusy: () => boolean, endTheRest?: () => void, drained?: Promise<void>): Promise<void> {
    const { listener } = this;
    this.isClosing = true;
    listener.server.close();
    this.retireConnections();
    await waitUntil(() => !listener.hasArrivals, ARRIVAL_WAIT_MS);
    this.http1.close();
    // Node does not count a connection as idle before its first request.
    for (const socket of listener.sockets) if (socket.alpnProtocol !== 'h2' && socket.bytesRead === 0) socket.destroy();

    const graceEnd = performance.now() + graceMs;
    do {
      await waitUntil(() => !isBusy(), graceEnd - performance.now());
      endTheRest?.();
      this.http1.closeIdleConnections();
      // A peer that does not read never answers GOAWAY, so its connection would never close by itself.
      await waitUntil(() => listener.sockets.length === 0, this.options.lingerMs);
      // A request that crossed the GOAWAY may have started meanwhile.
    } while (isBusy() && performance.now() < graceEnd);
    await drained;
    for (const socket of listener.sockets) socket.destroy();
  }

  private serveSession(session: ServerHttp2Session): void {
    const peer = peerOf(session.socket);
    let resets = 0;
    const countReset = (): void => {
      if (++resets === MAX_RESETS) session.close();
    };
    this.sessions.add(session);
    session.on('close', () => this.sessions.delete(session));
    session.setLocalWindowSize(WINDOWS_PER_CONNECTION * this.options.http2.settings.initialWindowSize);
    this.options.tendSession(session, peer);
    session.on('stream', (stream: ServerHttp2Stream, headers: IncomingHttpHeaders, _flags: number, raw: string[]) =>
      this.options.serve(new Http2Exchange(stream.on('aborted', countReset), headers, raw, peer)),
    );
    // A connection that was accepted just before shutdown is sent on to the next bridge.
    if (this.isClosing) session.close();
  }

  private retireConnections(): void {
    for (const socket of this.listener.sockets) this.retired.add(socket);
    for (const session of this.sessions) session.close();
  }
}

/** HTTP/1.1 with no TLS, for the probes and for the admin socket. */
export function createPlainServer(maxConnections: number, answer: RequestListener): Server {
  const timeouts = {
    headersTimeout: PLAIN_TIMEOUT_MS,
    requestTimeout: PLAIN_TIMEOUT_MS,
    connectionsCheckingInterval: PLAIN_TIMEOUT_MS,
  };
  return Object.assign(createHttp1Server(timeouts, answer), { maxConnections });
}

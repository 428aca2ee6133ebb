import { once } from 'node:events';
import { Agent, type ClientRequest, type ClientRequestArgs, type OutgoingHttpHeaders, request } from 'node:http';
import { connect, type Socket } from 'node:net';
import { connect as connectTls, type TLSSocket } from 'node:tls';
import { Cancellation } from '../support/cancellation.js';
import { codeOf, messageOf } from '../support/errors.js';
import { formatAddress, hostOf, portOf, type TcpAddress } from './address.js';
import { connectToProxy, openTunnel, proxyFor } from './outgoing-proxy.js';
import { type ClientTls, tlsConnectOptions } from './tls-options.js';

/** Shorter than the apiserver's 90 s and the 60 s of most load balancers, so that we close first. */
export const IDLE_MS = 30_000;
const CONNECT_MS = 30_000;
const WITHDRAWN = 'the connection was withdrawn';

export interface PoolOptions {
  tls?: ClientTls | undefined;
  /** Replaces the proxy that the environment names. */
  proxy?: URL | undefined;
  /** Connections to one host. There is no limit by default. */
  maxConnections?: number | undefined;
  /** For all the headers of one reply. Node's 16 KiB by default. */
  maxHeaderBytes?: number | undefined;
}

export interface RequestHead {
  method: string;
  /** The path and query, sent as they are. */
  target: string;
  headers: OutgoingHttpHeaders;
}

export interface ConnectOptions {
  /** The protocols to offer in the handshake. */
  protocols?: string[];
  /** Gives up a connection that is not made yet. */
  abandoned: Cancellation | undefined;
}

type OnSocket = (error: Error | null, socket?: TLSSocket) => void;

/**
 * Connections with one set of TLS files. Every outgoing HTTP request goes on one of these: by `request`, which keeps
 * HTTP/1.1 connections alive, or by a client that takes its sockets from `connect`.
 */
export class ConnectionPool {
  /** Cancelled when no idle connection may be kept any longer. */
  readonly closed = new Cancellation();
  /** For a library that takes a Node agent. */
  readonly agents: { http: Agent; https: Agent };
  /** An agent forgets a socket that was upgraded, and this does not. */
  private readonly sockets = new Set<Socket>();
  private readonly tls: ClientTls;
  private isAborted = false;

  constructor(private readonly options: PoolOptions = {}) {
    this.tls = options.tls ?? {};
    const createAgent = (protocol: string, open: (to: TcpAddress, done: OnSocket) => Socket | undefined): Agent =>
      Object.assign(new Agent({ keepAlive: true, timeout: IDLE_MS, maxSockets: options.maxConnections }), {
        protocol,
        defaultPort: protocol === 'https:' ? 443 : 80,
        createConnection({ host, port }: ClientRequestArgs, done: OnSocket) {
          try {
            return open({ host: host ?? '', port: Number(port) }, done);
          } catch (error) {
            // The agent also calls this from its event handlers, where a throw would end the process.
            return done(new Error(messageOf(error), { cause: error }));
          }
        },
      });
    this.agents = {
      http: createAgent('http:', (to) => this.openPlain(to)),
      https: createAgent('https:', (to, done) => this.openSecure(to, done)),
    };
  }

  get isEmpty(): boolean {
    return this.sockets.size === 0;
  }

  /** An unsent request to the host of `server`. */
  request(server: URL, { method, target, headers }: RequestHead): ClientRequest {
    const { protocol } = server;
    const agent = protocol === 'https:' ? this.agents.https : this.agents.http;
    const destination = { protocol, host: hostOf(server), port: portOf(server) };
    const outgoing = request({
      ...destination,
      agent,
      method,
      path: target,
      maxHeaderSize: this.options.maxHeaderBytes,
    });
    try {
      // Passed to the constructor, an Expect header would send all of them at once.
      for (const [name, value] of Object.entries(headers)) if (value !== undefined) outgoing.setHeader(name, value);
    } catch (error) {
      outgoing.on('error', () => undefined).destroy();
      throw error;
    }
    return outgoing;
  }

  /** A new TLS connection to the host of `server`, after its handshake. The caller closes it, unless `abort` does. */
  connect(server: URL, { protocols, abandoned }: ConnectOptions): Promise<TLSSocket> {
    return new Promise((resolve, reject) => {
      const awaitHandshake: OnSocket = (error, socket) => {
        if (!socket) return reject(error ?? new Error('no connection was made'));
        let isMade = false;
        const onClose = (): void => reject(socket.errored ?? new Error('the connection closed in its handshake'));
        socket.once('close', onClose).once('secureConnect', () => {
          isMade = true;
          resolve(socket.off('close', onClose));
        });
        abandoned?.onCancel(() => isMade || socket.destroy());
      };
      const direct = this.openSecure({ host: hostOf(server), port: portOf(server) }, awaitHandshake, protocols);
      if (direct) awaitHandshake(null, direct);
    });
  }

  /** Lets open requests finish, and keeps no connection after them. */
  close(): void {
    this.closed.cancel();
    for (const agent of Object.values(this.agents)) {
      agent.maxFreeSockets = 0;
      for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
    }
  }

  /** Fails open and waiting requests, and ends upgraded connections. */
  abort(): void {
    this.close();
    this.isAborted = true;
    // Without an error, a reply that has no length would seem to have ended.
    for (const socket of this.sockets) socket.destroy(new Error(WITHDRAWN));
  }

  private track<Tracked extends Socket>(socket: Tracked, readyEvent: string): Tracked {
    const timer = setTimeout(() => socket.destroy(new Error(`no connection within ${CONNECT_MS} ms`)), CONNECT_MS);
    timer.unref();
    this.sockets.add(socket);
    // Whoever uses the socket reports its errors, but while it changes hands nobody listens.
    socket.on('error', () => undefined);
    socket.once(readyEvent, () => clearTimeout(timer));
    socket.once('close', () => {
      clearTimeout(timer);
      this.sockets.delete(socket);
    });
    return socket.setNoDelay(true).setKeepAlive(true, IDLE_MS);
  }

  private refuseIfAborted(): void {
    if (this.isAborted) throw new Error(WITHDRAWN);
  }

  private openPlain(to: TcpAddress): Socket {
    this.refuseIfAborted();
    return this.track(connect(to), 'connect');
  }

  /** Through a proxy, the socket goes to `done` and is not returned. */
  private openSecure(to: TcpAddress, done: OnSocket, ALPNProtocols?: string[]): TLSSocket | undefined {
    this.refuseIfAborted();
    const handshake = (socket?: Socket): TLSSocket =>
      this.track(
        connectTls({ ...to, socket, ALPNProtocols, ...tlsConnectOptions(to.host, this.tls) }),
        'secureConnect',
      );
    const proxy = this.options.proxy ?? proxyFor(new URL(`https://${formatAddress(to)}`));
    if (!proxy) return handshake();
    this.tunnel(proxy, to, !this.tls.ca)
      .then(handshake)
      .then(
        (socket) => done(null, socket),
        (error: unknown) => done(new Error(`the proxy ${proxy.host}: ${messageOf(error)}`, { cause: error })),
      );
    return undefined;
  }

  private async tunnel(proxy: URL, to: TcpAddress, useSystemRoots: boolean): Promise<Socket> {
    const socket = this.track(connectToProxy(proxy, this.tls, useSystemRoots), 'tunnel');
    try {
      const closed = once(socket, 'close').then(() => Promise.reject(new Error('it closed the connection')));
      await Promise.race([openTunnel(socket, proxy, to), closed]);
      socket.emit('tunnel');
      return socket;
    } catch (error) {
      socket.destroy();
      if (useSystemRoots || !/CERT|SIGNATURE/.test(String(codeOf(error)))) throw error;
      return this.tunnel(proxy, to, true);
    }
  }
}

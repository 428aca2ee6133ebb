import type { ConnectionPool } from '../connection-pool.js';
import type { KubeconfigClient, KubeconfigRequest, Route } from '../kubeconfig-client.js';
import { Http1Pool } from './http1-pool.js';
import { isPlain } from './http2-call.js';
import { Http2Pool } from './http2-pool.js';
import { cancelledError, type Reply, type Sending, type Switched } from './messages.js';

/** The second is for a stream that crossed a GOAWAY, or found its new connection full. */
const HTTP2_TRIES = 2;

export interface RelayedRequest extends KubeconfigRequest, Sending {
  /** Whether the reply goes on until the caller leaves. */
  hasNoEnd: boolean;
}

interface Pools {
  http1: Http1Pool;
  http2: Http2Pool;
}

/** Only such a request is safe to send again. */
function isPlainRead({ method, body, upgrade }: RelayedRequest): boolean {
  return method === 'GET' && body === undefined && upgrade === undefined;
}

/**
 * Sends other people's requests to the https server of a kubeconfig, and streams the replies. Reads with no end share
 * HTTP/2 connections, which takes the least memory. All else goes over HTTP/1.1 by undici, which takes the least CPU.
 */
export class RelayClient {
  /** They get their sockets from the kubeconfig's pool, and so close or are withdrawn with it. */
  private readonly pools = new WeakMap<ConnectionPool, Pools>();

  constructor(private readonly upstream: KubeconfigClient) {}

  /** Resolves once the reply has begun. Any status is a reply. */
  async send(request: RelayedRequest): Promise<Reply | Switched> {
    const mayShare = request.hasNoEnd && isPlainRead(request);
    for (let tries = 0; mayShare && tries < HTTP2_TRIES; tries++) {
      const reply = await this.upstream.withRoute(request, (route) => this.sendShared(route, request));
      if (reply) return reply;
    }
    return this.upstream.withRoute(request, (route) => this.sendAlone(route, request, true));
  }

  private async sendShared(route: Route, request: RelayedRequest): Promise<Reply | undefined> {
    const { http2 } = this.poolsFor(route, request);
    const reply = http2.isOffered && isPlain(route.head) ? await http2.send(route.head, request) : undefined;
    if (reply) route.noteStatus(reply.status);
    return reply;
  }

  private async sendAlone(route: Route, request: RelayedRequest, mayReuse: boolean): Promise<Reply | Switched> {
    const { http1 } = this.poolsFor(route, request);
    const isReused = mayReuse && http1.hasIdleConnection;
    try {
      const reply = await http1.send(route.head, request, mayReuse);
      route.noteStatus(reply.status);
      return reply;
    } catch (error) {
      // The server may close an idle connection just as it is reused.
      if (!isReused || !isPlainRead(request)) throw error;
      return this.upstream.withRoute(request, (next) => this.sendAlone(next, request, false));
    }
  }

  /** Throws if the caller has left, so that nothing more is sent for it. */
  private poolsFor({ pool, server }: Route, { closed }: RelayedRequest): Pools {
    if (closed.cancelled) throw cancelledError();
    let pools = this.pools.get(pool);
    if (!pools) {
      pools = { http1: new Http1Pool(pool, server), http2: new Http2Pool(pool, server) };
      this.pools.set(pool, pools);
    }
    return pools;
  }
}

import { authorizationIn } from './basic-auth.js';
import { ConnectionPool } from './connection-pool.js';
import { exchange, failureAt, type ExchangeOptions, type HttpReply } from './exchange.js';
import type { ClientTls } from './tls-options.js';

export type { HttpReply };

export interface HttpClientOptions {
  tls?: ClientTls;
  /** Connections to one host. */
  maxConnections?: number;
}

export interface HttpRequest extends ExchangeOptions {
  url: string;
  /** GET by default. A GET is `repeatable` unless it says otherwise. */
  method?: string;
  headers?: Record<string, string>;
}

/** Outgoing HTTP: kept alive, bounded in size and time, following no redirect, and honouring HTTPS_PROXY and NO_PROXY. */
export class HttpClient {
  private readonly pool: ConnectionPool;

  constructor({ tls, maxConnections = 64 }: HttpClientOptions = {}) {
    this.pool = new ConnectionPool({ tls, maxConnections });
  }

  /** Any status is a reply. An error names only the origin. */
  async send({ url, method = 'GET', headers, ...options }: HttpRequest): Promise<HttpReply> {
    const server = new URL(url);
    const head = {
      method,
      target: server.pathname + server.search,
      headers: { 'accept-encoding': 'gzip', authorization: authorizationIn(server), ...headers },
    };
    return exchange(() => this.pool.request(server, head), { repeatable: method === 'GET', ...options }).catch(
      failureAt(server),
    );
  }

  /** Fails open requests. */
  abort(): void {
    this.pool.abort();
  }

  /** Lets open requests finish. */
  close(): void {
    this.pool.close();
  }
}

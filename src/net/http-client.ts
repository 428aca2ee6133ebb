import { EnvHttpProxyAgent, request, type Dispatcher } from 'undici';
import { messageOf } from '../support/errors.js';
import { readBody } from './read-body.js';
import type { TlsPaths } from './tls-files.js';

export interface HttpClientOptions {
  /** PEM text. `ca` replaces the system's roots. */
  tls?: TlsPaths & { servername?: string | undefined };
  /** Connections to one host. */
  maxConnections?: number;
}

export interface HttpRequest {
  url: string;
  method?: 'GET' | 'POST';
  headers?: Record<string, string>;
  body?: string;
  /** For the whole exchange, the wait for a connection included. */
  timeoutMs: number;
  maxBytes: number;
  signal?: AbortSignal;
}

export interface HttpReply {
  status: number;
  headers: Dispatcher.ResponseData['headers'];
  text: string;
}

/** Outgoing HTTP: kept alive, bounded in size and time, following no redirect, and honouring HTTPS_PROXY and NO_PROXY. */
export class HttpClient {
  private readonly agent: Dispatcher;

  constructor({ tls, maxConnections = 64 }: HttpClientOptions = {}) {
    // Plain HTTP is for loopback, and must not reach a proxy in the clear.
    this.agent = new EnvHttpProxyAgent({
      httpProxy: '',
      connections: maxConnections,
      connect: { ...tls },
      requestTls: { ...tls },
    });
  }

  /** Any status is a reply. An error names only the origin, since a path or query may hold a secret. */
  async send({ url, timeoutMs, maxBytes, signal, ...options }: HttpRequest): Promise<HttpReply> {
    const { origin } = new URL(url);
    const controller = new AbortController();
    const cancel = (): void => controller.abort(new Error('the request was cancelled'));
    const timer = setTimeout(() => controller.abort(new Error(`no answer within ${timeoutMs} ms`)), timeoutMs);
    // undici heeds the signal only once it has a connection.
    const aborted = new Promise<never>((_, reject) => {
      controller.signal.onabort = (): void => reject(new Error(messageOf(controller.signal.reason)));
    });
    if (signal?.aborted) cancel();
    signal?.addEventListener('abort', cancel);
    const exchange = async (): Promise<HttpReply> => {
      const reply = await request(url, { ...options, dispatcher: this.agent, signal: controller.signal });
      return { status: reply.statusCode, headers: reply.headers, text: await readBody(reply.body, maxBytes) };
    };
    try {
      return await Promise.race([aborted, exchange()]);
    } catch (error) {
      throw new Error(`${origin}: ${messageOf(error)}`, { cause: error });
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener('abort', cancel);
    }
  }

  /** Fails open requests. */
  abort(): void {
    this.agent.destroy().catch(() => undefined);
  }

  /** Lets open requests finish. */
  close(): void {
    this.agent.close().catch(() => undefined);
  }
}

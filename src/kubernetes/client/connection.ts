import { setMaxListeners } from 'node:events';
import type { IncomingMessage } from 'node:http';
import * as z from 'zod';
import { responseTo, retryAfterMs } from '../../net/exchange.js';
import { KubeconfigClient } from '../../net/kubeconfig-client.js';
import type { ContextChoice } from '../../net/kubeconfig-file.js';
import { readBody } from '../../net/read-body.js';
import type { Log } from '../../support/log.js';
import { packageVersion } from '../../support/package-files.js';
import { pause } from '../../support/retry.js';
import { StatusBoard } from '../../support/status-board.js';
import { ApiError } from './api-error.js';

export interface ApiRequest {
  /** A PATCH is a JSON merge patch. */
  method?: 'GET' | 'POST' | 'PATCH' | 'DELETE';
  path: string;
  query?: Record<string, string | undefined>;
  body?: object;
  /** For the whole exchange, the reply's body included. */
  timeoutMs?: number;
}

export interface ConnectionOptions {
  kubeconfig: string | undefined;
  choice?: ContextChoice | undefined;
  controller: string;
  log: Log;
  /** Shows the kubeconfig's problems and warnings in `status`. Without it they are only logged. */
  board: StatusBoard | undefined;
  signal: AbortSignal;
}

const DEFAULT_TIMEOUT_MS = 15_000;
/** Above any one object that etcd can hold, even with every character escaped. */
const MAX_REPLY_BYTES = 64 * 1024 * 1024;
const MAX_RETRY_AFTER_MS = 60_000;

const statusBody = z.object({ message: z.string().min(1) });

export async function readJson(reply: IncomingMessage, maxBytes: number = MAX_REPLY_BYTES): Promise<unknown> {
  return JSON.parse(await readBody(reply, maxBytes));
}

/** One controller's JSON requests to the apiserver. */
export class Connection {
  private server: Promise<KubeconfigClient> | undefined;
  private readonly userAgent: string;
  /** The end of the wait that the apiserver's latest Retry-After asked for. */
  private quietUntil = 0;

  constructor(private readonly options: ConnectionOptions) {
    this.userAgent = `kube-auth-bridge/${packageVersion()} ${options.controller}`;
    setMaxListeners(0, options.signal);
  }

  /** Sends `token` alone, or else the base credentials. It throws an ApiError for any status but success. */
  async open(request: ApiRequest, token?: string): Promise<IncomingMessage> {
    const { method = 'GET', path, query = {}, body, timeoutMs = DEFAULT_TIMEOUT_MS } = request;
    const { signal } = this.options;
    const server = await this.connect();
    // Every caller repeats a failed request with its own back-off, so waiting here makes them all obey Retry-After.
    if (this.quietUntil > performance.now()) await pause(this.quietUntil - performance.now(), signal);
    signal.throwIfAborted();

    const search = new URLSearchParams();
    for (const [name, value] of Object.entries(query)) if (value) search.set(name, value);
    const target = search.size > 0 ? `${path}?${search.toString()}` : path;
    const headers: Record<string, string> = { accept: 'application/json', 'user-agent': this.userAgent };
    if (body) headers['content-type'] = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
    const outgoing = await server.request({ method, target, headers, token });

    let reply: IncomingMessage | undefined = undefined;
    const giveUp = (): void =>
      void (reply ?? outgoing).destroy(new Error(`${server.url.origin} did not finish its answer in ${timeoutMs} ms`));
    const timer = setTimeout(giveUp, timeoutMs).unref();
    outgoing.on('close', () => clearTimeout(timer));
    reply = await responseTo(outgoing, body && JSON.stringify(body));

    const status = reply.statusCode ?? 0;
    if (status >= 200 && status < 300) return reply;
    const waitMs = retryAfterMs(reply.headers);
    if (waitMs) this.quietUntil = performance.now() + Math.min(waitMs, MAX_RETRY_AFTER_MS);
    const details = statusBody.safeParse(await readJson(reply).catch(() => undefined));
    throw new ApiError(status, details.data?.message ?? `${method} ${path} failed`);
  }

  async send(request: ApiRequest, token?: string): Promise<unknown> {
    return readJson(await this.open(request, token));
  }

  /** The kubeconfig may be written after the bridge starts, so each request tries to load it until one succeeds. */
  private connect(): Promise<KubeconfigClient> {
    const { kubeconfig, choice, log, signal, board = new StatusBoard(log) } = this.options;
    return (this.server ??= KubeconfigClient.connect({ kubeconfig, choice, board, signal }).then(
      (server) => {
        signal.addEventListener('abort', () => server.abort());
        return server;
      },
      (error: unknown) => {
        this.server = undefined;
        throw error;
      },
    ));
  }
}

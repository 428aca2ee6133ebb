import { setMaxListeners } from 'node:events';
import type { ClientRequest, IncomingMessage } from 'node:http';
import { Agent, request as httpsRequest, type RequestOptions } from 'node:https';
import { z } from 'zod';
import { packageVersion } from '../support/package-files.js';
import { readBody } from '../net/read-body.js';
import { ApiError } from './api-error.js';
import { createAccessReader, type Access } from './kubeconfig.js';
import { withdrawsTrust } from '../net/trust.js';
import { pause } from '../support/retry.js';

export interface ApiRequest {
  /** A PATCH is a JSON merge patch. */
  method?: 'GET' | 'POST' | 'PATCH';
  path: string;
  query?: Record<string, string | undefined>;
  body?: object;
  /** For the whole exchange, the reply's body included. */
  timeoutMs?: number;
}

const DEFAULT_TIMEOUT_MS = 15_000;
const TRUST_CHECK_MS = 500;
const IDLE_CONNECTION_MS = 30_000;
const MAX_REPLY_BYTES = 256 * 1024 * 1024;

const statusBody = z.object({ message: z.string().min(1) });

export async function readJson(reply: IncomingMessage): Promise<unknown> {
  return JSON.parse(await readBody(reply, MAX_REPLY_BYTES));
}

/**
 * Requests to the apiserver. The Kubernetes library supplies the address and credentials; its own request code keeps no
 * connection alive, sets no deadline on a watch, and drops events that it cannot parse.
 */
export class Connection {
  /** It keeps a pool for each client certificate, so a request without one never gets a socket that has one. */
  private readonly agent = new Agent({ keepAlive: true, timeout: IDLE_CONNECTION_MS });
  private readonly readAccess: () => Promise<Access>;
  private readonly userAgent: string;
  /** Each open request, with the CA that it was made under. */
  private readonly openRequests = new Map<ClientRequest, string | undefined>();

  constructor(
    kubeconfig: string | undefined,
    controller: string,
    private readonly signal: AbortSignal,
  ) {
    this.readAccess = createAccessReader(kubeconfig);
    this.userAgent = `kube-auth-bridge/${packageVersion()} ${controller}`;
    setMaxListeners(0, signal);
    signal.addEventListener('abort', () => this.agent.destroy());
    void this.followTrust();
  }

  /** Sends `token` alone, or else the base credentials. It throws an ApiError for any status but success. */
  async open(request: ApiRequest, token?: string): Promise<IncomingMessage> {
    const { method = 'GET', path, query = {}, body, timeoutMs = DEFAULT_TIMEOUT_MS } = request;
    const access = await this.readAccess();
    const url = new URL(access.server + path);
    for (const [name, value] of Object.entries(query)) if (value) url.searchParams.set(name, value);
    const headers: Record<string, string> = { accept: 'application/json', 'user-agent': this.userAgent };
    if (body) headers['content-type'] = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
    if (token !== undefined) headers.Authorization = `Bearer ${token}`;
    const options: RequestOptions = { method, headers, signal: this.signal };
    await (token === undefined ? access.base : access.anonymous).applyToHTTPSOptions(options);
    // A token file usually ends in a line break.
    if (headers.Authorization) headers.Authorization = headers.Authorization.trim();
    if (!access.proxied) options.agent = this.agent;

    const reply = await new Promise<IncomingMessage>((resolve, reject) => {
      let incoming: IncomingMessage | undefined;
      const outgoing = httpsRequest(url, options, (message) => resolve((incoming = message)));
      const giveUp = (): void =>
        void (incoming ?? outgoing).destroy(new Error(`${url.origin} did not finish its answer in ${timeoutMs} ms`));
      const timer = setTimeout(giveUp, timeoutMs).unref();
      this.openRequests.set(outgoing, options.ca?.toString());
      outgoing.on('error', reject).on('close', () => {
        clearTimeout(timer);
        this.openRequests.delete(outgoing);
      });
      outgoing.end(body && JSON.stringify(body));
    });
    const status = reply.statusCode ?? 0;
    if (status >= 200 && status < 300) return reply;
    const details = statusBody.safeParse(await readJson(reply).catch(() => undefined));
    throw new ApiError(status, details.data?.message ?? `${method} ${path} failed`);
  }

  async send(request: ApiRequest, token?: string): Promise<unknown> {
    return readJson(await this.open(request, token));
  }

  /** A new request reads the CA anew, but a watch stays open for minutes. */
  private async followTrust(): Promise<void> {
    const endDistrusted = async (): Promise<void> => {
      const options: RequestOptions = {};
      await (await this.readAccess()).anonymous.applyToHTTPSOptions(options);
      for (const [request, ca] of this.openRequests) {
        if (withdrawsTrust(ca, options.ca?.toString())) request.destroy(new Error("the apiserver's CA has changed"));
      }
    };
    while (!this.signal.aborted) {
      await pause(TRUST_CHECK_MS, this.signal);
      // A file that cannot be read withdraws nothing, and the next request reports it.
      if (this.openRequests.size > 0) await endDistrusted().catch(() => undefined);
    }
  }
}

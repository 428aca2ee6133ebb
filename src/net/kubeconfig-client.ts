import type { ClientRequest, OutgoingHttpHeaders } from 'node:http';
import { watchFiles } from '../files/watch.js';
import type { StatusBoard } from '../support/status-board.js';
import { ConnectionPool, type RequestHead } from './connection-pool.js';
import { exchange, type ExchangeOptions, failureAt, type HttpReply } from './exchange.js';
import { ExecCredentials } from './exec-credential.js';
import type { ContextChoice } from './kubeconfig-file.js';
import { type Kubeconfig, readKubeconfig } from './kubeconfig.js';
import type { TlsPem } from './tls-files.js';
import { withdrawsTrust } from './trust.js';

export interface KubeconfigClientOptions {
  /** Undefined: the pod's service account. */
  kubeconfig: string | undefined;
  choice?: ContextChoice | undefined;
  board: StatusBoard;
  /** Ends the reloading. Open requests may finish. */
  signal: AbortSignal;
  /** Throws to refuse a kubeconfig, at first or at a reload. */
  check?(config: Kubeconfig): void;
  /** For each pool. There is no limit by default. */
  maxConnections?: number;
}

export interface KubeconfigRequest extends RequestHead {
  /** Sent in place of the kubeconfig's credentials, on a connection with no client certificate. */
  token?: string | undefined;
}

/** How one request is to be sent under the kubeconfig in force. */
export interface Route {
  pool: ConnectionPool;
  server: URL;
  /** With the credentials and the whole path. */
  head: RequestHead;
  /** Takes the reply's status, so that a credential which the server refused is not used again. */
  noteStatus(status: number | undefined): void;
}

/** What one version of the kubeconfig gives. */
interface Loaded {
  config: Kubeconfig;
  pathPrefix: string;
  exec: ExecCredentials | undefined;
  /** With the client certificate, if there is one. */
  own: { pool: ConnectionPool; cert: string | undefined };
  anonymous: ConnectionPool;
}

/** Whether a server that `before` accepted may be one that `after` refuses. */
function trustsLess(before: Kubeconfig, after: Kubeconfig): boolean {
  return !after.tls.insecure && (before.tls.insecure === true || withdrawsTrust(before.tls.ca, after.tls.ca));
}

/**
 * The server that a kubeconfig names: the apiserver, or a webhook that is written for it. The kubeconfig and its files
 * reload. Connections made before a change finish their requests, unless their CA was withdrawn.
 */
export class KubeconfigClient {
  private loaded: Loaded | undefined;
  /** Pools that take no new requests, each with the kubeconfig that it was made under. */
  private readonly retired = new Map<ConnectionPool, Kubeconfig>();

  private constructor(private readonly options: KubeconfigClientOptions) {}

  /** Throws a UserError if the kubeconfig cannot be loaded. It reaches no network. */
  static async connect(options: KubeconfigClientOptions): Promise<KubeconfigClient> {
    const { kubeconfig: file, choice, signal } = options;
    const server = new KubeconfigClient(options);
    const first = await readKubeconfig(file, undefined, choice);
    await watchFiles(
      { board: options.board.child(signal), signal },
      {
        kind: 'kubeconfig',
        paths: () =>
          Promise.resolve([...(file === undefined ? [] : [file]), ...(server.loaded?.config ?? first).files]),
        async read(warn) {
          const config = await readKubeconfig(file, warn, choice);
          options.check?.(config);
          return config;
        },
        apply: (config) => server.apply(config),
      },
    );
    signal.addEventListener('abort', () => server.retireAll());
    return server;
  }

  /** Whether the kubeconfig's user has `as` set. It can change at a reload. */
  get impersonates(): boolean {
    return 'impersonate-user' in this.access.config.impersonation;
  }

  /** The server's URL, without any name and password. */
  get url(): URL {
    return this.access.config.server;
  }

  /** An unsent request, as `withRoute` lays it out. */
  request(request: KubeconfigRequest): Promise<ClientRequest> {
    return this.withRoute(request, (route) =>
      route.pool.request(route.server, route.head).once('response', ({ statusCode }) => route.noteStatus(statusCode)),
    );
  }

  /**
   * Calls `send`, which must use the route at once, since a reload may retire its pool. `target` goes after the path of
   * the server's URL; an empty one asks for that URL itself. An Authorization in `headers` is never sent.
   */
  async withRoute<Result>(
    request: KubeconfigRequest,
    send: (route: Route) => Result | Promise<Result>,
  ): Promise<Result> {
    const { method, target, headers, token } = request;
    const { exec } = this.access;
    const credential = token === undefined && exec ? await exec.get() : undefined;
    const { access } = this;
    // The credential may be for another server, if the kubeconfig changed while the command ran.
    if (access.exec !== exec) return this.withRoute(request, send);
    const { config, pathPrefix } = access;
    if (credential && credential.cert !== access.own.cert) {
      this.retire(access.own.pool, config);
      access.own = { pool: this.createPool(config, credential), cert: credential.cert };
    }

    const sent: OutgoingHttpHeaders = {};
    let addsImpersonation = token === undefined;
    for (const [name, value] of Object.entries(headers)) {
      const lowerCase = name.toLowerCase();
      if (lowerCase.startsWith('impersonate-')) addsImpersonation = false;
      if (lowerCase !== 'authorization') sent[name] = value;
    }
    if (addsImpersonation) Object.assign(sent, config.impersonation);
    const bearer = token ?? credential?.token;
    sent.authorization = bearer === undefined ? config.authorization : `Bearer ${bearer}`;

    const { server } = config;
    return send({
      pool: token === undefined ? access.own.pool : access.anonymous,
      server,
      head: { method, target: target === '' ? server.pathname + server.search : pathPrefix + target, headers: sent },
      noteStatus(status) {
        if (credential && status === 401) exec?.discard(credential);
      },
    });
  }

  /** Sends JSON with the kubeconfig's own credentials, and reads the whole reply. Any status is a reply. */
  postJson(
    target: string,
    json: object,
    options: ExchangeOptions & { headers?: OutgoingHttpHeaders },
  ): Promise<HttpReply> {
    const headers = { 'content-type': 'application/json', accept: 'application/json', ...options.headers };
    const open = (): Promise<ClientRequest> => this.request({ method: 'POST', target, headers });
    return exchange(open, { ...options, body: JSON.stringify(json) }).catch(failureAt(this.url));
  }

  /** Fails every open request, and ends upgraded connections. */
  abort(): void {
    this.retireAll();
    for (const pool of this.retired.keys()) pool.abort();
  }

  private get access(): Loaded {
    if (!this.loaded) throw new Error('the kubeconfig has not loaded');
    return this.loaded;
  }

  private createPool({ tls, proxy }: Kubeconfig, { cert, key }: TlsPem): ConnectionPool {
    return new ConnectionPool({ tls: { ...tls, cert, key }, proxy, maxConnections: this.options.maxConnections });
  }

  private apply(config: Kubeconfig): void {
    // An exec command's credential is worth keeping, and so are the connections.
    if (JSON.stringify(config) === JSON.stringify(this.loaded?.config)) return;
    this.retireAll();
    for (const [pool, madeUnder] of this.retired) if (trustsLess(madeUnder, config)) pool.abort();
    this.loaded = {
      config,
      pathPrefix: config.server.pathname.replace(/\/+$/, ''),
      exec: config.exec && new ExecCredentials(config.exec, this.options.signal),
      own: { pool: this.createPool(config, config.tls), cert: config.tls.cert },
      anonymous: this.createPool(config, {}),
    };
  }

  private retireAll(): void {
    if (!this.loaded) return;
    this.retire(this.loaded.own.pool, this.loaded.config);
    this.retire(this.loaded.anonymous, this.loaded.config);
  }

  private retire(pool: ConnectionPool, madeUnder: Kubeconfig): void {
    for (const old of this.retired.keys()) if (old.isEmpty) this.retired.delete(old);
    pool.close();
    this.retired.set(pool, madeUnder);
  }
}

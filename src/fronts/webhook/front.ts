import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import type { Config } from '../../config/load.js';
import { systemdSocket } from '../../net/listen.js';
import { assertServable, type TlsMaterial, watchTls } from '../../net/tls-files.js';
import { REVIEW_ROLES, SECTIONS } from '../../review/results.js';
import { createThrottledWarning } from '../../support/log.js';
import { waitUntil } from '../../support/retry.js';
import { gauges, setExpiry } from '../../telemetry/gauges.js';
import type { FrontHost, RunningFront } from '../front.js';
import type { Exchange } from '../http/exchange.js';
import { HttpServer } from '../http/server.js';
import { Callers } from './callers.js';
import { ConditionsWatch } from './conditions-watch.js';
import { accessReview, statusReply, tokenReview } from './reviews.js';
import { Route } from './route.js';

const MAX_CONNECTIONS = 8192;
const WINDOW_BYTES = 1024 * 1024;
/** Node's 10 MB would reset streams long before limits.bodiesInFlight answers them properly. */
const SESSION_MEMORY_MB = 256;
/** How long the first connections wait for the plugins. A review that waits succeeds, where one that is taken early fails. */
const READY_WAIT_MS = { own: 1000, systemd: 5000 };

type ServerSettings = NonNullable<Config['server']>;

/** The two webhooks, for callers with a client certificate. */
export class WebhookFront implements RunningFront {
  readonly name = 'webhook';
  readonly isReady = true;
  readonly contact = new Callers();
  private readonly http: HttpServer;
  private readonly routes: ReadonlyMap<string, Route<'authenticate'> | Route<'authorize'>>;
  private readonly conditions: ConditionsWatch;
  private readonly inherited = systemdSocket();
  private address = '';
  private tls: TlsMaterial = { pem: {}, expiry: {} };

  private constructor(
    private readonly settings: ServerSettings,
    private readonly host: FrontHost,
  ) {
    const { bodyTimeout, idleTimeout } = settings;
    const warn = createThrottledWarning(host.log);
    const options = { ...host, bodyTimeoutMs: bodyTimeout };
    this.routes = new Map<string, Route<'authenticate'> | Route<'authorize'>>([
      ['/authenticate', new Route(tokenReview, options)],
      ['/authorize', new Route(accessReview, options)],
    ]);
    this.conditions = new ConditionsWatch(host);
    this.http = new HttpServer({
      serve: (exchange) => this.dispatch(exchange),
      warn,
      lingerMs: 500,
      headerTimeoutMs: bodyTimeout,
      http1: { keepAliveTimeout: idleTimeout, timeout: idleTimeout, requestTimeout: 2 * bodyTimeout },
      http2: { maxSessionMemory: SESSION_MEMORY_MB, settings: { initialWindowSize: WINDOW_BYTES } },
      // GOAWAY comes first, so that a request which crosses it is sent again.
      tendSession: (session) =>
        session.setTimeout(idleTimeout, () => {
          session.close();
          setTimeout(() => session.destroy(), bodyTimeout).unref();
        }),
      onHandshakeError: (failure) =>
        warn({ cause: this.contact.countFailure(failure), problem: failure.code }, 'TLS handshake failed'),
    });
    this.http.listener.server.maxConnections = MAX_CONNECTIONS;
  }

  /** Takes the port before the plugins load, so that during a restart the apiserver waits and is not refused. */
  static async bind(settings: ServerSettings, host: FrontHost): Promise<WebhookFront> {
    const front = new WebhookFront(settings, host);
    front.address = await front.http.listen(front.inherited ?? settings.listen);
    return front;
  }

  /** Resolves once the certificates have loaded. Connections are taken when the bridge is ready, or the wait is over. */
  async open(): Promise<string> {
    const { host, settings } = this;
    let isOpen = false;
    await watchTls(host, { ...settings.tls, ca: settings.tls.clientCA }, (material) => {
      if (isOpen) this.http.setTls(material.pem);
      else assertServable(material.pem);
      this.tls = material;
    });
    void waitUntil(host.hasSettled, READY_WAIT_MS[this.inherited ? 'systemd' : 'own']).then(() => {
      isOpen = true;
      this.http.setTls(this.tls.pem);
    });
    await this.conditions.start(host.configFile);
    return this.address;
  }

  follow({ authorization }: Config): void {
    this.conditions.follow(authorization);
  }

  findBypassOf(user: UserInfo): Promise<string | undefined> {
    return this.conditions.findBypassOf(user);
  }

  setGauges(): void {
    const { lastReview } = this.contact;
    setExpiry('', this.tls.expiry);
    gauges.lastReview.with({}).value = (lastReview?.at ?? 0) / 1000;
    if (lastReview)
      gauges.expiry.with({ plugin: '', certificate: 'client' }).value =
        Date.parse(lastReview.certificate.validTo) / 1000;
    for (const role of REVIEW_ROLES) {
      gauges.bodies.with({ kind: SECTIONS[role] }).value = this.routes.get(`/${role}`)?.bodies.used ?? 0;
    }
  }

  close(graceMs: number): Promise<void> {
    return this.http.close(graceMs, () => [...this.routes.values()].some(({ bodies }) => bodies.used > 0));
  }

  private dispatch(exchange: Exchange): void {
    const { target } = exchange;
    const mark = target.indexOf('?');
    const route = this.routes.get(mark < 0 ? target : target.slice(0, mark));
    if (route && exchange.method === 'POST') {
      this.contact.noteReview(exchange.peer.certificate);
      route.handle(exchange, mark < 0 ? '' : target.slice(mark + 1));
      return;
    }
    const { status, body } = route
      ? statusReply(405, 'reviews are sent with POST')
      : statusReply(404, 'no such path; the webhooks are /authenticate and /authorize');
    exchange.send(status, body);
  }
}

import { setTimeout } from 'node:timers/promises';
import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import type { Config } from '../../config/load.js';
import type { ProxySettings } from '../../config/schema.js';
import { findReservedName } from '../../engine/identity-guard.js';
import type { WatchOwner } from '../../files/watch.js';
import { KubeconfigClient } from '../../net/kubeconfig-client.js';
import type { Kubeconfig } from '../../net/kubeconfig.js';
import { watchTls } from '../../net/tls-files.js';
import { UserError } from '../../support/errors.js';
import { gauges } from '../../telemetry/gauges.js';
import type { FrontHost, RunningFront } from '../front.js';
import { ProxyServer } from './server.js';
import { UPSTREAM_CAUSES, UpstreamHealth } from './upstream-health.js';

/** An apiserver that does not answer must not hold up a scrape. */
const SCRAPE_WAIT_MS = 1000;

/** Loads the proxy's way to the apiserver, without reaching it. */
export function connectUpstream(
  { kubeconfig }: ProxySettings,
  { board, signal }: WatchOwner,
): Promise<KubeconfigClient> {
  const check = ({ impersonation, server }: Kubeconfig): void => {
    if (Object.keys(impersonation).length > 0) {
      throw new UserError(
        `${kubeconfig}: its user has "as", but the proxy chooses whom to impersonate; remove that key`,
      );
    }
    if (server.protocol !== 'https:') throw new UserError(`${kubeconfig}: the server must start with https://`);
  };
  return KubeconfigClient.connect({ kubeconfig, board, signal, check });
}

/** Its settings follow the configuration in force, and stay as they last were if the section is removed. */
export class ProxyFront implements RunningFront {
  readonly name = 'proxy';
  private server: ProxyServer | undefined;
  private health: UpstreamHealth | undefined;
  /** When its certificate ends, in Unix seconds. */
  private expiry: number | undefined;

  constructor(
    private settings: ProxySettings,
    private readonly host: FrontHost,
  ) {}

  /** With its authenticators all skippable and all down, it would take traffic that another replica could serve. */
  get isReady(): boolean {
    const { config, plugins } = this.host.engine();
    const entries = config.authentication?.filter(({ mode }) => mode === 'enforce') ?? [];
    return entries.length === 0 || entries.some(({ plugin }) => plugins.get(plugin)?.client.status().ready);
  }

  get faults(): string[] {
    return this.health?.faults ?? [];
  }

  async open(): Promise<string> {
    const { host, settings } = this;
    const upstream = await connectUpstream(settings, host);
    const impersonates = (): boolean => host.engine().config.authentication !== undefined;
    const health = new UpstreamHealth({ upstream, impersonates, log: host.log });
    const server = new ProxyServer({ ...host, settings: () => this.settings, upstream, health });
    this.health = health;
    this.server = server;
    await watchTls(host, settings.tls, ({ pem, expiry }) => {
      server.http.setTls(pem);
      this.expiry = expiry.cert;
    });
    return server.http.listen(settings.listen);
  }

  follow({ proxy = this.settings }: Config): void {
    this.settings = proxy;
  }

  findBypassOf({ username, groups }: UserInfo): Promise<string | undefined> {
    const { authentication = [] } = this.host.engine().config;
    const isGivenOut = authentication.some(
      ({ allowReserved }) => !findReservedName([username, ...groups], allowReserved),
    );
    const canLogIn = isGivenOut || this.settings.tokenPassthrough;
    return Promise.resolve(
      canLogIn ? undefined : 'that identity logs in at the apiserver, and never through the proxy',
    );
  }

  async findOutage(): Promise<string | undefined> {
    return (await this.health?.check())?.message;
  }

  async refresh(): Promise<void> {
    await Promise.race([this.health?.checkIfStale(), setTimeout(SCRAPE_WAIT_MS, undefined, { ref: false })]);
  }

  setGauges(): void {
    const { health } = this;
    gauges.proxyServing.with({}).value = Number(this.host.isServing());
    for (const cause of health?.isKnown ? UPSTREAM_CAUSES : [])
      gauges.proxyOutage.with({ cause }).value = Number(health?.problem?.cause === cause);
    gauges.proxyConnections.with({}).value = this.server?.usage.connections ?? 0;
    gauges.proxyRequests.with({}).value = this.server?.usage.requests ?? 0;
    gauges.expiry.with({ plugin: '', certificate: 'proxy' }).value = this.expiry ?? 0;
  }

  async close(graceMs: number): Promise<void> {
    const { shutdownDelay, drain } = this.settings;
    if (this.server?.http.listener.server.listening) await setTimeout(shutdownDelay);
    await this.server?.close(graceMs, drain === undefined ? undefined : drain - shutdownDelay);
  }
}

import type { Server } from 'node:http';
import { createAdminServer } from '../admin/server.js';
import type { Config } from '../config/load.js';
import { formatAddress } from '../net/address.js';
import { listen } from '../net/listen.js';
import type { Log } from '../support/log.js';
import { Reloader } from '../files/reloader.js';
import { watchTls, type TlsMaterial } from '../net/tls-files.js';
import type { Tracer } from '../wire/trace.js';
import { DecisionLog } from '../telemetry/decision-log.js';
import { startTracing } from '../telemetry/tracing.js';
import { WebhookServer } from '../webhook/server.js';
import { setGauges } from './gauges.js';
import { createReviewBudgets } from '../engine/budget.js';
import type { Engine } from '../engine/engine.js';
import { DecisionRecorder } from '../telemetry/decision-recorder.js';
import { LiveConfig, type LiveConfigOptions } from './live-config.js';
import { createProbeServer } from './probes.js';
import type { ProxyFront } from './proxy-front.js';
import { Signing } from './signing.js';

/** Below the 30 s that the kubelet allows, with room to flush telemetry. */
const DRAIN_MS = 20_000;

/** The running bridge: its listeners, and the configuration that they serve. */
export class Bridge {
  stopping = false;
  readonly addresses: { server?: string; proxy?: string; probes?: string } = {};
  private readonly lifetime = new AbortController();
  private readonly reloader: Reloader;
  readonly decisionLog: DecisionLog;
  private readonly live: LiveConfig;
  private readonly signing: Signing;
  private readonly sideServers: Server[] = [];
  private webhook: WebhookServer | undefined;
  private proxy: ProxyFront | undefined;
  private tracer: Tracer | undefined;
  private serverExpiry: TlsMaterial['expiry'] = {};

  private constructor(
    file: string,
    private readonly log: Log,
  ) {
    const { signal } = this.lifetime;
    this.reloader = new Reloader(log, signal);
    this.signing = new Signing(log, this.reloader);
    this.decisionLog = new DecisionLog(log, this.reloader);
    const recorder = new DecisionRecorder(log, this.decisionLog);
    this.live = new LiveConfig({
      file,
      log,
      signal,
      reloader: this.reloader,
      engineOptions: { budgets: createReviewBudgets(), observe: (decision) => recorder.record(decision) },
      prepare: (config) => this.prepare(config),
    });
  }

  /** Resolves once it listens, whether or not any plugin is ready. */
  static async start(file: string, log: Log): Promise<Bridge> {
    const bridge = new Bridge(file, log);
    try {
      bridge.tracer = await startTracing(log);
      await bridge.live.start();
      await bridge.listen(bridge.engine.config);
    } catch (error) {
      await bridge.close();
      throw error;
    }
    log.info(bridge.addresses, 'listening');
    return bridge;
  }

  get engine(): Engine {
    return this.live.current;
  }

  get ready(): boolean {
    return !this.stopping && this.engine.plugins.notReady(({ required }) => required).length === 0 && this.canLogIn;
  }

  /** A proxy whose authenticators may all be skipped, and are all down, would take traffic that another could serve. */
  private get canLogIn(): boolean {
    const { config, plugins } = this.engine;
    const entries = config.authentication?.filter(({ mode }) => mode === 'enforce') ?? [];
    return (
      !this.proxy || entries.length === 0 || entries.some(({ plugin }) => plugins.get(plugin)?.client.status().ready)
    );
  }

  /** Every file or resource whose latest content is not in force. */
  get problems(): string[] {
    return [...this.reloader.problems, ...this.engine.plugins.problems];
  }

  get warnings(): string[] {
    return [...this.reloader.warnings, ...this.engine.plugins.warnings];
  }

  measure(): void {
    setGauges({
      ready: this.ready,
      engine: this.engine,
      problems: this.problems.length,
      serverExpiry: this.serverExpiry,
      proxy: this.proxy && { ...this.proxy.server.usage, expiry: this.proxy.expiry },
      bodyBytes: (role) => this.webhook?.bodyBytes(role) ?? 0,
    });
  }

  /** Turns not ready, finishes what is in flight, and flushes telemetry. */
  async close(): Promise<void> {
    if (this.stopping) return;
    this.stopping = true;
    this.signing.stop();
    await Promise.all([this.webhook?.close(DRAIN_MS), this.proxy?.close(DRAIN_MS)]);
    this.lifetime.abort();
    for (const server of this.sideServers) server.close().closeAllConnections();
    await Promise.all([this.decisionLog.close(), this.tracer?.close()]);
  }

  private async prepare(config: Config): ReturnType<LiveConfigOptions['prepare']> {
    const decisionLog = await this.decisionLog.prepare(config.decisionLog);
    return {
      commit: (engine) => {
        this.log.level = config.log.level;
        decisionLog.commit();
        if (!this.stopping) this.signing.follow(engine, this.tracer);
      },
      discard: () => decisionLog.discard(),
    };
  }

  private async startWebhook(server: NonNullable<Config['server']>): Promise<void> {
    const { log, tracer } = this;
    const webhook = new WebhookServer({
      engine: () => this.engine,
      log,
      tracer,
      bodyTimeoutMs: server.bodyTimeout,
      idleTimeoutMs: server.idleTimeout,
    });
    this.webhook = webhook;
    await watchTls(this.reloader, { ...server.tls, ca: server.tls.clientCA }, ({ pem, expiry }) => {
      webhook.setTls(pem);
      this.serverExpiry = expiry;
    });
    this.addresses.server = formatAddress(await webhook.listen(server.listen));
  }

  private async listen({ server, proxy, probes, admin }: Config): Promise<void> {
    if (server) await this.startWebhook(server);
    if (proxy) {
      const { startProxy } = await import('./proxy-front.js');
      const { log, tracer, reloader } = this;
      this.proxy = await startProxy(proxy, {
        engine: () => this.engine,
        log,
        tracer,
        reloader,
        signal: this.lifetime.signal,
      });
      this.addresses.proxy = this.proxy.address;
    }
    if (probes) {
      const probeServer = createProbeServer(this);
      this.sideServers.push(probeServer);
      this.addresses.probes = formatAddress(await listen(probeServer, probes.listen));
    }
    if (admin) {
      const adminServer = createAdminServer(this);
      this.sideServers.push(adminServer);
      await listen(adminServer, admin.socket, { ownerOnly: true });
    }
  }
}

import type { Server } from 'node:http';
import type { Config } from '../config/load.js';
import { createReviewBudgets } from '../engine/budget.js';
import type { Engine } from '../engine/engine.js';
import { createAdminServer } from '../fronts/admin/server.js';
import type { ProxyFront } from '../fronts/proxy/front.js';
import { ConditionsWatch } from '../fronts/webhook/conditions-watch.js';
import { WebhookFront } from '../fronts/webhook/front.js';
import { formatAddress } from '../net/address.js';
import { listen } from '../net/listen.js';
import type { Log } from '../support/log.js';
import { StatusBoard } from '../support/status-board.js';
import { DecisionLog } from '../telemetry/decision-log.js';
import { DecisionRecorder } from '../telemetry/decision-recorder.js';
import { startTracing } from '../telemetry/tracing.js';
import type { Tracer } from '../wire/trace.js';
import { setGauges } from './gauges.js';
import { LiveConfig, type LiveConfigOptions } from './live-config.js';
import { policyHashOf } from './policy-hash.js';
import { createProbeServer } from './probes.js';
import { Signing } from './signing.js';

/** Below the 30 s that the kubelet allows, with room to flush telemetry. */
const DRAIN_MS = 20_000;

/** The running bridge: its listeners, and the configuration that they serve. */
export class Bridge {
  stopping = false;
  readonly addresses: { server?: string; proxy?: string; probes?: string } = {};
  private readonly lifetime = new AbortController();
  private readonly board: StatusBoard;
  readonly decisionLog: DecisionLog;
  private readonly live: LiveConfig;
  private readonly signing: Signing;
  private readonly sideServers: Server[] = [];
  private webhook: WebhookFront | undefined;
  private proxy: ProxyFront | undefined;
  private tracer: Tracer | undefined;
  private readonly conditions: ConditionsWatch;
  private hasStarted = false;

  private constructor(
    private readonly file: string,
    private readonly log: Log,
  ) {
    const { signal } = this.lifetime;
    this.board = new StatusBoard(log);
    this.signing = new Signing(log, this.board);
    this.conditions = new ConditionsWatch({ board: this.board, signal });
    this.decisionLog = new DecisionLog(log, this.board.createNotice('decision log'));
    const recorder = new DecisionRecorder(log, this.decisionLog);
    this.live = new LiveConfig({
      file,
      log,
      signal,
      board: this.board,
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
      bridge.hasStarted = true;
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
    return [...this.board.problems, ...this.engine.plugins.problems];
  }

  get warnings(): string[] {
    return [...this.board.warnings, ...this.engine.plugins.warnings, ...(this.webhook?.server.callers.warnings ?? [])];
  }

  get faults(): string[] {
    return [...this.decisionLog.faults, ...(this.webhook?.server.callers.faults ?? [])];
  }

  get policyHash(): string {
    return policyHashOf(this.engine, this.file);
  }

  get lastReview(): { at: number; certificate: string } | undefined {
    const last = this.webhook?.server.callers.lastReview;
    return last && { at: last.at, certificate: last.certificate.toString() };
  }

  measure(): void {
    setGauges({
      ready: this.ready,
      engine: this.engine,
      problems: this.problems.length,
      policyHash: this.policyHash,
      webhook: this.webhook && { expiry: this.webhook.expiry, lastReview: this.webhook.server.callers.lastReview },
      proxy: this.proxy && { ...this.proxy.server.usage, expiry: this.proxy.expiry },
      bodyBytes: (role) => this.webhook?.server.bodyBytes(role) ?? 0,
    });
  }

  /** Turns not ready, finishes what is in flight, and flushes telemetry. */
  async close(): Promise<void> {
    if (this.stopping) return;
    this.stopping = true;
    this.signing.stop();
    await Promise.all([this.webhook?.server.close(DRAIN_MS), this.proxy?.close(DRAIN_MS)]);
    this.lifetime.abort();
    for (const server of this.sideServers) server.close().closeAllConnections();
    await Promise.all([this.decisionLog.close(), this.tracer?.close()]);
  }

  private async prepare(config: Config): ReturnType<LiveConfigOptions['prepare']> {
    // The port is taken before the plugins load, so that during a restart the apiserver waits and is not refused.
    if (!this.hasStarted && config.server) {
      this.webhook = new WebhookFront(config.server, { engine: () => this.engine, log: this.log, tracer: this.tracer });
      await this.webhook.bind();
    }
    const decisionLog = await this.decisionLog.prepare(config.decisionLog);
    return {
      commit: (engine) => {
        this.log.level = config.log.level;
        decisionLog.commit();
        this.conditions.follow(config.authorization);
        if (!this.stopping) this.signing.follow(engine, this.tracer);
      },
      discard: () => decisionLog.discard(),
    };
  }

  private async listen({ proxy, probes, admin }: Config): Promise<void> {
    if (this.webhook) {
      await this.webhook.open({ board: this.board, signal: this.lifetime.signal }, () => this.ready || this.stopping);
      this.addresses.server = this.webhook.address;
      await this.conditions.start(this.file);
    }
    if (proxy) {
      const { startProxy } = await import('../fronts/proxy/front.js');
      const { log, tracer, board } = this;
      this.proxy = await startProxy(proxy, {
        engine: () => this.engine,
        log,
        tracer,
        board,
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

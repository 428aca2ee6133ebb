import type { Server } from 'node:http';
import { hostname } from 'node:os';
import type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';
import { findGapInChain, findLockGaps } from '../config/access-plugins.js';
import type { Config } from '../config/load.js';
import { createReviewBudgets } from '../engine/budget.js';
import type { Engine } from '../engine/engine.js';
import { findServingObstacle } from '../engine/serving.js';
import { createAdminServer } from '../fronts/admin/server.js';
import { FRONTS } from '../fronts/catalog.js';
import type { RunningFront } from '../fronts/front.js';
import { formatAddress } from '../net/address.js';
import { listen } from '../net/listen.js';
import type { FrontReach } from '../plugins/builtin.js';
import type { Log } from '../support/log.js';
import { waitUntil } from '../support/retry.js';
import { type Notice, StatusBoard } from '../support/status-board.js';
import { createAuditLog } from '../telemetry/audit-log.js';
import { DecisionLog } from '../telemetry/decision-log.js';
import { DecisionRecorder } from '../telemetry/decision-recorder.js';
import { setGauges } from '../telemetry/gauges.js';
import type { RecordFile } from '../telemetry/record-file.js';
import { startTracing } from '../telemetry/tracing.js';
import type { Tracer } from '../wire/trace.js';
import { LiveConfig, type LiveConfigOptions } from './live-config.js';
import { policyHashOf } from './policy-hash.js';
import { createProbeServer } from './probes.js';
import { Signing } from './signing.js';

/** Below the 30 s that the kubelet allows, with room to flush telemetry. */
const DRAIN_MS = 20_000;
/** A plugin starts a moment before its configuration takes effect. */
const IN_FORCE_WAIT_MS = 5000;

/** The running bridge: its listeners, and the configuration that they serve. */
export class Bridge {
  stopping = false;
  readonly addresses: Record<string, string> = {};
  private readonly lifetime = new AbortController();
  private readonly board: StatusBoard;
  private readonly lockNotice: Notice;
  private readonly decisionLog: DecisionLog;
  private readonly auditLog: RecordFile;
  private readonly live: LiveConfig;
  private readonly signing: Signing;
  private readonly sideServers: Server[] = [];
  /** By their sections of the configuration. */
  private readonly frontsBySection = new Map<string, RunningFront>();
  private tracer: Tracer | undefined;
  private proxySettings: Config['proxy'];
  private hasStarted = false;

  private constructor(
    private readonly file: string,
    private readonly log: Log,
  ) {
    const { signal } = this.lifetime;
    this.board = new StatusBoard(log);
    this.lockNotice = this.board.createNotice(file);
    this.signing = new Signing(log, this.board);
    this.decisionLog = new DecisionLog(this.board);
    this.auditLog = createAuditLog(this.board);
    const recorder = new DecisionRecorder(log, this.decisionLog);
    this.live = new LiveConfig({
      file,
      log,
      signal,
      board: this.board,
      engineOptions: { budgets: createReviewBudgets(), observe: (decision) => recorder.record(decision) },
      prepare: (config) => this.prepare(config),
      describeFronts: (plugin, user) => this.describeFronts(plugin, user),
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
    return (
      !this.stopping &&
      this.engine.plugins.notReady(({ required }) => required).length === 0 &&
      this.fronts.every(({ isReady }) => isReady)
    );
  }

  get servingObstacle(): string | undefined {
    return this.stopping ? 'shutting down' : findServingObstacle(this.engine);
  }

  private get fronts(): RunningFront[] {
    return [...this.frontsBySection.values()];
  }

  /** Every file or resource whose latest content is not in force. */
  get problems(): string[] {
    return [...this.board.problems, ...this.engine.plugins.problems];
  }

  get warnings(): string[] {
    return [
      ...this.board.warnings,
      ...this.engine.plugins.warnings,
      ...this.fronts.flatMap(({ contact }) => contact?.warnings ?? []),
    ];
  }

  get faults(): string[] {
    return [
      ...this.decisionLog.file.faults,
      ...this.auditLog.faults,
      ...this.fronts.flatMap(({ contact }) => contact?.faults ?? []),
      ...this.fronts.flatMap(({ faults }) => faults ?? []),
    ];
  }

  get policyHash(): string {
    return policyHashOf(this.engine, this.file);
  }

  get lastReview(): { at: number; certificate: string } | undefined {
    const last = this.fronts.find(({ contact }) => contact)?.contact?.lastReview;
    return last && { at: last.at, certificate: last.certificate.toString() };
  }

  get sections(): string[] {
    return [...this.frontsBySection.keys()];
  }

  async findOutages(): Promise<string[]> {
    const found = await Promise.all(this.fronts.flatMap((front) => front.findOutage?.() ?? []));
    return found.flatMap((outage) => outage ?? []);
  }

  async measure(): Promise<void> {
    await Promise.all(this.fronts.flatMap((front) => front.refresh?.() ?? []));
    setGauges({
      ready: this.ready,
      stopping: this.stopping,
      engine: this.engine,
      problems: this.problems.length,
      policyHash: this.policyHash,
    });
    for (const front of this.fronts) front.setGauges();
  }

  /** Follows a rotation of their files. */
  reopenLogs(): void {
    this.decisionLog.file.reopen();
    this.auditLog.reopen();
  }

  /** Turns not ready, finishes what is in flight, and flushes telemetry. */
  async close(): Promise<void> {
    if (this.stopping) return;
    this.stopping = true;
    this.signing.stop();
    await Promise.all(this.fronts.map((front) => front.close(DRAIN_MS)));
    this.lifetime.abort();
    for (const server of this.sideServers) server.close().closeAllConnections();
    await Promise.all([this.decisionLog.close(), this.auditLog.close(), this.tracer?.close()]);
  }

  private async describeFronts(plugin: string, user: UserInfo): Promise<FrontReach[]> {
    const isInForce = (): boolean =>
      this.hasStarted && this.sections.every((section) => this.addresses[section]) && !!this.engine.plugins.get(plugin);
    if (!(await waitUntil(isInForce, IN_FORCE_WAIT_MS))) throw new Error('its configuration is not in force yet');
    const gap = findGapInChain(this.engine.config, plugin);
    const describe = async ([section, front]: [string, RunningFront]): Promise<FrontReach> => {
      const reason = gap ? `plugin "${plugin}" is in the wrong place: ${gap}` : await front.findBypassOf(user);
      const port = /:\d+$/.exec(this.addresses[section] ?? '')?.[0] ?? '';
      return { name: hostname() + port, front: front.name, binds: reason === undefined, reason };
    };
    return Promise.all([...this.frontsBySection].map(describe));
  }

  private async prepare(config: Config): ReturnType<LiveConfigOptions['prepare']> {
    if (!this.hasStarted) await this.startFronts(config);
    const decisionLog = await this.decisionLog.prepare(config.decisionLog);
    // A proxy whose section was removed runs on until the restart, and so must its audit log.
    const proxy = config.proxy ?? this.proxySettings;
    const auditLog = await this.auditLog.prepare(proxy?.auditLog?.file).catch((error: unknown) => {
      decisionLog.discard();
      throw error;
    });
    return {
      commit: (engine) => {
        this.log.level = config.log.level;
        this.proxySettings = proxy;
        this.lockNotice.setWarnings(findLockGaps(config));
        decisionLog.commit();
        auditLog.commit();
        for (const front of this.fronts) front.follow(config);
        if (!this.stopping) this.signing.follow(engine, this.tracer);
      },
      discard: () => {
        decisionLog.discard();
        auditLog.discard();
      },
    };
  }

  private async startFronts(config: Config): Promise<void> {
    const host = {
      configFile: this.file,
      engine: () => this.engine,
      hasSettled: () => this.ready || this.stopping,
      isServing: () => this.servingObstacle === undefined,
      describeStatus: async () => (await import('../fronts/admin/service.js')).statusToJson(this),
      log: this.log,
      tracer: this.tracer,
      auditLog: this.auditLog,
      board: this.board,
      signal: this.lifetime.signal,
    };
    for (const front of FRONTS) {
      const running = await front.start(config, host);
      if (running) this.frontsBySection.set(front.section, running);
    }
  }

  private async listen({ probes, admin }: Config): Promise<void> {
    for (const [section, front] of this.frontsBySection) this.addresses[section] = await front.open();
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

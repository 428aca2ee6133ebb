import { isDeepStrictEqual } from 'node:util';
import { type Config, findRestartSections, loadConfig } from '../config/load.js';
import type { Engine, EngineOptions } from '../engine/engine.js';
import type { ActivePlugin } from '../engine/plugin-set.js';
import { readText } from '../files/read.js';
import { revisionOf } from '../files/revision.js';
import { onReloadRequest, watchFiles } from '../files/watch.js';
import type { Log } from '../support/log.js';
import { waitUntil } from '../support/retry.js';
import type { Notice, StatusBoard } from '../support/status-board.js';
import { buildEngine } from './build-engine.js';
import { PluginPool, type PoolOptions } from './plugin-pool.js';

export interface LiveConfigOptions {
  file: string;
  log: Log;
  board: StatusBoard;
  signal: AbortSignal;
  engineOptions: EngineOptions;
  describeFronts?: PoolOptions['describeFronts'];
  /** Does what may fail about a configuration, and returns what puts it in force. */
  prepare(config: Config): Promise<{ commit(engine: Engine): void; discard(): void }>;
}

/** A configuration that has loaded, with its plugins started. */
interface Staged {
  engine: Engine;
  prepared: Awaited<ReturnType<LiveConfigOptions['prepare']>>;
  /** Set by any later save. It then never takes over. */
  isWithdrawn: boolean;
}

/** The engine in force, replaced in one step when the file changes and its new plugins are ready. */
export class LiveConfig {
  private readonly pool: PluginPool;
  private readonly pendingNotice: Notice;
  private readonly restartNotice: Notice;
  private active: Engine | undefined;
  private first: Config | undefined;
  private waiting: Staged | undefined;

  constructor(private readonly options: LiveConfigOptions) {
    this.pool = new PluginPool(options.log, { letsShadowsJoinLater: true, describeFronts: options.describeFronts });
    this.pendingNotice = options.board.createNotice(options.file);
    this.restartNotice = options.board.createNotice(options.file);
    // A save keeps the cached verdicts. SIGHUP is the way to drop them.
    onReloadRequest(() => this.active?.emptyCaches(), options.signal);
    options.signal.addEventListener('abort', () => {
      this.discardWaiting();
      this.active?.close();
    });
  }

  get current(): Engine {
    if (!this.active) throw new Error('the configuration has not loaded');
    return this.active;
  }

  start(): Promise<void> {
    const { file } = this.options;
    const abandon = (error: unknown): never => {
      this.discardWaiting();
      if (this.active) this.reportRestartKeys(this.active.config);
      throw error;
    };
    return watchFiles(this.options, {
      kind: 'config',
      paths: [file],
      read: (_, signal) => {
        // It is discarded only once its successor has loaded, so that plugins which they share keep running.
        if (this.waiting) this.waiting.isWithdrawn = true;
        return loadConfig(file, signal).catch(abandon);
      },
      apply: (config) => this.stage(config).catch(abandon),
    });
  }

  private async stage(config: Config): Promise<void> {
    const prepared = await this.options.prepare(config);
    const engine = await buildEngine(config, this.pool, this.options.engineOptions, this.active).catch(
      (error: unknown) => {
        prepared.discard();
        throw error;
      },
    );
    this.discardWaiting();
    const staged = (this.waiting = { engine, prepared, isWithdrawn: false });
    this.reportRestartKeys(config);
    if (this.options.signal.aborted) this.discardWaiting();
    else if (!this.active) this.takeOver(staged);
    // In the background, so that a further edit can replace a configuration that is waiting.
    else void this.takeOverWhenReady(staged);
  }

  private async takeOverWhenReady(staged: Staged): Promise<void> {
    const { file, log } = this.options;
    const { config, plugins } = staged.engine;
    const findWaiting = (): string[] => plugins.notReady((plugin) => this.mustWaitFor(plugin, config));
    if (findWaiting().length > 0) log.info({ waiting: findWaiting() }, 'the new configuration waits for its plugins');
    await waitUntil(async () => {
      if (staged.isWithdrawn) return true;
      const waiting = findWaiting();
      if (waiting.length === 0) return this.isStillSaved(config);
      this.pendingNotice.setProblem(`${file}: not in force until its new plugins are ready (${waiting.join('; ')})`);
      return false;
    }, Infinity);
    if (staged.isWithdrawn) return;
    const oldRevision = this.current.config.revision;
    this.takeOver(staged);
    log.info({ oldRevision, newRevision: config.revision }, 'the new configuration is in force');
  }

  /** The watch takes a moment to notice a save, and a configuration that was withdrawn must not use that moment. */
  private isStillSaved({ revision }: Config): Promise<boolean> {
    return readText(this.options.file).then(
      (text) => revisionOf(text) === revision,
      () => false,
    );
  }

  /** Whether taking over before this plugin is ready would fail reviews that the engine in force answers. */
  private mustWaitFor({ name, client, enforcing, required }: ActivePlugin, config: Config): boolean {
    const old = this.current.plugins.get(name);
    if (old?.client === client && old.enforcing && (old.required || !required)) return false;
    // When only the trust in a plugin changes, waiting would keep taking verdicts under the trust that was withdrawn.
    const before = this.current.config.plugins.get(name);
    const after = config.plugins.get(name);
    const isRetrusted = before?.tls?.ca !== after?.tls?.ca || before?.tls?.serverName !== after?.tls?.serverName;
    return (
      enforcing &&
      !(old?.enforcing && before?.tls && isRetrusted && isDeepStrictEqual(before.endpoint, after?.endpoint))
    );
  }

  private takeOver({ engine, prepared }: Staged): void {
    const previous = this.active;
    this.active = engine;
    this.waiting = undefined;
    this.pendingNotice.setProblem(undefined);
    prepared.commit(engine);
    previous?.close();
  }

  private discardWaiting(): void {
    if (!this.waiting) return;
    this.waiting.isWithdrawn = true;
    this.waiting.prepared.discard();
    this.waiting.engine.close();
    this.waiting = undefined;
    this.pendingNotice.setProblem(undefined);
  }

  private reportRestartKeys(config: Config): void {
    const { file, log } = this.options;
    const changed = this.first ? findRestartSections(this.first, config) : [];
    this.first ??= config;
    const problem = changed.length > 0 ? `${file}: the change to ${changed.join(' and ')} needs a restart` : undefined;
    if (problem && problem !== this.restartNotice.problem) log.warn(problem);
    this.restartNotice.setProblem(problem);
  }
}

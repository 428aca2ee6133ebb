import { loadConfig, type Config } from '../config/load.js';
import type { Log } from '../support/log.js';
import type { Reloader } from '../files/reloader.js';
import { pause } from '../support/retry.js';
import type { Engine, EngineOptions } from '../engine/engine.js';
import type { ActivePlugin } from '../engine/plugin-set.js';
import { buildEngine } from './build-engine.js';
import { PluginPool } from './plugin-pool.js';

const RESTART_KEYS = ['server', 'probes', 'admin'] as const;
const READY_POLL_MS = 25;

export interface LiveConfigOptions {
  file: string;
  log: Log;
  reloader: Reloader;
  signal: AbortSignal;
  engineOptions: EngineOptions;
  /** Does what may fail about a configuration, and returns what puts it in force. */
  prepare(config: Config): Promise<{ commit(engine: Engine): void; discard(): void }>;
}

/** The engine in force, replaced in one step when the file changes and its new plugins are ready. */
export class LiveConfig {
  private readonly pool: PluginPool;
  private active: Engine | undefined;
  private first: Config | undefined;
  private latest: Engine | undefined;

  constructor(private readonly options: LiveConfigOptions) {
    this.pool = new PluginPool(options.log);
    options.signal.addEventListener('abort', () => this.active?.close());
  }

  get current(): Engine {
    if (!this.active) throw new Error('the configuration has not loaded');
    return this.active;
  }

  start(): Promise<void> {
    const { file, reloader } = this.options;
    return reloader.watch({
      kind: 'config',
      paths: [file],
      load: () => loadConfig(file),
      apply: (config) => this.stage(config),
    });
  }

  private async stage(config: Config): Promise<void> {
    const prepared = await this.options.prepare(config);
    const next = await buildEngine(config, this.pool, this.options.engineOptions).catch((error: unknown) => {
      prepared.discard();
      throw error;
    });
    this.latest = next;
    this.reportRestartKeys(config);
    const takeOver = (): void => {
      const previous = this.active;
      this.active = next;
      prepared.commit(next);
      previous?.close();
    };
    if (!this.active) return takeOver();
    // In the background, so that a further edit can replace a configuration that is waiting.
    void this.waitForNewPlugins(next).then((stillWanted) => {
      if (stillWanted) return takeOver();
      prepared.discard();
      next.close();
    });
  }

  private async waitForNewPlugins(next: Engine): Promise<boolean> {
    const { file, log, reloader, signal } = this.options;
    const isNew = ({ name, client, enforcing, required }: ActivePlugin): boolean => {
      const old = this.current.plugins.get(name);
      return enforcing && !(old?.client === client && old.enforcing && (old.required || !required));
    };
    for (let round = 0; this.latest === next && !signal.aborted; round++) {
      const waiting = next.plugins.notReady(isNew);
      const problem =
        waiting.length > 0
          ? `${file}: not in force until its new plugins are ready (${waiting.join('; ')})`
          : undefined;
      reloader.setProblem('pending configuration', problem);
      if (!problem) {
        log.info('the new configuration is in force');
        return true;
      }
      if (round === 0) log.info({ waiting }, 'the new configuration waits for its plugins');
      await pause(READY_POLL_MS, signal);
    }
    return false;
  }

  private reportRestartKeys(config: Config): void {
    const { file, log, reloader } = this.options;
    const first = (this.first ??= config);
    const changed = RESTART_KEYS.filter((key) => JSON.stringify(config[key]) !== JSON.stringify(first[key]));
    const problem = changed.length > 0 ? `${file}: the change to ${changed.join(' and ')} needs a restart` : undefined;
    if (problem) log.warn(problem);
    reloader.setProblem('restart', problem);
  }
}

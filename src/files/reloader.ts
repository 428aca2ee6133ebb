import { stat } from 'node:fs/promises';
import { codeOf, messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { defineCounter } from '../support/metrics.js';
import { pause } from '../support/retry.js';

const POLL_MS = 100;
const QUIET_MS = 200;
const MIN_RETRY_MS = 1000;
const RETRY_TO_WORK_RATIO = 50;

const reloads = defineCounter<'source' | 'result'>('reloads_total', 'Reloads, by kind of source and result.');

export interface WatchOptions<T> {
  /** A fixed word for the metric, such as "rules". */
  kind: string;
  /** The files that `load` reads, or a function that lists them. They need not exist. */
  paths: readonly string[] | (() => Promise<readonly string[]>);
  /** Reads and checks the files, and changes nothing. It throws to keep the last good state. */
  load(): Promise<T>;
  /** Puts a loaded value in force, the first one included. It too may throw. */
  apply(value: T): void | Promise<void>;
}

/** Changes when any of the files does. It follows links, so the kubelet's swap of a mount shows. */
async function fingerprint(paths: WatchOptions<unknown>['paths']): Promise<string> {
  const list = typeof paths === 'function' ? await paths().catch((error: unknown) => [messageOf(error)]) : paths;
  const marks = list.map((path) =>
    stat(path).then(
      (info) => `${path} ${info.ino} ${info.size} ${info.mtimeMs} ${info.ctimeMs}`,
      (error: unknown) => `${path} ${String(codeOf(error))}`,
    ),
  );
  return (await Promise.all(marks)).join('\n');
}

let reloadRequests = 0;

/** Makes every watch in this process load again, changed or not. */
export function requestReload(): void {
  reloadRequests++;
}

/**
 * Keeps one owner's state in step with its files, and reports loads that failed. It polls, because file events miss
 * replaced folders, swapped links and network mounts.
 */
export class Reloader {
  /** The current error of each source whose last load failed. */
  readonly problems = new Map<string, string>();

  constructor(
    private readonly log: Log,
    private readonly signal: AbortSignal,
    private readonly onProblemsChange?: () => void,
  ) {}

  /** Loads now, throwing if that fails, and again whenever the files have changed and then stayed still. */
  async watch<T>(options: WatchOptions<T>): Promise<void> {
    const loaded = await fingerprint(options.paths);
    await options.apply(await options.load());
    reloads.with({ source: options.kind, result: 'failure' });
    void this.follow(options, loaded);
  }

  /** Records how loading `source` ended. `watch` calls it; so does a source that is no file. */
  report(kind: string, source: string, problem?: string): void {
    reloads.with({ source: kind, result: problem === undefined ? 'success' : 'failure' }).value++;
    if (problem === undefined) this.log.info({ source }, 'reloaded');
    else this.log.error({ source, problem }, 'reload failed; the last good state stays in force');
    this.setProblem(source, problem);
  }

  /** Shows a problem in `status`, or clears it, with no log line or count. */
  setProblem(source: string, problem: string | undefined): void {
    if (this.problems.get(source) === problem) return;
    if (problem === undefined) this.problems.delete(source);
    else this.problems.set(source, problem);
    this.onProblemsChange?.();
  }

  private async follow<T>(options: WatchOptions<T>, loaded: string): Promise<void> {
    const source = typeof options.paths === 'function' ? options.kind : options.paths.join(', ');
    let served = reloadRequests;
    let waitMs = POLL_MS;
    let retryAt = Infinity;
    for (;;) {
      await pause(waitMs, this.signal);
      if (this.signal.aborted) return;
      const started = performance.now();
      const seen = await fingerprint(options.paths);
      // A folder of thousands of files is polled less often.
      waitMs = Math.min(2000, Math.max(POLL_MS, seen.length / 100, performance.now() - started));
      const isNew = seen !== loaded || served !== reloadRequests;
      if (!isNew && performance.now() < retryAt) continue;

      await pause(QUIET_MS, this.signal);
      const isStill = async (): Promise<boolean> => (await fingerprint(options.paths)) === seen && !this.signal.aborted;
      if (!(await isStill())) continue;
      const request = reloadRequests;
      const loadStarted = performance.now();
      try {
        const value = await options.load();
        if (!(await isStill())) continue;
        await options.apply(value);
        retryAt = Infinity;
        this.report(options.kind, source);
      } catch (error) {
        // The cause may be in a file that these ones name. A slow load is repeated rarely, since it pauses reviews.
        retryAt = performance.now() + Math.max(MIN_RETRY_MS, RETRY_TO_WORK_RATIO * (performance.now() - loadStarted));
        if (isNew || this.problems.get(source) !== messageOf(error))
          this.report(options.kind, source, messageOf(error));
      }
      [loaded, served] = [seen, request];
    }
  }
}

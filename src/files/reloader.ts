import { stat } from 'node:fs/promises';
import { codeOf, messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { defineCounter } from '../support/metrics.js';
import { pause } from '../support/retry.js';

const POLL_MS = 100;
const QUIET_MS = 200;
const MIN_RETRY_MS = 1000;
const RETRY_TO_WORK_RATIO = 50;
const MAX_WARNINGS = 100;

const reloads = defineCounter<'source' | 'result'>('reloads_total', 'Reloads, by kind of source and result.');

export interface WatchOptions<T> {
  /** A fixed word for the metric, such as "rules". */
  kind: string;
  /** The files that `load` reads, or a function that lists them. They need not exist. */
  paths: readonly string[] | (() => Promise<readonly string[]>);
  /** Reads and checks the files, and changes nothing. It throws to keep the last good state. Its warnings show once the value is in force. */
  load(warn: (warning: string) => void): Promise<T>;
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

function sourceOf({ kind, paths }: Pick<WatchOptions<unknown>, 'kind' | 'paths'>): string {
  return typeof paths === 'function' ? kind : paths.join(', ');
}

let reloadRequests = 0;

/** Makes every watch in this process load again, changed or not. */
export function requestReload(): void {
  reloadRequests++;
}

/**
 * Keeps one owner's state in step with its files, and holds its problems and warnings. It polls, because file events miss
 * replaced folders, swapped links and network mounts.
 */
export class Reloader {
  private readonly problemsBySource = new Map<string, string>();
  private readonly warningsBySource = new Map<string, readonly string[]>();
  private readonly children = new Set<Reloader>();

  constructor(
    private readonly log: Log,
    private readonly signal: AbortSignal,
    private readonly onProblemsChange?: () => void,
  ) {}

  /** What is not in force, and why: the error of each source whose last load failed. */
  get problems(): string[] {
    return [...this.problemsBySource.values(), ...[...this.children].flatMap(({ problems }) => problems)];
  }

  /** What is in force, and is probably not what its author meant. */
  get warnings(): string[] {
    return [...this.warningsBySource.values(), ...[...this.children].map(({ warnings }) => warnings)].flat();
  }

  /** A reloader for a part with a shorter life. Its problems and warnings count as this one's until `signal` aborts. */
  child(signal: AbortSignal): Reloader {
    const child = new Reloader(this.log, signal, this.onProblemsChange);
    this.children.add(child);
    signal.addEventListener('abort', () => {
      this.children.delete(child);
      this.onProblemsChange?.();
    });
    return child;
  }

  /** Loads now, throwing if that fails, and again whenever the files have changed and then stayed still. */
  async watch<T>(options: WatchOptions<T>): Promise<void> {
    const loaded = await fingerprint(options.paths);
    const warnings: string[] = [];
    await options.apply(await options.load((warning) => warnings.push(warning)));
    this.setWarnings(sourceOf(options), warnings);
    reloads.with({ source: options.kind, result: 'failure' });
    void this.follow(options, loaded);
  }

  /** Replaces the warnings about `source`, and logs those that are new unless the caller has done so. */
  setWarnings(source: string, all: readonly string[], { isLogged = false }: { isLogged?: boolean } = {}): void {
    const warnings = all.slice(0, MAX_WARNINGS);
    if (all.length > MAX_WARNINGS) warnings.push(`${source}: ${all.length - MAX_WARNINGS} more warnings are left out`);
    const known = new Set(this.warningsBySource.get(source));
    for (const warning of warnings) if (!isLogged && !known.has(warning)) this.log.warn(warning);
    if (warnings.length > 0) this.warningsBySource.set(source, warnings);
    else this.warningsBySource.delete(source);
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
    if (this.problemsBySource.get(source) === problem) return;
    if (problem === undefined) this.problemsBySource.delete(source);
    else this.problemsBySource.set(source, problem);
    this.onProblemsChange?.();
  }

  private async follow<T>(options: WatchOptions<T>, loaded: string): Promise<void> {
    const source = sourceOf(options);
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
        const warnings: string[] = [];
        const value = await options.load((warning) => warnings.push(warning));
        if (!(await isStill())) continue;
        await options.apply(value);
        this.setWarnings(source, warnings);
        retryAt = Infinity;
        this.report(options.kind, source);
      } catch (error) {
        // The cause may be in a file that these ones name. A slow load is repeated rarely, since it pauses reviews.
        retryAt = performance.now() + Math.max(MIN_RETRY_MS, RETRY_TO_WORK_RATIO * (performance.now() - loadStarted));
        if (isNew || this.problemsBySource.get(source) !== messageOf(error))
          this.report(options.kind, source, messageOf(error));
      }
      [loaded, served] = [seen, request];
    }
  }
}

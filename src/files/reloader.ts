import { stat } from 'node:fs/promises';
import { codeOf, messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { defineCounter } from '../support/metrics.js';
import { pause } from '../support/retry.js';
import { Warnings } from './warnings.js';

const POLL_MS = 100;
const QUIET_MS = 200;
const MIN_RETRY_MS = 1000;
const RETRY_TO_WORK_RATIO = 50;
const MAX_RETRY_MS = 30_000;
const OVERDUE_SECONDS = 5;

const reloads = defineCounter<'source' | 'result'>('reloads_total', 'Reloads, by kind of source and result.');

export interface WatchOptions<T> {
  /** A fixed word for the metric, such as "rules". */
  kind: string;
  /** The files that `load` reads, or a function that lists them. They need not exist. */
  paths: readonly string[] | (() => Promise<readonly string[]>);
  /**
   * Reads and checks the files, and changes nothing. It throws to keep the last good state. Its warnings show once the
   * value is in force. A save during the load discards the value, which may come from half-written files. So a load that
   * can be slow awaits `doneReading` before it parses: from then on, a save no longer discards it.
   */
  load(warn: (warning: string) => void, doneReading: () => Promise<void>): Promise<T>;
  /** Puts a loaded value in force, the first one included. It too may throw. */
  apply(value: T): void | Promise<void>;
}

/** Changes when any of the files does. It follows links, so the kubelet's swap of a mount shows. */
async function fingerprint(paths: WatchOptions<unknown>['paths']): Promise<string> {
  const list = typeof paths === 'function' ? await paths().catch((error: unknown) => [messageOf(error)]) : paths;
  const marks = list.map((path) =>
    stat(path).then(
      (info) => `${path}\t${info.ino} ${info.size} ${info.mtimeMs} ${info.ctimeMs}`,
      (error: unknown) => `${path}\t${String(codeOf(error))}`,
    ),
  );
  return (await Promise.all(marks)).join('\n');
}

function sourceOf({ kind, paths }: Pick<WatchOptions<unknown>, 'kind' | 'paths'>): string {
  return typeof paths === 'function' ? kind : paths.join(', ');
}

function describeOverdue(source: string, before: string, after: string): string {
  const [old, now] = [new Set(before.split('\n')), new Set(after.split('\n'))];
  const changed = [...now].find((mark) => !old.has(mark)) ?? [...old].find((mark) => !now.has(mark));
  const cause = 'it is still loading, or the files keep changing';
  return `${changed?.split('\t')[0] || source}: a change is not in force after ${OVERDUE_SECONDS} s; ${cause}`;
}

let reloadRequests = 0;

/** Makes every watch in this process read its files again, whether or not they look changed. */
export function requestReload(): void {
  reloadRequests++;
}

/**
 * Keeps one owner's state in step with its files, and holds its problems and warnings. It polls, because file events miss
 * replaced folders, swapped links and network mounts.
 */
export class Reloader {
  private readonly problemsBySource = new Map<string | symbol, string>();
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
    await options.apply(
      await options.load(
        (warning) => warnings.push(warning),
        () => Promise.resolve(),
      ),
    );
    this.setWarnings(sourceOf(options), warnings);
    reloads.with({ source: options.kind, result: 'failure' });
    void this.follow(options, loaded);
  }

  /** Replaces the warnings about `source`, and logs those that are new unless the caller has done so. */
  setWarnings(source: string, all: readonly string[], { isLogged = false }: { isLogged?: boolean } = {}): void {
    const bounded = new Warnings(source);
    all.forEach(bounded.add);
    const warnings = bounded.lines;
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
  setProblem(source: string | symbol, problem: string | undefined): void {
    if (this.problemsBySource.get(source) === problem) return;
    if (problem === undefined) this.problemsBySource.delete(source);
    else this.problemsBySource.set(source, problem);
    this.onProblemsChange?.();
  }

  private async follow<T>(options: WatchOptions<T>, loaded: string): Promise<void> {
    const source = sourceOf(options);
    const overdue = Symbol(source);
    let overdueTimer: NodeJS.Timeout | undefined;
    const settle = (): void => {
      clearTimeout(overdueTimer);
      overdueTimer = undefined;
      this.setProblem(overdue, undefined);
    };
    let served = reloadRequests;
    let waitMs = POLL_MS;
    let retryAt = Infinity;
    for (;;) {
      await pause(waitMs, this.signal);
      if (this.signal.aborted) return settle();
      const started = performance.now();
      const seen = await fingerprint(options.paths);
      // A folder of thousands of files is polled less often.
      waitMs = Math.min(2000, Math.max(POLL_MS, seen.length / 100, performance.now() - started));
      if (seen === loaded) settle();
      else overdueTimer ??= this.scheduleOverdue(overdue, () => describeOverdue(source, loaded, seen));
      const isNew = seen !== loaded || served !== reloadRequests;
      if (!isNew && performance.now() < retryAt) continue;

      await pause(QUIET_MS, this.signal);
      const request = reloadRequests;
      const loadStarted = performance.now();
      try {
        if (!(await this.reload(options, seen))) continue;
        retryAt = Infinity;
        this.report(options.kind, source);
      } catch (error) {
        if (this.signal.aborted) continue;
        // The cause may be in a file that these ones name. A slow load is repeated rarely.
        const backoffMs = RETRY_TO_WORK_RATIO * (performance.now() - loadStarted);
        retryAt = performance.now() + Math.min(MAX_RETRY_MS, Math.max(MIN_RETRY_MS, backoffMs));
        if (isNew || this.problemsBySource.get(source) !== messageOf(error))
          this.report(options.kind, source, messageOf(error));
      }
      settle();
      [loaded, served] = [seen, request];
    }
  }

  private scheduleOverdue(key: symbol, describe: () => string): NodeJS.Timeout {
    const show = (): void => {
      const problem = describe();
      this.log.warn(problem);
      this.setProblem(key, problem);
    };
    return setTimeout(show, OVERDUE_SECONDS * 1000).unref();
  }

  /** False if the files were no longer as `seen` when they had been read, and so nothing was applied. */
  private async reload<T>(options: WatchOptions<T>, seen: string): Promise<boolean> {
    const isStill = async (): Promise<boolean> => (await fingerprint(options.paths)) === seen && !this.signal.aborted;
    if (!(await isStill())) return false;
    let wasReadWhole: boolean | undefined;
    const doneReading = async (): Promise<void> => {
      wasReadWhole = await isStill();
      if (!wasReadWhole) throw new Error('the files changed while they were read');
    };
    const warnings: string[] = [];
    let value: T;
    try {
      value = await options.load((warning) => warnings.push(warning), doneReading);
    } catch (error) {
      if (wasReadWhole === false) return false;
      throw error;
    }
    if (this.signal.aborted || !(wasReadWhole ?? (await isStill()))) return false;
    await options.apply(value);
    this.setWarnings(sourceOf(options), warnings);
    return true;
  }
}

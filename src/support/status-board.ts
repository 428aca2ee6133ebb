/** The problems and warnings that `status`, `check` and the metrics show. */
import type { Log } from './log.js';
import { defineCounter } from './metrics.js';

export const reloads = defineCounter<'source' | 'result'>('reloads_total', 'Reloads, by kind of source and result.');

const MAX_WARNINGS = 100;

/** The first warnings about one source, and a count of the rest. */
export class Warnings {
  readonly kept: string[] = [];
  private count = 0;

  constructor(private readonly source: string) {}

  readonly add = (warning: string): void => {
    if (++this.count <= MAX_WARNINGS) this.kept.push(warning);
  };

  get leftOut(): number {
    return this.count - this.kept.length;
  }

  /** At most MAX_WARNINGS, the closing line included. */
  get lines(): string[] {
    if (this.leftOut === 0) return this.kept;
    return [...this.kept.slice(0, -1), `${this.source}: ${this.leftOut + 1} more warnings are left out`];
  }
}

/** What one owner has to say about one source, such as a file. Only whoever holds it can change it. */
export class Notice {
  /** Why the source's latest content is not in force. */
  problem: string | undefined;
  /** What is in force, and is probably not what its author meant. */
  warnings: readonly string[] = [];

  constructor(
    private readonly source: string,
    private readonly log: Log,
    private readonly onChange: (isOfProblem: boolean) => void,
  ) {}

  /** Shows a problem, or clears it, with no log line or count. */
  setProblem(problem: string | undefined): void {
    if (this.problem === problem) return;
    this.problem = problem;
    this.onChange(true);
  }

  /** Replaces the warnings, and logs those that are new unless the caller has done so. */
  setWarnings(all: readonly string[], { isLogged = false }: { isLogged?: boolean } = {}): void {
    const bounded = new Warnings(this.source);
    all.forEach(bounded.add);
    const known = new Set(this.warnings);
    this.warnings = bounded.lines;
    for (const warning of this.warnings) if (!isLogged && !known.has(warning)) this.log.warn(warning);
    this.onChange(false);
  }

  /** Counts and logs how a reload of the source ended. `kind` is a fixed word for the metric, such as "rules". */
  reportReload(kind: string, problem?: string): void {
    const { source } = this;
    reloads.with({ source: kind, result: problem === undefined ? 'success' : 'failure' }).value++;
    if (problem === undefined) this.log.info({ source }, 'reloaded');
    else this.log.error({ source, problem }, 'reload failed; the last good state stays in force');
    this.setProblem(problem);
  }
}

/** The notices of the bridge, or of one plugin, for as long as that runs. */
export class StatusBoard {
  /** A notice with nothing to say is not held, so its owner may simply forget it. */
  private readonly notices = new Set<Notice>();
  private readonly children = new Set<StatusBoard>();

  constructor(
    readonly log: Log,
    private readonly onProblemsChange?: () => void,
  ) {}

  get problems(): string[] {
    return this.all.flatMap(({ problem }) => problem ?? []);
  }

  get warnings(): string[] {
    return this.all.flatMap(({ warnings }) => warnings);
  }

  /** `source` is what the log calls it. */
  createNotice(source: string): Notice {
    const notice = new Notice(source, this.log, (isOfProblem) => {
      if (notice.problem === undefined && notice.warnings.length === 0) this.notices.delete(notice);
      else this.notices.add(notice);
      if (isOfProblem) this.onProblemsChange?.();
    });
    return notice;
  }

  /** A board for a part with a shorter life. Its notices count as this one's until `signal` aborts. */
  child(signal: AbortSignal): StatusBoard {
    const child = new StatusBoard(this.log, this.onProblemsChange);
    this.children.add(child);
    signal.addEventListener('abort', () => {
      this.children.delete(child);
      this.onProblemsChange?.();
    });
    return child;
  }

  private get all(): Notice[] {
    return [...this.notices, ...[...this.children].flatMap(({ all }) => all)];
  }
}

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

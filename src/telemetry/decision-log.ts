import type { ConfigFile } from '../config/schema.js';
import type { Decision } from '../engine/decision.js';
import { defineCounter } from '../support/metrics.js';
import type { StatusBoard } from '../support/status-board.js';
import { isNotable, toLateShadowLine, toLine } from './decision-line.js';
import { type PreparedFile, RecordFile } from './record-file.js';

type DecisionLogSettings = NonNullable<ConfigFile['decisionLog']>;

const dropped = defineCounter(
  'decision_log_dropped_total',
  'Decision log lines dropped because the file was slow or full.',
).with({});

/** How long a line waits to include what its shadow entries say. */
const SHADOW_WAIT_MS = 1000;

/** One JSON line for each review. It lives as long as the bridge. */
export class DecisionLog {
  readonly file: RecordFile;
  private settings: DecisionLogSettings | undefined;
  private stamp = { at: 0, prefix: '' };
  /** The functions that write each line which is waiting for its shadow entries. */
  private readonly waiting = new Set<() => void>();

  constructor(board: StatusBoard) {
    this.file = new RecordFile({ name: 'decision log', key: 'decisionLog.file', dropped }, board);
  }

  /** Opens a new file now, so that a bad path fails its configuration. Nothing changes until `commit`. */
  async prepare(settings: DecisionLogSettings | undefined): Promise<PreparedFile> {
    const file = await this.file.prepare(settings?.file);
    return {
      commit: () => {
        if (!settings) this.writeWaiting();
        this.settings = settings;
        file.commit();
      },
      discard: () => file.discard(),
    };
  }

  record(decision: Decision, durationMs: number): void {
    if (!this.settings) return;
    const decidedAt = Date.now();
    const write = (view: typeof toLine): void => {
      const { settings } = this;
      if (!settings || (settings.include === 'refusals' && !isNotable(decision))) return;
      this.writeLine(decidedAt, view(decision, durationMs, settings.omitExtras));
    };
    if (!decision.shadows) return write(toLine);

    let late: Decision['steps'] = [];
    const writeFirst = (): void => {
      if (!this.waiting.delete(writeFirst)) return;
      clearTimeout(timer);
      late = decision.steps.filter(({ effect }) => effect === 'pending');
      write(toLine);
    };
    const timer = setTimeout(writeFirst, SHADOW_WAIT_MS);
    this.waiting.add(writeFirst);
    void decision.shadows.then(() => {
      writeFirst();
      if (late.some(({ effect }) => effect === 'shadow disagrees')) write(toLateShadowLine);
    });
  }

  close(): Promise<void> {
    this.writeWaiting();
    return this.file.close();
  }

  private writeWaiting(): void {
    for (const write of this.waiting) write();
  }

  private writeLine(at: number, fields: object): void {
    if (at !== this.stamp.at) this.stamp = { at, prefix: `{"time":"${new Date(at).toISOString()}",` };
    this.file.write(`${this.stamp.prefix}${JSON.stringify(fields).slice(1)}\n`);
  }
}

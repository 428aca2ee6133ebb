import { closeSync, constants, open } from 'node:fs';
import { promisify } from 'node:util';
import type { ConfigFile } from '../config/schema.js';
import type { Decision } from '../engine/decision.js';
import { messageOf, UserError } from '../support/errors.js';
import { LineSink, standardDescriptor } from '../support/line-sink.js';
import { createThrottledWarning, type Log } from '../support/log.js';
import { defineCounter } from '../support/metrics.js';
import { retry } from '../support/retry.js';
import type { Notice } from '../support/status-board.js';
import { isNotable, toLateShadowLine, toLine } from './decision-line.js';

type DecisionLogSettings = NonNullable<ConfigFile['decisionLog']>;

const dropped = defineCounter(
  'decision_log_dropped_total',
  'Decision log lines dropped because the file was slow or full.',
).with({});

const BATCH_LENGTH = 32 * 1024;
/** How long a line waits to include what its shadow entries say. */
const SHADOW_WAIT_MS = 1000;
const REOPEN_RETRY = { initialDelayMs: 250, maxDelayMs: 5000 };
const RECENT_MS = 300_000;

async function openFile(file: string): Promise<number> {
  if (file === '-') return standardDescriptor('stdout');
  const flags = constants.O_WRONLY | constants.O_CREAT | constants.O_APPEND | constants.O_NONBLOCK;
  try {
    return await promisify(open)(file, flags, 0o600);
  } catch (error) {
    throw new UserError(
      `decisionLog.file: cannot open ${file} (${messageOf(error)}); create its folder or correct the path`,
    );
  }
}

/**
 * One JSON line for each review. It lives as long as the bridge, so its buffer outlasts reloads and rotations. Writing
 * never waits: past the buffer, lines are dropped and counted.
 */
export class DecisionLog {
  private current: { settings: DecisionLogSettings; sink: LineSink } | undefined;
  private stamp = { at: 0, prefix: '' };
  /** The functions that write each line which is waiting for its shadow entries. */
  private readonly waiting = new Set<() => void>();
  private droppedAt = -Infinity;
  private reopening: AbortController | undefined;
  private readonly warn: ReturnType<typeof createThrottledWarning>;

  constructor(
    private readonly log: Log,
    private readonly notice: Notice,
  ) {
    this.warn = createThrottledWarning(log);
  }

  /** Says so while the log cannot be written, and for a while after it has dropped a line. */
  get faults(): string[] {
    if (this.current?.sink.isFailing) return ['the decision log cannot be written; the ordinary log has the cause'];
    const isRecent = performance.now() - this.droppedAt < RECENT_MS;
    return isRecent
      ? ['the decision log has lost lines in the last five minutes; its disk or its reader is slow or full']
      : [];
  }

  /** Opens a new file now, so that a bad path fails its configuration. Nothing changes until `commit`. */
  async prepare(settings: DecisionLogSettings | undefined): Promise<{ commit(): void; discard(): void }> {
    const fd = settings && settings.file !== this.current?.settings.file ? await openFile(settings.file) : undefined;
    return {
      commit: () => {
        if (!settings) {
          void this.close();
          return;
        }
        if (this.current) this.current.settings = settings;
        if (fd === undefined) return this.reopen();
        this.stopReopening();
        if (this.current) this.current.sink.switchTo(fd);
        else this.current = { settings, sink: this.createSink(fd) };
      },
      discard: () => fd !== undefined && settings?.file !== '-' && closeSync(fd),
    };
  }

  /** Follows a rotation. Until the path opens, lines go on to the old file. */
  reopen(): void {
    this.stopReopening();
    if (!this.current || this.current.settings.file === '-') return;
    const { settings, sink } = this.current;
    const { signal } = (this.reopening = new AbortController());
    const onError = (error: unknown): void => {
      this.warn({ problem: messageOf(error) }, 'cannot reopen the decision log');
      this.notice.setProblem(messageOf(error));
    };
    void retry(() => openFile(settings.file), { ...REOPEN_RETRY, signal, onError }).then((fd) => {
      if (fd === undefined) return;
      if (signal.aborted) return closeSync(fd);
      sink.switchTo(fd);
      this.stopReopening();
    });
  }

  record(decision: Decision, durationMs: number): void {
    if (!this.current) return;
    const decidedAt = Date.now();
    const write = (view: typeof toLine): void => {
      const settings = this.current?.settings;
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

  async close(): Promise<void> {
    this.stopReopening();
    for (const write of this.waiting) write();
    const sink = this.current?.sink;
    this.current = undefined;
    const before = dropped.value;
    await sink?.close();
    // At shutdown nobody will scrape the counter again.
    if (dropped.value > before)
      this.log.error({ lines: dropped.value - before }, 'the decision log closed with lines unwritten');
  }

  private createSink(fd: number): LineSink {
    return new LineSink(fd, {
      batchLength: BATCH_LENGTH,
      onDrop: (lines) => {
        dropped.value += lines;
        this.droppedAt = performance.now();
      },
      onError: (error) => this.warn({ problem: messageOf(error) }, 'cannot write the decision log'),
    });
  }

  private stopReopening(): void {
    this.reopening?.abort();
    this.notice.setProblem(undefined);
  }

  private writeLine(at: number, fields: object): void {
    if (at !== this.stamp.at) this.stamp = { at, prefix: `{"time":"${new Date(at).toISOString()}",` };
    this.current?.sink.write(`${this.stamp.prefix}${JSON.stringify(fields).slice(1)}\n`);
  }
}

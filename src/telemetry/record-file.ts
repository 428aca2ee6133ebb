import { closeSync, constants, open } from 'node:fs';
import { promisify } from 'node:util';
import { messageOf, UserError } from '../support/errors.js';
import { LineSink, standardDescriptor } from '../support/line-sink.js';
import { createThrottledWarning, type Log } from '../support/log.js';
import type { NumberSeries } from '../support/metrics.js';
import { retry } from '../support/retry.js';
import type { Notice, StatusBoard } from '../support/status-board.js';

const BATCH_LENGTH = 32 * 1024;
const REOPEN_RETRY = { initialDelayMs: 250, maxDelayMs: 5000 };
const RECENT_MS = 300_000;

export interface RecordKind {
  /** What messages call it, such as "decision log". */
  name: string;
  /** The key of bridge.yaml that names its file. */
  key: string;
  /** Counts the lines that were lost. */
  dropped: NumberSeries;
}

/** A change of file that has been found possible, and has not happened yet. */
export interface PreparedFile {
  commit(): void;
  discard(): void;
}

/**
 * The file of the decision log or of the audit log. It lives as long as the bridge, so its buffer outlasts reloads and
 * rotations. Writing never waits: past the buffer, lines are dropped and counted.
 */
export class RecordFile {
  private current: { file: string; sink: LineSink } | undefined;
  private droppedAt = -Infinity;
  private reopening: AbortController | undefined;
  private readonly log: Log;
  private readonly notice: Notice;
  private readonly warn: ReturnType<typeof createThrottledWarning>;

  constructor(
    private readonly kind: RecordKind,
    board: StatusBoard,
  ) {
    this.log = board.log;
    this.notice = board.createNotice(kind.name);
    this.warn = createThrottledWarning(board.log);
  }

  get isOn(): boolean {
    return this.current !== undefined;
  }

  /** Says so while the file cannot be written, and for a while after it has dropped a line. */
  get faults(): string[] {
    const { name } = this.kind;
    if (this.current?.sink.isFailing) return [`the ${name} cannot be written; the ordinary log has the cause`];
    const isRecent = performance.now() - this.droppedAt < RECENT_MS;
    return isRecent
      ? [`the ${name} has lost lines in the last five minutes; its disk or its reader is slow or full`]
      : [];
  }

  /** Opens a new file now, so that a bad path fails its configuration. Undefined turns the log off. */
  async prepare(file: string | undefined): Promise<PreparedFile> {
    if (file === undefined) return { commit: () => void this.close(), discard: () => undefined };
    if (file === this.current?.file) return { commit: () => this.reopen(), discard: () => undefined };
    const fd = await this.open(file);
    return {
      commit: () => {
        this.stopReopening();
        this.current?.sink.switchTo(fd);
        this.current = { file, sink: this.current?.sink ?? this.createSink(fd) };
      },
      discard: () => file !== '-' && closeSync(fd),
    };
  }

  /** Follows a rotation. Until the path opens, lines go on to the old file. */
  reopen(): void {
    this.stopReopening();
    if (!this.current || this.current.file === '-') return;
    const { file, sink } = this.current;
    const { signal } = (this.reopening = new AbortController());
    const onError = (error: unknown): void => {
      this.warn({ problem: messageOf(error) }, `cannot reopen the ${this.kind.name}`);
      this.notice.setProblem(messageOf(error));
    };
    void retry(() => this.open(file), { ...REOPEN_RETRY, signal, onError }).then((fd) => {
      if (fd === undefined) return;
      if (signal.aborted) return closeSync(fd);
      sink.switchTo(fd);
      this.stopReopening();
    });
  }

  /** `line` ends in a newline. */
  write(line: string): void {
    this.current?.sink.write(line);
  }

  async close(): Promise<void> {
    const { name, dropped } = this.kind;
    this.stopReopening();
    const sink = this.current?.sink;
    this.current = undefined;
    const before = dropped.value;
    await sink?.close();
    // At shutdown nobody will scrape the counter again.
    if (dropped.value > before)
      this.log.error({ lines: dropped.value - before }, `the ${name} closed with lines unwritten`);
  }

  private async open(file: string): Promise<number> {
    if (file === '-') return standardDescriptor('stdout');
    const flags = constants.O_WRONLY | constants.O_CREAT | constants.O_APPEND | constants.O_NONBLOCK;
    try {
      return await promisify(open)(file, flags, 0o600);
    } catch (error) {
      throw new UserError(
        `${this.kind.key}: cannot open ${file} (${messageOf(error)}); create its folder or correct the path`,
      );
    }
  }

  private createSink(fd: number): LineSink {
    return new LineSink(fd, {
      batchLength: BATCH_LENGTH,
      onDrop: (lines) => {
        this.kind.dropped.value += lines;
        this.droppedAt = performance.now();
      },
      onError: (error) => this.warn({ problem: messageOf(error) }, `cannot write the ${this.kind.name}`),
    });
  }

  private stopReopening(): void {
    this.reopening?.abort();
    this.notice.setProblem(undefined);
  }
}

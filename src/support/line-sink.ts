import sonicBoom, { type SonicBoom } from 'sonic-boom';

const MAX_BUFFERED_BYTES = 8 * 1024 * 1024;
const MAX_WRITE_BYTES = 64 * 1024;
const GATHER_MS = 100;
/** After a failed write, a full buffer takes no line that would start another try. */
const RETRY_MS = 1000;
const CLOSE_GRACE_MS = 1000;

export interface LineSinkOptions {
  /** Gathers this many characters, or for a tenth of a second, before it writes. */
  batchLength?: number;
  onDrop?: (lines: number) => void;
  onError?: (error: unknown) => void;
}

/** Writes lines to a file descriptor, and never waits: once its buffer is full, lines are dropped. */
export class LineSink {
  private readonly sink: SonicBoom;
  private readonly batchLength: number;
  /** Gathered here, since sonic-boom would measure the whole batch again for each line. */
  private batch = '';
  private timer: NodeJS.Timeout | undefined;
  private closed = false;

  constructor(fd: number, { batchLength = 0, onDrop, onError }: LineSinkOptions = {}) {
    this.batchLength = batchLength;
    this.sink = new sonicBoom.SonicBoom({
      fd,
      maxWrite: MAX_WRITE_BYTES,
      maxLength: MAX_BUFFERED_BYTES,
      periodicFlush: RETRY_MS,
    });
    this.sink.on('drop', (lines: string) => onDrop?.(lines.split('\n').length - 1));
    this.sink.on('error', (error: unknown) => onError?.(error));
  }

  write(line: string): void {
    if (this.closed) return;
    this.batch += line;
    if (this.batch.length >= this.batchLength) this.writeBatch();
    else this.timer ??= setTimeout(() => this.writeBatch(), GATHER_MS).unref();
  }

  /** Writes what is left, unless the file stalls. */
  async close(): Promise<void> {
    if (this.closed) return;
    this.closed = true;
    this.writeBatch();
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, CLOSE_GRACE_MS);
      this.sink.on('close', () => resolve(clearTimeout(timer)));
      this.sink.end();
    });
    this.sink.destroy();
  }

  private writeBatch(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    if (this.batch) this.sink.write(this.batch);
    this.batch = '';
  }
}

import sonicBoom, { type SonicBoom } from 'sonic-boom';

const MAX_BUFFERED_BYTES = 8 * 1024 * 1024;
const MAX_WRITE_BYTES = 64 * 1024;
const FLUSH_MS = 100;
const CLOSE_GRACE_MS = 1000;

export interface LineSinkOptions {
  /** Gathers this much, or for a tenth of a second, before it writes. */
  batchBytes?: number;
  onDrop?: () => void;
  onError?: (error: unknown) => void;
}

/** Writes lines to a file descriptor, and never waits: once its buffer is full, lines are dropped. */
export class LineSink {
  private readonly sink: SonicBoom;
  private closed = false;

  constructor(fd: number, { batchBytes = 0, onDrop, onError }: LineSinkOptions = {}) {
    this.sink = new sonicBoom.SonicBoom({
      fd,
      minLength: batchBytes,
      maxWrite: MAX_WRITE_BYTES,
      maxLength: MAX_BUFFERED_BYTES,
      periodicFlush: batchBytes > 0 ? FLUSH_MS : 0,
    });
    this.sink.on('drop', () => onDrop?.());
    this.sink.on('error', (error: unknown) => onError?.(error));
  }

  write(line: string): void {
    if (!this.closed) this.sink.write(line);
  }

  /** Writes what is left, unless the file stalls. */
  async close(): Promise<void> {
    if (this.closed) return;
    this.closed = true;
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, CLOSE_GRACE_MS);
      this.sink.on('close', () => resolve(clearTimeout(timer)));
      this.sink.end();
    });
    this.sink.destroy();
  }
}

import { close, fstatSync, writev } from 'node:fs';
import { codeOf } from './errors.js';

const MAX_BUFFERED_BYTES = 8 * 1024 * 1024;
const MAX_BUFFERS_PER_WRITE = 64;
const GATHER_MS = 100;
const FULL_PIPE_RETRY_MS = 10;
const FAILED_WRITE_RETRY_MS = 250;
const CLOSE_GRACE_MS = 1000;
const NEWLINE = 0x0a;
const LAST_STANDARD_FD = 2;

export interface LineSinkOptions {
  /** Gathers this many characters, or for a tenth of a second, before it writes. */
  batchLength?: number;
  onDrop?: (lines: number) => void;
  onError?: (error: unknown) => void;
}

/** Opening Node's own stream makes a pipe non-blocking, so that a full one cannot hold a thread of libuv's pool. */
export function standardDescriptor(name: 'stdout' | 'stderr'): number {
  return process[name].fd;
}

function closeDescriptor(fd: number): void {
  if (fd > LAST_STANDARD_FD) close(fd, () => undefined);
}

function identityOf(fd: number): string {
  const { dev, ino } = fstatSync(fd);
  return `${dev}:${ino}`;
}

/**
 * By file, the sinks that have lines for it. Only the first writes: a full pipe takes part of a line, and another
 * sink's lines must not land in the middle of that.
 */
const turns = new Map<string, LineSink[]>();

function countLines(bytes: Buffer, from: number): number {
  let lines = 0;
  for (let at = bytes.indexOf(NEWLINE, from); at >= 0; at = bytes.indexOf(NEWLINE, at + 1)) lines++;
  return lines;
}

/**
 * Writes lines to a file descriptor, which it owns, and never makes its caller wait. Each line is either written or
 * reported to `onDrop`. At most one write is in flight, however often the file is switched.
 */
export class LineSink {
  /** Whether the latest write failed, as on a full disk. */
  isFailing = false;
  private batch = '';
  private gatherTimer: NodeJS.Timeout | undefined;
  /** Each holds whole lines. Of the first, `offset` bytes have been written. */
  private readonly queue: Buffer[] = [];
  private offset = 0;
  private queuedBytes = 0;
  private identity: string;
  /** True during a write, and while waiting for a turn or to try one again. */
  private isBusy = false;
  private nextFd: number | undefined;
  private onIdle: (() => void) | undefined;
  private state: 'open' | 'closing' | 'closed' = 'open';

  constructor(
    private fd: number,
    private readonly options: LineSinkOptions = {},
  ) {
    this.identity = identityOf(fd);
  }

  write(line: string): void {
    if (this.state !== 'open' || this.queuedBytes + this.batch.length + line.length > MAX_BUFFERED_BYTES) {
      return this.options.onDrop?.(1);
    }
    this.batch += line;
    if (this.batch.length >= (this.options.batchLength ?? 0)) this.enqueueBatch();
    else this.gatherTimer ??= setTimeout(() => this.enqueueBatch(), GATHER_MS).unref();
  }

  /** Lines that are still waiting go to the new file. */
  switchTo(fd: number): void {
    if (this.state === 'closed') return closeDescriptor(fd);
    // What has only been gathered gets one try at the old file.
    this.enqueueBatch();
    if (this.nextFd !== undefined) closeDescriptor(this.nextFd);
    this.nextFd = fd;
    if (!this.isBusy) this.writeNext();
  }

  /** Writes what is left. If the file takes too long, the rest is reported as dropped. */
  async close(): Promise<void> {
    if (this.state !== 'open') return;
    this.state = 'closing';
    this.enqueueBatch();
    if (this.isBusy) {
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, CLOSE_GRACE_MS);
        this.onIdle = (): void => resolve(clearTimeout(timer));
      });
    }
    this.state = 'closed';
    const lost = this.queue
      .splice(0)
      .reduce((sum, bytes, index) => sum + countLines(bytes, index === 0 ? this.offset : 0), 0);
    if (lost > 0) this.options.onDrop?.(lost);
    if (!this.isBusy) this.writeNext();
  }

  private enqueueBatch(): void {
    clearTimeout(this.gatherTimer);
    this.gatherTimer = undefined;
    if (this.batch === '') return;
    const bytes = Buffer.from(this.batch);
    this.batch = '';
    this.queue.push(bytes);
    this.queuedBytes += bytes.length;
    if (!this.isBusy) this.writeNext();
  }

  private writeNext(): void {
    if (this.nextFd !== undefined) this.adopt(this.nextFd);
    const [first] = this.queue;
    this.isBusy = first !== undefined;
    if (!first) {
      this.passTurn();
      return this.state === 'closed' ? closeDescriptor(this.fd) : this.onIdle?.();
    }
    const sinks = this.joinTurns();
    if (sinks[0] !== this) return;
    // One buffer at a time soon ends on a whole line, where the next sink can take over.
    const rest = sinks.length > 1 ? [] : this.queue.slice(1, MAX_BUFFERS_PER_WRITE);
    writev(this.fd, [first.subarray(this.offset), ...rest], (error, written) => {
      this.isFailing = error !== null && codeOf(error) !== 'EAGAIN';
      if (!error) {
        this.advance(written);
        if (this.offset === 0) this.passTurn();
        return this.writeNext();
      }
      const isFull = codeOf(error) === 'EAGAIN';
      if (!isFull) this.options.onError?.(error);
      setTimeout(() => this.writeNext(), isFull ? FULL_PIPE_RETRY_MS : FAILED_WRITE_RETRY_MS).unref();
    });
  }

  private joinTurns(): LineSink[] {
    const sinks = turns.get(this.identity) ?? [];
    if (!sinks.includes(this)) sinks.push(this);
    turns.set(this.identity, sinks);
    return sinks;
  }

  private passTurn(): void {
    const sinks = turns.get(this.identity);
    if (sinks?.[0] !== this) return;
    sinks.shift();
    const [next] = sinks;
    if (next) next.writeNext();
    else turns.delete(this.identity);
  }

  private advance(written: number): void {
    this.offset += written;
    for (let [first] = this.queue; first && this.offset >= first.length; [first] = this.queue) {
      this.offset -= first.length;
      this.queuedBytes -= first.length;
      this.queue.shift();
    }
  }

  private adopt(fd: number): void {
    const [first] = this.queue;
    const identity = identityOf(fd);
    if (identity !== this.identity) {
      // Another file must get the whole of a line that the old one took only part of.
      if (first && this.offset > 0) this.offset = first.lastIndexOf(NEWLINE, this.offset - 1) + 1;
      this.passTurn();
      this.identity = identity;
    }
    if (fd !== this.fd) closeDescriptor(this.fd);
    this.fd = fd;
    this.nextFd = undefined;
  }
}

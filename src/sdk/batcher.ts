import type { Writable } from 'node:stream';
import { MAX_STREAM_MESSAGE_BYTES } from './wire.js';

/**
 * Sends what is waiting at the end of an event-loop turn as one message. Each part is a batch of one, already encoded:
 * protobuf reads concatenated messages as their merge, so a part is encoded once and its size is exact.
 */
export class Batcher {
  private readonly parts = new Set<Buffer>();
  private scheduled = false;
  private ending = false;

  constructor(private readonly stream: Writable) {
    stream.on('drain', this.flush);
  }

  add(part: Buffer): void {
    this.parts.add(part);
    this.schedule();
  }

  /** Takes a part back. False if it has been sent. */
  withdraw(part: Buffer): boolean {
    return this.parts.delete(part);
  }

  /** Ends the stream once all has been sent. */
  end(): void {
    this.ending = true;
    this.schedule();
  }

  private schedule(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    setImmediate(this.flush);
  }

  private readonly flush = (): void => {
    this.scheduled = false;
    if (!this.stream.writable) return this.parts.clear();
    // Parts wait here while the peer is not reading, where they can still be withdrawn.
    while (this.parts.size > 0 && !this.stream.writableNeedDrain) {
      const batch: Buffer[] = [];
      let size = 0;
      for (const part of this.parts) {
        if (batch.length > 0 && size + part.length > MAX_STREAM_MESSAGE_BYTES) break;
        batch.push(part);
        size += part.length;
        this.parts.delete(part);
      }
      this.stream.write(Buffer.concat(batch, size));
    }
    if (this.ending && this.parts.size === 0) this.stream.end();
  };
}

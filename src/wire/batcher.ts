import type { Writable } from 'node:stream';
import { PluginError } from './status.js';
import { MAX_STREAM_MESSAGE_BYTES } from './methods.js';

/** Bounds what is encoded in vain when a batch turns out too large. */
const MAX_ITEMS = 64;

export interface BatcherOptions<Item> {
  encode(items: Item[]): Buffer;
  /** Gets an item that is too large for a message of its own, or cannot be encoded. */
  onUnsendable(item: Item, error: unknown): void;
}

/** Sends what is waiting at the end of an event-loop turn, in as few messages as the size limit allows. */
export class Batcher<Item> {
  private readonly waiting = new Set<Item>();
  private scheduled = false;
  private ending = false;

  constructor(
    private readonly stream: Writable,
    private readonly options: BatcherOptions<Item>,
  ) {
    stream.on('drain', this.flush);
  }

  add(item: Item): void {
    this.waiting.add(item);
    this.schedule();
  }

  /** Takes an item back. False if it has been sent. */
  withdraw(item: Item): boolean {
    return this.waiting.delete(item);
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
    if (!this.stream.writable) return this.waiting.clear();
    // Items wait here while the peer is not reading, where they can still be withdrawn.
    while (this.waiting.size > 0 && !this.stream.writableNeedDrain) {
      const batch: Item[] = [];
      for (const item of this.waiting) {
        this.waiting.delete(item);
        if (batch.push(item) === MAX_ITEMS) break;
      }
      this.send(batch);
    }
    if (this.ending && this.waiting.size === 0) this.stream.end();
  };

  /** A batch that cannot go is halved, until the items that are the cause stand alone. */
  private send(batch: Item[]): void {
    try {
      const message = this.options.encode(batch);
      if (message.length > MAX_STREAM_MESSAGE_BYTES) throw new PluginError('INTERNAL', 'the message is over 1 MiB');
      this.stream.write(message);
    } catch (error) {
      const rest = batch.splice(Math.ceil(batch.length / 2));
      if (rest.length === 0) return batch.forEach((item) => this.options.onUnsendable(item, error));
      this.send(batch);
      this.send(rest);
    }
  }
}

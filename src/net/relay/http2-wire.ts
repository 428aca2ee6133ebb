/** Stands between a socket and Node's HTTP/2 client, to keep one stream's trouble from ending or stalling the others. */
import { Duplex } from 'node:stream';
import type { TLSSocket } from 'node:tls';

/** Several times the heads of all its streams, which are nearly all that it sends. */
const MAX_UNSENT_BYTES = 4 * 2 ** 20;
const HEAD = { bytes: 9, lengthBytes: 3, typeAt: 3, streamAt: 5 };
const TYPES = { data: 0, goaway: 7, windowUpdate: 8 };
const GOAWAY = { codeAt: 13, minBytes: 17 };
const WINDOW_UPDATE_BYTES = 4;

/** If the server breaks the protocol, Node sends this and stops reading, but emits nothing and leaves its streams open. */
function isFatalGoaway(frame: Buffer): boolean {
  return (
    frame.length >= GOAWAY.minBytes && frame[HEAD.typeAt] === TYPES.goaway && frame.readUInt32BE(GOAWAY.codeAt) !== 0
  );
}

/** Lets the server send so many more bytes on the connection. */
function windowUpdate(bytes: number): Buffer {
  const frame = Buffer.alloc(HEAD.bytes + WINDOW_UPDATE_BYTES);
  frame.writeUIntBE(WINDOW_UPDATE_BYTES, 0, HEAD.lengthBytes);
  frame[HEAD.typeAt] = TYPES.windowUpdate;
  frame.writeUInt32BE(bytes, HEAD.bytes);
  return frame;
}

/**
 * Given the socket itself, Node's HTTP/2 stops reading during each write, and is never told if that write meets a reset.
 * It would then miss the end of the connection, and its streams would hang.
 */
export class Http2Wire extends Duplex {
  /**
   * The streams whose data is dropped here. Node 24 ends the whole connection after 1,000 frames for streams that it has
   * reset, and one busy log can have that many on their way.
   */
  readonly cancelled = new Set<number>();
  private partialHead = Buffer.alloc(0);
  private frameBytesLeft = 0;
  private isDropping = false;

  constructor(
    private readonly socket: TLSSocket,
    private readonly onBroken: () => void,
  ) {
    // What waits here has passed the filter already, so it is kept to one chunk.
    super({ readableHighWaterMark: 1 });
    socket.on('data', (chunk: Buffer) => {
      const kept = this.dropCancelled(chunk);
      if (kept.length > 0 && !this.push(kept)) socket.pause();
    });
    socket.on('end', () => this.push(null));
  }

  override _read(): void {
    this.socket.resume();
  }

  override _write(frame: Buffer, _: BufferEncoding, done: () => void): void {
    this.send(frame);
    // Node writes each frame by itself.
    if (isFatalGoaway(frame)) this.onBroken();
    // To wait for the socket would stop the reading too.
    done();
  }

  private send(frame: Buffer): void {
    const { socket } = this;
    if (socket.writable) socket.write(frame);
    if (socket.writableLength > MAX_UNSENT_BYTES) socket.destroy();
  }

  private dropCancelled(chunk: Buffer): Buffer {
    let rest = this.partialHead.length > 0 ? Buffer.concat([this.partialHead, chunk]) : chunk;
    let droppedBytes = 0;
    const kept: Buffer[] = [];
    while (rest.length >= (this.frameBytesLeft > 0 ? 1 : HEAD.bytes)) {
      if (this.frameBytesLeft === 0) {
        const length = rest.readUIntBE(0, HEAD.lengthBytes);
        this.frameBytesLeft = HEAD.bytes + length;
        this.isDropping = rest[HEAD.typeAt] === TYPES.data && this.cancelled.has(rest.readUInt32BE(HEAD.streamAt));
        if (this.isDropping) droppedBytes += length;
      }
      const part = rest.subarray(0, this.frameBytesLeft);
      if (!this.isDropping) kept.push(part);
      this.frameBytesLeft -= part.length;
      rest = rest.subarray(part.length);
    }
    this.partialHead = Buffer.from(rest);
    // Node never sees those bytes, so it would not give their part of the window back.
    if (droppedBytes > 0) this.send(windowUpdate(droppedBytes));
    return Buffer.concat(kept);
  }
}

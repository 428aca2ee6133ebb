/**
 * How much memory a connection or a request holds. Node cannot say, so these are estimates, which the benchmark
 * `proxy-memory` checks. The process's own size would not do: it stays large after the clients have gone.
 */
import type { Socket } from 'node:net';
import type { Readable, Writable } from 'node:stream';
import type { Carrier } from '../../net/relay/messages.js';
import type { Exchange } from '../http/exchange.js';
import { MAX_HEADER_BYTES } from './headers.js';

const KIB = 1024;
const CONNECTION_BYTES = 56 * KIB;
/**
 * Most of this is the request's own TLS connection to the apiserver. A watch that shares one takes far less while it is
 * quiet, but as much when a burst comes on all watches at once, which is too late to turn any away.
 */
const REQUEST_BYTES = 76 * KIB;
/** A request's headers are held as they came, as they were checked, and as they were sent on. */
const HEADER_COPIES = 3;
/** Node sets a buffer aside for even a quiet connection. It takes no memory until a burst comes, and then all do at once. */
const MIN_TLS_BUFFER_BYTES = 32 * KIB;
const MAX_TLS_BUFFER_BYTES = 128 * KIB;
/** What a chunk takes besides its data. A pod can send a log one byte at a time. */
const CHUNK_BYTES = 256;
/**
 * The most that a connection can hold with no request open. Thousands can grow to this before any timer runs, so it is set
 * aside for each one until someone has logged in on it.
 */
const STRANGER_BYTES = CONNECTION_BYTES + MAX_TLS_BUFFER_BYTES + MAX_HEADER_BYTES;

/** Node has no documented way to ask. */
function countChunks(stream: Readable): number {
  const chunks = 'readableBuffer' in stream ? stream.readableBuffer : undefined;
  const count = chunks instanceof Object && 'length' in chunks ? Number(chunks.length) : 0;
  return Math.min(count, stream.readableLength);
}

/** The buffers of a TLS connection grow to fit its largest burst of data, and never shrink. */
class TlsBuffers {
  private seen: number;
  private size = MIN_TLS_BUFFER_BYTES;

  constructor(private readonly socket: Socket) {
    this.seen = this.traffic;
  }

  /** What has passed since the last call counts as one burst. */
  measure(): number {
    const { traffic } = this;
    this.size = Math.min(MAX_TLS_BUFFER_BYTES, Math.max(this.size, traffic - this.seen));
    this.seen = traffic;
    return this.size;
  }

  private get traffic(): number {
    return this.socket.bytesRead + this.socket.bytesWritten;
  }
}

/** Something that holds memory for a client. */
export interface Footprint {
  readonly source: string;
  /** As last measured. */
  readonly bytes: number;
  measure(elapsedMs: number): void;
  end(): void;
}

const hasLogin = ({ username }: RequestFootprint): boolean => username !== '';

export class ConnectionFootprint implements Footprint {
  bytes = STRANGER_BYTES;
  private readonly requests = new Set<RequestFootprint>();
  private hasLogin = false;
  private readonly buffers: TlsBuffers;
  private parsedUpTo = 0;

  constructor(
    readonly source: string,
    private readonly socket: Socket,
  ) {
    this.buffers = new TlsBuffers(socket);
  }

  /** Whatever comes after this may be the start of a request's headers, which Node holds until they are whole. */
  markParsed(): void {
    this.parsedUpTo = Math.max(this.parsedUpTo, this.socket.bytesRead);
  }

  get openRequests(): number {
    return this.requests.size;
  }

  addRequest(request: RequestFootprint, { upgrade }: Exchange): void {
    this.requests.add(request);
    // No further request can come on the connection of a tunnel.
    if (upgrade) this.parsedUpTo = Infinity;
  }

  removeRequest(request: RequestFootprint): void {
    this.requests.delete(request);
    this.hasLogin ||= hasLogin(request);
  }

  measure(): void {
    const unparsed = Math.min(MAX_HEADER_BYTES, Math.max(0, this.socket.bytesRead - this.parsedUpTo));
    const held = CONNECTION_BYTES + this.buffers.measure() + unparsed;
    this.hasLogin ||= [...this.requests].some(hasLogin);
    this.bytes = this.hasLogin ? held : STRANGER_BYTES;
  }

  end(): void {
    this.socket.destroy();
  }
}

/** A reply or a tunnel on its way to the client. */
interface Flow {
  /** Each stage that holds data which the client has not got. */
  from: Readable[];
  to: Writable;
}

export class RequestFootprint implements Footprint {
  bytes: number;
  /** The part of `bytes` that waits for the client to read it. */
  unreadBytes = 0;
  /** The part that waits for the apiserver to read it. */
  unsentBytes = 0;
  stalledMs = 0;
  /** The longest stall after which the client read on. A slow reader has such stalls, and a dead one has none. */
  longestPauseMs = 0;
  username = '';
  private readonly fixedBytes: number;
  private carrier: Carrier | undefined;
  private buffers: TlsBuffers | undefined;
  private flow: Flow | undefined;
  private hasMoved = true;
  /** Since the client last had all that was written to it. */
  private chunksWritten = 0;

  constructor(
    readonly source: string,
    private readonly exchange: Exchange,
    headerBytes: number,
    private readonly onRelayed: (bytes: number) => void,
  ) {
    this.fixedBytes = REQUEST_BYTES + HEADER_COPIES * headerBytes;
    this.bytes = this.fixedBytes + MIN_TLS_BUFFER_BYTES;
  }

  useUpstream(carrier: Carrier): void {
    this.carrier = carrier;
    this.buffers = carrier.socket && new TlsBuffers(carrier.socket);
  }

  /** Call it once `from` has been piped to the client. */
  follow(from: Readable, to: Writable): void {
    const incoming = this.carrier?.incoming;
    this.flow = { from: incoming && incoming !== from ? [from, incoming] : [from], to };
    from.prependListener('data', () => {
      this.chunksWritten = to.writableLength === 0 ? 1 : this.chunksWritten + 1;
    });
    from.on('data', (chunk: Buffer) => {
      this.hasMoved = true;
      this.longestPauseMs = Math.max(this.longestPauseMs, this.stalledMs);
      this.onRelayed(chunk.length + CHUNK_BYTES);
    });
  }

  measure(elapsedMs: number): void {
    const { flow } = this;
    const { socket, outgoing } = this.carrier ?? {};
    const unwritten = flow?.to.writableLength ?? 0;
    this.unreadBytes = flow?.from.reduce((sum, stage) => sum + stage.readableLength, unwritten) ?? 0;
    const uploadBytes = outgoing ? outgoing.writableLength + outgoing.readableLength : 0;
    this.unsentBytes = this.exchange.body.readableLength + uploadBytes + (socket?.writableLength ?? 0);
    this.stalledMs = unwritten > 0 && !this.hasMoved ? this.stalledMs + elapsedMs : 0;
    this.hasMoved = false;
    const bufferBytes = this.buffers?.measure() ?? MIN_TLS_BUFFER_BYTES;
    const unwrittenChunks = Math.min(this.chunksWritten, unwritten);
    const chunks = flow?.from.reduce((sum, stage) => sum + countChunks(stage), unwrittenChunks) ?? 0;
    this.bytes = this.fixedBytes + bufferBytes + this.unreadBytes + this.unsentBytes + chunks * CHUNK_BYTES;
  }

  end(): void {
    this.exchange.abort();
  }
}

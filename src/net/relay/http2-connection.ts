import { type ClientHttp2Session, type ClientHttp2Stream, connect, type Settings } from 'node:http2';
import type { TLSSocket } from 'node:tls';
import { IDLE_MS, type RequestHead } from '../connection-pool.js';
import { receiveReply } from './http2-call.js';
import { Http2Wire } from './http2-wire.js';
import type { Reply, Sending } from './messages.js';

/** Even if the server allows more, so that the loss of one connection ends no more than these. */
export const MAX_STREAMS = 100;
/** As in client-go, a connection is pinged after two of these in silence, and given up after a third. */
export const CHECK_EVERY_MS = 15_000;
/** What the server may send on a stream that nobody reads. */
const STREAM_WINDOW_BYTES = 64 * 1024;
/** With room for every stream's window, so that a busy stream does not slow the others. */
const CONNECTION_WINDOW_BYTES = 2 * MAX_STREAMS * STREAM_WINDOW_BYTES;
/** A server takes many streams that are dropped unanswered for an attack, and ends the connection with all its others. */
const MAX_UNANSWERED_STREAMS = 50;
/** A load balancer may do the same after 1,000 resets of any kind. */
const MAX_CANCELLED_STREAMS = 500;
/** As in Node's HTTP/1.1 client. Its HTTP/2 client would fail a reply with over 128. */
const MAX_REPLY_HEADERS = 2000;

/** One HTTP/2 connection. It ends when it is dead, has been idle, or takes no new streams and its last has closed. */
export class Http2Connection {
  /** Resolves when the server has sent its settings, or the connection has closed. */
  readonly settled: Promise<void>;
  /** How many streams the server allows at once. It is 0 until the server has said. */
  limit = 0;
  streams = 0;
  private readonly session: ClientHttp2Session;
  private readonly wire: Http2Wire;
  private readonly timer = setInterval(() => this.check(), CHECK_EVERY_MS).unref();
  private isRetired = false;
  private unansweredStreams = 0;
  private bytesRead = 0;
  private silentChecks = 0;
  private idleChecks = 0;

  constructor(
    private readonly server: URL,
    private readonly socket: TLSSocket,
  ) {
    this.wire = new Http2Wire(socket, () => this.end());
    this.session = connect(server.origin, {
      createConnection: () => this.wire,
      maxHeaderListPairs: MAX_REPLY_HEADERS,
      settings: { enablePush: false, initialWindowSize: STREAM_WINDOW_BYTES },
    });
    // Each stream reports the failure for itself.
    this.session.on('error', () => this.end());
    this.session.on('goaway', () => this.retire());
    this.session.on('remoteSettings', ({ maxConcurrentStreams = MAX_STREAMS }: Settings) => {
      this.limit = Math.min(MAX_STREAMS, maxConcurrentStreams);
    });
    this.session.once('remoteSettings', () => {
      if (!this.session.destroyed) this.session.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
    });
    // What the server sent before it hung up may finish a reply, so that is read first.
    this.wire.on('end', () => this.end());
    socket.on('close', () => socket.readableEnded || this.end());
    this.settled = new Promise((resolve) => {
      this.session.once('remoteSettings', () => resolve());
      socket.once('close', () => resolve());
    });
  }

  /** False once it will take no further stream. */
  get isOpen(): boolean {
    return !this.isRetired && !this.session.closed && !this.session.destroyed && !this.socket.destroyed;
  }

  get hasRoom(): boolean {
    return this.isOpen && this.streams < this.limit;
  }

  /** Resolves once the reply has begun, or with undefined if this connection gives none. */
  async send({ method, target, headers }: RequestHead, sending: Sending): Promise<Reply | undefined> {
    // Node's own authority has the port 443 and an IPv6 address with no brackets, which a load balancer may refuse.
    const sent = { ...headers, ':method': method, ':authority': this.server.host, ':path': target };
    let stream: ClientHttp2Stream;
    try {
      stream = this.session.request(sent, { endStream: true });
    } catch {
      // Node refuses to repeat some headers, such as User-Agent.
      return undefined;
    }
    this.streams++;
    this.idleChecks = 0;
    stream.on('close', () => {
      if (--this.streams === 0 && !this.isOpen) this.end();
    });
    sending.closed.onCancel(() => this.noteCancelled(stream));
    const reply = await receiveReply(stream, sending);
    if (!reply && ++this.unansweredStreams >= MAX_UNANSWERED_STREAMS) this.retire();
    return reply;
  }

  /** Lets open streams finish, and takes no more. */
  retire(): void {
    this.isRetired = true;
    if (this.streams === 0) this.end();
  }

  private noteCancelled({ id, closed }: ClientHttp2Stream): void {
    if (closed || id === undefined) return;
    if (this.wire.cancelled.add(id).size >= MAX_CANCELLED_STREAMS) this.retire();
  }

  private end(): void {
    this.isRetired = true;
    clearInterval(this.timer);
    // Node can abort the process if a session is destroyed while it handles a frame.
    setImmediate(() => {
      this.session.destroy();
      // Node would wait for the server to close its side, which a dead one never does.
      this.socket.destroy();
    });
  }

  /** It counts checks and not time, so that a pause of this process is not held against the server. */
  private check(): void {
    const { session, socket } = this;
    this.silentChecks = socket.bytesRead === this.bytesRead ? this.silentChecks + 1 : 0;
    this.bytesRead = socket.bytesRead;
    this.idleChecks = this.streams === 0 ? this.idleChecks + 1 : 0;
    const isIdle = this.idleChecks * CHECK_EVERY_MS >= IDLE_MS;
    if (isIdle || this.silentChecks > 1 || session.destroyed) return this.end();
    if (this.silentChecks === 0) return;
    // Node sends no ping after a GOAWAY, though watches stay open. The server must answer settings too.
    if (session.closed) session.settings({ enablePush: false });
    else session.ping(() => undefined);
  }
}

import type { IncomingHttpHeaders } from 'node:http';
import { Socket } from 'node:net';
import { type Duplex, PassThrough, Readable } from 'node:stream';
import type { Dispatcher } from 'undici';
import type { RequestHead } from '../connection-pool.js';
import { BUFFER_BYTES, cancelledError, type Reply, ReplyBody, type Sending, type Switched } from './messages.js';

type RepeatedHeaders = Record<string, string | string[] | undefined>;

/** These cannot be lists, so the first line counts, as in Node's own client. */
const SINGLE_VALUED = /^(age|content-length|content-type|etag|expires|last-modified|location|retry-after|server)$/;

/** Node's HTTP/2 server throws if it is given a list for any of some 40 headers. */
function joinRepeated(headers: RepeatedHeaders): IncomingHttpHeaders {
  for (const name in headers) {
    const values = headers[name];
    if (!Array.isArray(values) || name === 'set-cookie') continue;
    headers[name] = SINGLE_VALUED.test(name) ? values[0] : values.join(', ');
  }
  return headers;
}

/** undici destroys a body that it has done with, which would end the client's stream before its reply. */
function shield(body: Readable): PassThrough {
  const copy = new PassThrough({ highWaterMark: BUFFER_BYTES });
  copy.on('error', () => undefined).on('close', () => body.unpipe(copy).resume());
  return body.pipe(copy);
}

/** Names and values in turn. undici would take an object whose `__proto__` is a list for that list. */
function toLines({ headers }: RequestHead): string[] {
  const lines: string[] = [];
  for (const [name, value] of Object.entries(headers)) {
    if (Array.isArray(value)) for (const item of value) lines.push(name, item);
    else if (value !== undefined) lines.push(name, String(value));
  }
  return lines;
}

/** The connection that a call has to itself. */
export interface CallConnection {
  readonly client: Dispatcher;
  readonly socket: Socket | undefined;
  /** The call is over, and another may use the connection. */
  release(): void;
}

/** One request over HTTP/1.1, from its sending to the end of its reply. undici calls the methods that start with `on`. */
export class Http1Call implements Dispatcher.DispatchHandler {
  private upload: PassThrough | undefined;
  private body: ReplyBody | undefined;
  private bytesLeft = Infinity;
  private isOver = false;

  constructor(
    private readonly connection: CallConnection,
    private readonly sending: Sending,
    private readonly resolve: (reply: Reply | Switched) => void,
    private readonly reject: (error: Error) => void,
  ) {}

  start(head: RequestHead): void {
    const { body, upgrade } = this.sending;
    const { method, target: path } = head;
    const sent = body instanceof Readable ? (this.upload = shield(body)) : body;
    // Unless told, undici closes the connection after a DELETE with a body, which is how kubectl deletes.
    const reset = upgrade !== undefined || method === 'HEAD';
    this.connection.client.dispatch({ method, path, headers: toLines(head), body: sent, upgrade, reset }, this);
  }

  onRequestStart(): void {
    const { socket } = this.connection;
    this.sending.onCarrier({ socket, incoming: socket, outgoing: this.upload });
    this.sending.closed.onCancel(() => {
      // After undici's own abort, a socket that was closing already could make it throw where nothing can catch that.
      if (!this.isOver) socket?.destroy(cancelledError());
    });
  }

  onRequestUpgrade(_: Dispatcher.DispatchController, status: number, headers: RepeatedHeaders, socket: Duplex): void {
    this.isOver = true;
    if (!(socket instanceof Socket)) throw new Error('the upgraded connection is not a socket');
    this.sending.closed.onCancel(() => socket.destroy());
    this.resolve({ status, headers: joinRepeated(headers), socket });
  }

  onResponseStart(controller: Dispatcher.DispatchController, status: number, repeated: RepeatedHeaders): void {
    if (status < 200) return;
    const headers = joinRepeated(repeated);
    this.bytesLeft = Number(headers['content-length'] ?? Infinity);
    this.body = new ReplyBody(() => {
      // All of undici's connections share one parser, which throws if it is entered while it runs.
      if (controller.paused) queueMicrotask(() => this.isOver || controller.resume());
    });
    this.resolve({ status, headers, body: this.body });
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    // An empty chunk would end the stream's reading, with no call to ask for more.
    if (chunk.length === 0) return;
    this.bytesLeft -= chunk.length;
    // Paused on the last byte, undici would take the server's closing of the connection for a cut reply.
    if (!this.body?.push(chunk) && this.bytesLeft > 0) controller.pause();
  }

  onResponseEnd(): void {
    this.isOver = true;
    this.body?.finish();
    // undici would go on waiting to send the rest if the pool closes the connection first.
    this.upload?.destroy();
    this.connection.release();
  }

  onResponseError(_: Dispatcher.DispatchController, error: Error): void {
    if (this.isOver) return;
    this.isOver = true;
    // Without an error, undici would take the closing for the end of a reply that has no length.
    this.connection.socket?.destroy(error);
    this.upload?.destroy();
    if (this.body) this.body.destroy(error);
    else this.reject(error);
  }
}

import { STATUS_CODES, type IncomingMessage, type OutgoingHttpHeaders, type ServerResponse } from 'node:http';
import { constants, type IncomingHttpHeaders, type ServerHttp2Stream } from 'node:http2';
import type { Duplex, Readable, Writable } from 'node:stream';
import { onStreamClose } from '../../net/stream-close.js';

/** One client's request and the way back to it: over HTTP/2, over HTTP/1.1, or on a socket that asks for an upgrade. */
export interface Exchange {
  readonly method: string;
  /** The path and query, as they were sent. */
  readonly target: string;
  readonly rawHeaders: readonly string[];
  readonly remoteAddress: string;
  /** Undefined for a request with no body. */
  readonly body: Readable | undefined;
  /** Undefined for a body of unknown length. */
  readonly bodyLength: string | undefined;
  /** Set when the client asks to change protocol. */
  readonly upgrade?: { protocol: string; socket: Duplex };
  /** Sends the status and headers at once, so that a quiet watch starts. The body is written to the result. */
  respond(status: number, headers: OutgoingHttpHeaders): Writable;
  /** Ends it so that the client sees a failure, and not a shorter reply. */
  abort(): void;
  /** Calls `listener` after the reply, or when the client hangs up. It may be called twice. */
  onClose(listener: () => void): void;
}

function ignore(): void {
  // An error means that the client has gone, which "close" reports.
}

export class Http2Exchange implements Exchange {
  readonly method: string;
  readonly target: string;
  readonly body: Readable | undefined;
  readonly bodyLength: string | undefined;

  constructor(
    private readonly stream: ServerHttp2Stream,
    headers: IncomingHttpHeaders,
    readonly rawHeaders: readonly string[],
    readonly remoteAddress: string,
  ) {
    this.method = headers[':method'] ?? '';
    this.target = headers[':path'] ?? '';
    this.body = stream.endAfterHeaders ? undefined : stream;
    this.bodyLength = headers['content-length'];
    stream.on('error', ignore);
  }

  respond(status: number, headers: OutgoingHttpHeaders): Writable {
    const { stream } = this;
    stream.respond({ ...headers, ':status': status });
    // A stream stays open until its body has been read, so the client is asked to stop sending one that nobody wants.
    if (this.body && !stream.readableEnded) {
      stream.once('finish', () => setImmediate(() => stream.resume().close(constants.NGHTTP2_NO_ERROR)));
    }
    return stream;
  }

  abort(): void {
    // Without an error, HTTP/2 would report a clean end.
    this.stream.destroy(new Error('the proxy ended the stream'));
  }

  onClose(listener: () => void): void {
    // "aborted" comes before the "end" that Node emits for a body that was cut short.
    onStreamClose(this.stream.on('aborted', listener), listener);
  }
}

abstract class Http1Request {
  readonly method: string;
  readonly target: string;
  readonly rawHeaders: readonly string[];
  readonly remoteAddress: string;
  readonly body: Readable | undefined;
  readonly bodyLength: string | undefined;

  constructor(request: IncomingMessage) {
    this.method = request.method ?? '';
    this.target = request.url ?? '';
    this.rawHeaders = request.rawHeaders;
    this.remoteAddress = request.socket.remoteAddress ?? '';
    const { 'content-length': length, 'transfer-encoding': encoding } = request.headers;
    this.body = encoding !== undefined || Number(length) > 0 ? request : undefined;
    this.bodyLength = encoding === undefined ? length : undefined;
    request.on('error', ignore);
  }
}

export class Http1Exchange extends Http1Request implements Exchange {
  constructor(
    private readonly request: IncomingMessage,
    private readonly response: ServerResponse,
  ) {
    super(request);
  }

  respond(status: number, headers: OutgoingHttpHeaders): Writable {
    // An empty Buffer sends the headers byte for byte, where flushHeaders() would encode them again.
    this.response.writeHead(status, headers);
    if (headers['content-length'] === undefined) this.response.write(Buffer.alloc(0));
    return this.response;
  }

  abort(): void {
    this.request.socket.destroy();
  }

  onClose(listener: () => void): void {
    // A pipelined response that still waits for its turn is not told when the socket closes.
    const { socket } = this.request;
    socket.setMaxListeners(0).on('close', listener);
    this.response.on('close', () => {
      socket.off('close', listener);
      listener();
    });
  }
}

/** How long a client may keep its side of an upgraded socket open after it has been sent the last byte. */
const LINGER_MS = 10_000;

/** Node hands over the bare socket, so the reply is written by hand, and the socket serves no further request. */
export class UpgradeExchange extends Http1Request implements Exchange {
  readonly upgrade: { protocol: string; socket: Duplex };

  constructor(request: IncomingMessage, socket: Duplex, head: Buffer) {
    super(request);
    this.upgrade = { protocol: request.headers.upgrade ?? '', socket };
    socket.on('error', ignore);
    // These bytes go nowhere unless the apiserver agrees to the upgrade.
    if (head.length > 0) socket.unshift(head);
    socket.on('finish', () => {
      // Closing on unread data would reset the connection, and the client could lose the end of the reply.
      socket.unpipe().resume();
      const timer = setTimeout(() => socket.destroy(), LINGER_MS);
      socket.on('close', () => clearTimeout(timer));
    });
  }

  respond(status: number, headers: OutgoingHttpHeaders): Writable {
    const lines = Object.entries({ connection: 'close', ...headers }).flatMap(([name, values]) =>
      [values ?? []].flat().map((value) => `${name}: ${value}\r\n`),
    );
    const { socket } = this.upgrade;
    socket.write(`HTTP/1.1 ${status} ${STATUS_CODES[status] ?? ''}\r\n${lines.join('')}\r\n`, 'latin1');
    return socket;
  }

  abort(): void {
    this.upgrade.socket.destroy();
  }

  onClose(listener: () => void): void {
    this.upgrade.socket.on('close', listener);
  }
}

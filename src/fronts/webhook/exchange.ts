import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import { constants, type ServerHttp2Stream } from 'node:http2';
import type { Readable } from 'node:stream';
import { onStreamClose } from '../../net/stream-close.js';
import type { Reply } from './reply.js';

/** One request and its reply, in either version of HTTP. */
export interface Exchange {
  readonly method: string | undefined;
  readonly url: string;
  readonly headers: IncomingHttpHeaders;
  readonly body: Readable;
  /** Does nothing if the caller has gone. */
  send(reply: Reply): void;
  /** Called once, after the reply or when the caller hangs up. */
  onClose(listener: () => void): void;
}

function ignore(): void {
  // A reset is the caller leaving, which "close" reports.
}

export class Http2Exchange implements Exchange {
  readonly method: string | undefined;
  readonly url: string;

  constructor(
    readonly body: ServerHttp2Stream,
    readonly headers: IncomingHttpHeaders & { ':method'?: string; ':path'?: string },
  ) {
    this.method = headers[':method'];
    this.url = headers[':path'] ?? '';
    body.on('error', ignore);
  }

  send({ status, body }: Reply): void {
    const stream = this.body;
    if (stream.destroyed || stream.closed) return;
    stream.respond({ ':status': status, 'content-type': 'application/json' });
    if (this.method === 'HEAD') return;
    // After end(body), Node closes the stream before the write completes, and builds an error with a stack each time.
    if (stream.readableEnded) stream.write(body, () => stream.end());
    // This asks the caller to stop sending a body that nobody will read.
    else stream.resume().end(body, () => setImmediate(() => stream.close(constants.NGHTTP2_NO_ERROR)));
  }

  onClose(listener: () => void): void {
    onStreamClose(this.body, listener);
  }
}

export class Http1Exchange implements Exchange {
  readonly method: string | undefined;
  readonly url: string;
  readonly headers: IncomingHttpHeaders;

  constructor(
    readonly body: IncomingMessage,
    private readonly response: ServerResponse,
    private readonly mayKeepAlive: () => boolean,
  ) {
    this.method = body.method;
    this.url = body.url ?? '';
    this.headers = body.headers;
    body.on('error', ignore);
  }

  send({ status, body }: Reply): void {
    // After other early replies Node discards the rest of the body: closing on unread data could lose the reply.
    if (status === 408 || !this.mayKeepAlive()) this.response.setHeader('connection', 'close');
    this.response.writeHead(status, { 'content-type': 'application/json', 'content-length': Buffer.byteLength(body) });
    this.response.end(body);
  }

  onClose(listener: () => void): void {
    // A pipelined response that still waits for its turn is not told when the socket closes.
    const { socket } = this.body;
    let isOpen = true;
    const closed = (): void => {
      socket.off('close', closed);
      if (isOpen) listener();
      isOpen = false;
    };
    socket.setMaxListeners(0).on('close', closed);
    this.response.on('close', closed);
  }
}

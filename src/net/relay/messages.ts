/** A relayed request and its reply, in the same form for both versions of HTTP. */
import type { IncomingHttpHeaders } from 'node:http';
import type { Socket } from 'node:net';
import { type Duplex, Readable } from 'node:stream';
import type { Cancellation } from '../../support/cancellation.js';

/** Node 24's default is four times this, for each reply that a client does not read. */
export const BUFFER_BYTES = 16 * 1024;

/** Where a request's data waits on its way to the server and back. */
export interface Carrier {
  /** Unset if other requests share the connection. */
  socket?: Socket | undefined;
  /** Holds the part of the reply that its body has not taken yet. */
  incoming: Readable | undefined;
  /** Holds the part of the request's body that the socket has not taken yet. */
  outgoing?: Duplex | undefined;
}

/** All of a request but its head. */
export interface Sending {
  /** A stream is never destroyed. If the server stops reading it, the rest is read and dropped. */
  body?: Buffer | Readable | undefined;
  /** The protocol to switch to. */
  upgrade?: string | undefined;
  /** Ends the request and its reply. The caller must cancel it in the end, unless it reads the whole reply. */
  closed: Cancellation;
  /** Called for each connection that the request is sent on. */
  onCarrier(carrier: Carrier): void;
}

/** A reply's body. It ends only if the server ended it; one that is cut short closes with an error. */
export class ReplyBody extends Readable {
  /** Whether the server has sent all of it, though some may be unread. */
  isWhole = false;

  constructor(private readonly askForMore: () => void) {
    super({ highWaterMark: BUFFER_BYTES });
    // It can fail before its reader has it.
    this.on('error', () => undefined);
  }

  override _read(): void {
    this.askForMore();
  }

  finish(): void {
    this.isWhole = true;
    this.push(null);
  }
}

export interface Reply {
  status: number;
  /** As in Node's own client: names are in lower case, and only `set-cookie` is a list. */
  headers: IncomingHttpHeaders;
  body: ReplyBody;
}

/** The server has agreed to an upgrade. */
export interface Switched {
  status: number;
  headers: IncomingHttpHeaders;
  socket: Socket;
}

export function cancelledError(): Error {
  return new Error('the request was cancelled');
}

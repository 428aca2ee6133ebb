import type { Socket } from 'node:net';
import type { buildConnector } from 'undici';
import Client from 'undici/lib/dispatcher/client.js';
import type { Cancellation } from '../../support/cancellation.js';
import { messageOf } from '../../support/errors.js';
import { type ConnectionPool, IDLE_MS, type RequestHead } from '../connection-pool.js';
import { type CallConnection, Http1Call } from './http1-call.js';
import type { Reply, Sending, Switched } from './messages.js';

/** As in Node's own agent. */
const MAX_IDLE_CONNECTIONS = 256;

interface Connection extends CallConnection {
  socket: Socket | undefined;
  /** Of the request that has it. */
  closed: Cancellation | undefined;
}

/**
 * Kept-alive HTTP/1.1 connections to one server, each with one request at a time. undici's own pool looks through all
 * its busy connections for each request, and does not say which socket a request got.
 */
export class Http1Pool {
  /** The last to be used is taken first, so that the others can time out. */
  private readonly idle: Connection[] = [];

  constructor(
    private readonly sockets: ConnectionPool,
    private readonly server: URL,
  ) {
    sockets.closed.onCancel(() => {
      for (const { socket } of this.idle.splice(0)) socket?.destroy();
    });
  }

  get hasIdleConnection(): boolean {
    return this.idle.length > 0;
  }

  /** Resolves once the reply has begun. */
  send(head: RequestHead, sending: Sending, mayReuse: boolean): Promise<Reply | Switched> {
    const connection = (mayReuse ? this.idle.pop() : undefined) ?? this.createConnection();
    connection.closed = sending.closed;
    return new Promise((resolve, reject) => new Http1Call(connection, sending, resolve, reject).start(head));
  }

  private createConnection(): Connection {
    const connection: Connection = {
      client: new Client(this.server.origin, {
        connect: (_, done) => this.connect(connection, done),
        keepAliveTimeout: IDLE_MS,
        keepAliveMaxTimeout: IDLE_MS,
        // A watch may be quiet for hours, and the caller decides how long to wait for a reply.
        headersTimeout: 0,
        bodyTimeout: 0,
      }),
      socket: undefined,
      closed: undefined,
      release: () => {
        connection.closed = undefined;
        if (this.sockets.closed.cancelled || this.idle.length >= MAX_IDLE_CONNECTIONS) connection.socket?.destroy();
        else this.idle.push(connection);
      },
    };
    return connection;
  }

  /** undici asks again if the socket closes before the request is written to it. */
  private connect(connection: Connection, done: buildConnector.Callback): void {
    this.sockets.connect(this.server, { abandoned: connection.closed }).then(
      (socket) => {
        connection.socket = socket.on('close', () => this.forget(connection));
        done(null, socket);
      },
      (error: unknown) => done(new Error(messageOf(error), { cause: error }), null),
    );
  }

  private forget(connection: Connection): void {
    const index = this.idle.indexOf(connection);
    if (index >= 0) this.idle.splice(index, 1);
  }
}

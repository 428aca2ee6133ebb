import { Cancellation } from '../../support/cancellation.js';
import type { ConnectionPool, RequestHead } from '../connection-pool.js';
import { Http2Connection, MAX_STREAMS } from './http2-connection.js';
import { cancelledError, type Reply, type Sending } from './messages.js';

/** How long a server that did not speak HTTP/2 is not asked again. Another may take its place at the same address. */
export const ASK_AGAIN_MS = 30_000;

/** A connection that is being made, and the requests that wait for it. */
interface Opening {
  /** With undefined if the server does not speak HTTP/2. */
  connection: Promise<Http2Connection | undefined>;
  waiters: number;
  abandoned: Cancellation;
}

/** HTTP/2 connections to one server. It opens another when all are full, so no request waits for another to end. */
export class Http2Pool {
  private readonly connections = new Set<Http2Connection>();
  private readonly openings = new Set<Opening>();
  /** What the latest connection allowed, and so how many requests may wait for the next. */
  private expectedLimit = MAX_STREAMS;
  private askAgainAt = 0;

  constructor(
    private readonly sockets: ConnectionPool,
    private readonly server: URL,
  ) {
    sockets.closed.onCancel(() => {
      for (const connection of this.connections) connection.retire();
    });
  }

  /** False for a while after the server has not spoken HTTP/2. */
  get isOffered(): boolean {
    return performance.now() >= this.askAgainAt;
  }

  /** Resolves once the reply has begun, or with undefined if HTTP/2 gave none. It throws if the server cannot be reached. */
  async send(head: RequestHead, sending: Sending): Promise<Reply | undefined> {
    const connection = this.findRoom() ?? (await this.awaitConnection(sending.closed));
    return connection?.hasRoom && !sending.closed.cancelled ? connection.send(head, sending) : undefined;
  }

  private findRoom(): Http2Connection | undefined {
    for (const connection of this.connections) if (connection.hasRoom) return connection;
    return undefined;
  }

  private awaitConnection(closed: Cancellation): Promise<Http2Connection | undefined> {
    const opening = [...this.openings].find(({ waiters }) => waiters < this.expectedLimit) ?? this.startOpening();
    opening.waiters++;
    return new Promise((resolve, reject) => {
      opening.connection.then(resolve, reject);
      closed.onCancel(() => {
        if (!this.openings.has(opening)) return;
        reject(cancelledError());
        if (--opening.waiters > 0) return;
        this.openings.delete(opening);
        opening.abandoned.cancel();
      });
    });
  }

  private startOpening(): Opening {
    const abandoned = new Cancellation();
    const connection = this.open(abandoned).finally(() => this.openings.delete(opening));
    const opening: Opening = { connection, waiters: 0, abandoned };
    this.openings.add(opening);
    return opening;
  }

  private async open(abandoned: Cancellation): Promise<Http2Connection | undefined> {
    const socket = await this.sockets.connect(this.server, { protocols: ['h2', 'http/1.1'], abandoned });
    const connection = socket.alpnProtocol === 'h2' ? new Http2Connection(this.server, socket) : undefined;
    await connection?.settled;
    if (!connection?.limit) {
      socket.destroy();
      this.askAgainAt = performance.now() + ASK_AGAIN_MS;
      return undefined;
    }
    this.expectedLimit = connection.limit;
    // Its waiters then try again, under the kubeconfig that has replaced this pool's.
    if (this.sockets.closed.cancelled) connection.retire();
    if (!connection.isOpen) return undefined;
    this.connections.add(connection);
    socket.on('close', () => this.connections.delete(connection));
    return connection;
  }
}

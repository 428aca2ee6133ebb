import type { Connection } from './connection.js';

/** Firewalls drop idle connections without a word, and the next login would wait for one in vain. */
const MAX_IDLE_MS = 30_000;

/** Keeps connections between look-ups. The gate in front of the plugin bounds how many are in use. */
export class Pool {
  private idle = new Map<Connection, NodeJS.Timeout>();

  constructor(private readonly open: (signal: AbortSignal) => Promise<Connection>) {}

  async use<T>(signal: AbortSignal, work: (connection: Connection) => Promise<T>): Promise<T> {
    const { idle } = this;
    const connection = this.take() ?? (await this.open(signal));
    try {
      return await work(connection);
    } finally {
      if (idle === this.idle && connection.isOpen) {
        idle.set(connection, setTimeout(() => idle.delete(connection) && connection.close(), MAX_IDLE_MS).unref());
      } else connection.close();
    }
  }

  /** Closes the idle connections now, and the others when their work ends. */
  clear(): void {
    for (let connection = this.take(); connection; connection = this.take()) connection.close();
    this.idle = new Map();
  }

  private take(): Connection | undefined {
    for (const [connection, timer] of this.idle) {
      clearTimeout(timer);
      this.idle.delete(connection);
      if (connection.isOpen) return connection;
      connection.close();
    }
    return undefined;
  }
}

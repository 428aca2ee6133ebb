import type { BuiltinHost } from '../builtin.js';

export type PartHost = Pick<BuiltinHost, 'signal' | 'board'>;

/** Long-lived helpers of one kind, each kept across reloads for as long as its settings are in use. */
export class Parts<Part> {
  private readonly running = new Map<string, { part: Part; lifetime: AbortController }>();

  constructor(private readonly host: BuiltinHost) {
    host.signal.addEventListener('abort', () => this.keepOnly([]));
  }

  /** The part for these settings, started with a lifetime and a status board of its own if it is not running. */
  async obtain(settings: unknown, start: (host: PartHost) => Part | Promise<Part>): Promise<Part> {
    const key = JSON.stringify(settings);
    const known = this.running.get(key);
    if (known) return known.part;
    const lifetime = new AbortController();
    const { signal } = lifetime;
    const board = this.host.board.child(signal);
    const part = await Promise.resolve(start({ signal, board })).catch((error: unknown) => {
      lifetime.abort();
      throw error;
    });
    this.running.set(key, { part, lifetime });
    if (this.host.signal.aborted) lifetime.abort();
    return part;
  }

  keepOnly(parts: readonly (Part | undefined)[]): void {
    for (const [key, { part, lifetime }] of this.running) {
      if (parts.includes(part)) continue;
      this.running.delete(key);
      lifetime.abort();
    }
  }
}

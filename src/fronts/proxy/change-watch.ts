import type { Engine } from '../../engine/engine.js';

const POLL_MS = 50;
/** After a change, the next waits this long for each open stream, so that a run of them leaves time for new requests. */
const REST_MS_PER_STREAM = 0.2;

/** Notices when an earlier verdict may have become wrong: at a reload, or when a plugin has a new revision. */
export class ChangeWatch {
  count = 0;
  readonly listeners = new Set<() => void>();
  private last: { engine: Engine; epochs: string };
  private restUntil = 0;
  private readonly timer = setInterval(() => this.poll(), POLL_MS).unref();

  constructor(private readonly engine: () => Engine) {
    this.last = this.read();
  }

  close(): void {
    clearInterval(this.timer);
  }

  private read(): { engine: Engine; epochs: string } {
    const engine = this.engine();
    return { engine, epochs: engine.plugins.all.map(({ enforcing, client }) => enforcing && client.epoch).join() };
  }

  private poll(): void {
    if (performance.now() < this.restUntil) return;
    const now = this.read();
    if (now.engine === this.last.engine && now.epochs === this.last.epochs) return;
    this.last = now;
    this.count++;
    this.restUntil = performance.now() + this.listeners.size * REST_MS_PER_STREAM;
    for (const listener of this.listeners) listener();
  }
}

/** The writes that keep locks and requests tidy. No decision waits for them. */
import type { KubeClient } from '../../kubernetes/client/client.js';
import { WorkQueue } from '../../kubernetes/client/work-queue.js';
import { DAY_MS } from '../../support/duration.js';
import { messageOf } from '../../support/errors.js';
import { createThrottledWarning } from '../../support/log.js';
import { createPacer } from '../../support/pacer.js';
import { repeat } from '../../support/retry.js';

/** How long an object is kept after it has ended. */
export const KEPT_MS = 30 * DAY_MS;
const ROUND_MS = 60_000;
const PROMPT_WRITERS = 4;
const MAX_PROMPT_CHANGES = 100;

export interface UpkeepOptions {
  client: KubeClient;
  kind: string;
  listNames(): Iterable<string>;
  /** Brings one object up to date, and writes nothing if it is. It throws to be tried again. */
  tend(name: string): Promise<void>;
}

/** Tends each object when it changes, and all of them in a slow round, which holds up no new object. */
export class Upkeep {
  private readonly prompt: WorkQueue;
  private readonly warn: (name: string, error: unknown) => void;
  private isInRound = false;

  constructor(private readonly options: UpkeepOptions) {
    const { client, kind } = options;
    const warn = createThrottledWarning(client.log);
    this.warn = (name, error) => warn({ name, problem: messageOf(error) }, `cannot update an ${kind}`);
    this.prompt = new WorkQueue({
      signal: client.signal,
      concurrency: PROMPT_WRITERS,
      work: (name) => options.tend(name),
      onError: this.warn,
    });
    repeat(ROUND_MS, client.signal, () => this.startRound());
  }

  /** Many changes at once come from a list, and are left to a round. */
  noteChanged(names: readonly string[]): void {
    if (names.length > MAX_PROMPT_CHANGES) return this.startRound();
    for (const name of names) this.prompt.add(name);
  }

  private startRound(): void {
    if (this.isInRound) return;
    this.isInRound = true;
    void this.makeRound().finally(() => (this.isInRound = false));
  }

  private async makeRound(): Promise<void> {
    const { options } = this;
    const pace = createPacer();
    for (const name of [...options.listNames()]) {
      await pace();
      if (options.client.signal.aborted) return;
      await options.tend(name).catch((error: unknown) => this.warn(name, error));
    }
  }
}

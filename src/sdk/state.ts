import { randomUUID } from 'node:crypto';

export interface StateChange {
  /** False while the plugin cannot decide yet. It may still be asked, and should then throw `UNAVAILABLE`. */
  ready?: boolean;
  /** For operators: shown in `/readyz` and `status`. */
  message?: string;
  /** Names the data that verdicts come from. A new one drops the bridge's cached verdicts. */
  revision?: string;
}

/**
 * What a plugin reports through Health and Watch. It starts ready, with the empty revision.
 *
 * @example
 * const state = new PluginState();
 * await servePlugin({ state, authorize }, { listen });
 * state.announce(hashOfPolicies); // just after the new policies are in force
 */
export class PluginState {
  #current: Required<StateChange> = { ready: true, message: '', revision: '' };
  readonly #listeners = new Set<() => void>();

  constructor(initial: StateChange = {}) {
    this.update(initial);
  }

  get ready(): boolean {
    return this.#current.ready;
  }

  get message(): string {
    return this.#current.message;
  }

  get revision(): string {
    return this.#current.revision;
  }

  update({ ready = this.ready, message = this.message, revision = this.revision }: StateChange): void {
    if (ready === this.ready && message === this.message && revision === this.revision) return;
    this.#current = { ready, message, revision };
    for (const listener of this.#listeners) listener();
  }

  /** Drops the bridge's cached verdicts. Replicas should pass a hash of their data, so that they agree. */
  announce(revision: string = randomUUID()): void {
    this.update({ revision });
  }

  /** Calls `listener` after each change, until the returned function is called. */
  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }
}

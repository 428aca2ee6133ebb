import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';

export interface StateChange {
  /** False while the plugin cannot decide yet. It may still be asked, and should then throw `UNAVAILABLE`. */
  ready?: boolean;
  /** While it is not ready: whether it can log some of its users in, as with one of two issuers down. */
  partlyReady?: boolean;
  /** For operators: shown in `/readyz` and `status`. */
  message?: string;
  /** Names the data that verdicts come from. A new one drops the bridge's cached verdicts. */
  revision?: string;
  /** Saved changes that are not in force, such as a file with a typo. The bridge alerts on them until they are `[]`. */
  problems?: readonly string[];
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
  #current: Required<StateChange> = { ready: true, partlyReady: false, message: '', revision: '', problems: [] };
  readonly #listeners = new Set<() => void>();

  constructor(initial: StateChange = {}) {
    this.update(initial);
  }

  get ready(): boolean {
    return this.#current.ready;
  }

  get partlyReady(): boolean {
    return this.#current.partlyReady;
  }

  get message(): string {
    return this.#current.message;
  }

  get revision(): string {
    return this.#current.revision;
  }

  get problems(): readonly string[] {
    return this.#current.problems;
  }

  update({
    ready = this.ready,
    partlyReady = this.partlyReady,
    message = this.message,
    revision = this.revision,
    problems = this.problems,
  }: StateChange): void {
    // A copy, so that a list which the plugin changes in place is seen to differ next time.
    const next = { ready, partlyReady, message, revision, problems: [...problems] };
    if (isDeepStrictEqual(next, this.#current)) return;
    this.#current = next;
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

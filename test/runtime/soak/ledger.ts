import { createReadStream, readSync } from 'node:fs';
import { createInterface } from 'node:readline';

/** What the soak's clients and its apiserver saw. It takes nothing from the bridge but the count of dropped lines. */
export class Ledger {
  reviews = 0;
  wrongAllows = [];
  lostReplies = [];
  /** Lines of the decision log that no reply accounts for, or that were written twice. */
  strayLines = 0;
  #owed = new Map();

  /** Each review owes the decision log one line. The proxy's have an audit id, and the webhook's only what was asked. */
  owe(kind, label = '') {
    const key = `${kind} ${label}`;
    this.reviews++;
    this.#owed.set(key, (this.#owed.get(key) ?? 0) + 1);
  }

  get unwrittenLines() {
    return [...this.#owed.values()].reduce((sum, count) => sum + count, 0);
  }

  async readLog(path) {
    for await (const line of createInterface({ input: createReadStream(path) })) this.#settle(line);
  }

  /** A pipe may end in part of a line, which the bridge then writes whole to its next file. */
  readPipe(descriptor) {
    const bytes = Buffer.alloc(1 << 20);
    const lines = bytes.toString('utf8', 0, readSync(descriptor, bytes)).split('\n');
    for (const line of lines.slice(0, -1)) this.#settle(line);
  }

  #settle(line) {
    const { auditId, kind, request } = JSON.parse(line);
    // A shadow entry that disagrees late adds a second line about its review.
    if (kind === 'shadow') return;
    const key = `${kind} ${auditId ?? request.name ?? ''}`;
    if (this.#owed.get(key) > 0) this.#owed.set(key, this.#owed.get(key) - 1);
    else this.strayLines++;
  }
}

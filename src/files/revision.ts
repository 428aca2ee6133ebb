import { createHash, hash } from 'node:crypto';
import { UserError } from '../support/errors.js';
import { countReloadRequests } from './watch.js';

/** A short name for some content, the same on every replica. */
export function revisionOf(...parts: readonly string[]): string {
  const hash = createHash('sha256');
  for (const part of parts) hash.update(`${part.length}:`).update(part);
  return hash.digest('hex').slice(0, 16);
}

/** Makes `parse` give its last result or refusal again, without the work, while the text has the same revision. */
export function skipUnchanged<Parsed>(
  parse: (text: string, signal: AbortSignal, revision: string) => Promise<Parsed>,
): (text: string, signal: AbortSignal) => Promise<Parsed> {
  let accepted: { revision: string; parsed: Parsed } | undefined;
  // Only the message is kept, because the error's stack trace holds on to the whole text.
  let refused: { revision: string; message: string; reloads: number } | undefined;
  return async (text, signal) => {
    const revision = revisionOf(text);
    if (revision === accepted?.revision) return accepted.parsed;
    // SIGHUP asks for a real try.
    const reloads = countReloadRequests();
    if (revision === refused?.revision && reloads === refused.reloads) throw new UserError(refused.message);
    try {
      accepted = { revision, parsed: await parse(text, signal, revision) };
      return accepted.parsed;
    } catch (error) {
      if (error instanceof UserError) refused = { revision, message: error.message, reloads };
      throw error;
    }
  };
}

/** The revision of a set of texts, which takes no longer to change however many they are. */
export class SetRevision {
  private bits = 0n;

  /** Adds the text, or takes it out if it is in. */
  toggle(text: string): void {
    this.bits ^= BigInt(`0x${hash('sha256', text)}`);
  }

  toString(): string {
    return revisionOf(this.bits.toString(16));
  }
}

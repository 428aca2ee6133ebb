import { LRUCache } from 'lru-cache';
import { revisionOf } from '../files/revision.js';
import { UserError } from '../support/errors.js';
import type { NamedText } from './parse.js';

/** Each counts as size 1, because with `max` the library would allocate room for all at once. */
const BOUND = { maxSize: 20_000, sizeCalculation: (): number => 1 };
/** Longer than any pause between two tries of a load. */
const HOLD_MS = 60_000;

/**
 * Remembers what came of each content of one kind of file, good or broken, so that it is parsed once. It outlives
 * plugins, since one that cannot start is started again. A result is remembered while its user holds that very object.
 */
export class ParseMemo<Result extends object> {
  private readonly outcomes = new LRUCache<string, WeakRef<Result> | UserError>(BOUND);
  /** Keeps each file's latest result alive for an owner that failed for another reason, and will try again. */
  private readonly held = new LRUCache<string, Result>({ ...BOUND, ttl: HOLD_MS, ttlAutopurge: true });

  /** `parse` gets the revision of the text. Whatever else its result depends on belongs in `variant`. */
  async obtain(
    { name, text }: NamedText,
    parse: (revision: string) => Promise<Result>,
    variant: string = '',
  ): Promise<Result> {
    const revision = revisionOf(text);
    const key = `${revision} ${variant} ${name}`;
    const known = this.outcomes.get(key);
    if (known instanceof UserError) throw known;
    try {
      const result = known?.deref() ?? (await parse(revision));
      this.outcomes.set(key, new WeakRef(result));
      this.held.set(name, result);
      return result;
    } catch (error) {
      // A copy, because the original's stack trace keeps the text and all that was built from it alive.
      if (error instanceof UserError) this.outcomes.set(key, withoutStack(error));
      throw error;
    }
  }
}

function withoutStack({ message }: UserError): UserError {
  return Object.assign(new UserError(message), { stack: message });
}

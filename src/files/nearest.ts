import { closest, distance } from 'fastest-levenshtein';

const MAX_COMPARED = 64;

/** The known word that `word` is probably a slip for: one that is at most a third different, letter case aside. */
export function nearest(word: string, known: readonly string[]): string | undefined {
  const written = word.slice(0, MAX_COMPARED).toLowerCase();
  const lowered = known.map((each) => each.toLowerCase());
  if (lowered.length === 0) return undefined;
  const best = closest(written, lowered);
  // Two swapped letters count as two edits, which is more than a third of a short word.
  const isShuffled = [...written].sort().join() === [...best].sort().join();
  const allowed = Math.max(isShuffled ? 2 : 1, Math.max(written.length, best.length) / 3);
  return distance(written, best) <= allowed ? known[lowered.indexOf(best)] : undefined;
}

import { expect } from 'vitest';

/** Calls `once` over and over from several workers, and counts its results, until `stop`. */
export function underLoad(once, workers = 8, maxCalls = 1_000_000) {
  const counts = {};
  let total = 0;
  let running = true;
  const done = Promise.all(
    Array.from({ length: workers }, async () => {
      while (running && total < maxCalls) {
        const result = await once(total).catch((error) => `threw ${error.message}`);
        counts[result] = (counts[result] ?? 0) + 1;
        total++;
      }
    }),
  );
  return {
    counts,
    async advance(calls = 50) {
      const goal = total + calls;
      await expect.poll(() => total).toBeGreaterThan(goal);
    },
    /** The distinct results. */
    async stop() {
      running = false;
      await done;
      return Object.keys(counts).sort();
    },
  };
}

export const never = () => new Promise(() => undefined);

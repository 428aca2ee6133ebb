import { setImmediate } from 'node:timers/promises';

const SLICE_MS = 5;

/** Await its result between pieces of long work, so that reviews are answered meanwhile. It throws once aborted. */
export function createPacer(signal?: AbortSignal): () => Promise<void> {
  let resumedAt = performance.now();
  return async () => {
    if (performance.now() - resumedAt < SLICE_MS) return;
    await setImmediate();
    signal?.throwIfAborted();
    resumedAt = performance.now();
  };
}

import { PerformanceObserver } from 'node:perf_hooks';
import { getHeapSpaceStatistics, setFlagsFromString } from 'node:v8';

/** Both halves together, as with --max-semi-space-size=8. */
const MAX_YOUNG_BYTES = 16 * 2 ** 20;

/** Node 24 lets the young generation reach 128 MB. Its limit cannot be changed once Node runs, but its growth can. */
function limitYoungGeneration(): void {
  let mayGrow = true;
  new PerformanceObserver(() => {
    const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === 'new_space');
    const canDouble = 2 * (young?.space_size ?? 0) <= MAX_YOUNG_BYTES;
    if (canDouble !== mayGrow) setFlagsFromString(`--semi-space-growth-factor=${canDouble ? 2 : 1}`);
    mayGrow = canDouble;
  }).observe({ type: 'gc' });
}

/**
 * Keeps V8 from holding memory that the bridge does not need, whatever options Node was started with. Call it before the
 * plugins load: each full collection sets the limit for the next, and the first one happens then.
 */
export function keepHeapSmall(): void {
  // Finished HTTP/2 streams reach the old generation, which V8 would let grow to four times what is live.
  setFlagsFromString('--heap-growing-percent=25');
  limitYoungGeneration();
}

/** The bound on one evaluation. A token's claims set the sizes of lists and strings, and evaluation blocks the process. */

const MAX_COST = 1_000_000;
/** Some steps are far slower than others, such as an error that a loop absorbs, so the clock is a second bound. */
const MAX_MS = 500;
/** An ordinary expression never reads the clock, and so cannot fail because the machine paused. */
const CLOCK_EVERY = 5000;
const COMPARED_CHARACTERS_PER_ITEM = 64;

let cost = 0;
let nextClockAt = 0;
let deadline: number | undefined;
let refusal: Error | undefined;

export function charge(amount: number): void {
  cost += amount;
  if (cost > MAX_COST) refusal ??= new Error(`it visits over ${MAX_COST} items`);
  else if (cost >= nextClockAt) {
    nextClockAt = cost + CLOCK_EVERY;
    deadline ??= performance.now() + MAX_MS;
    if (performance.now() > deadline) refusal ??= new Error(`it takes over ${MAX_MS} ms`);
  }
  if (refusal) throw refusal;
}

/** For work that goes through a string character by character. Kubernetes counts a tenth for each too. */
export function chargeText(length: number): void {
  charge(Math.ceil(length / 10));
}

/** For comparing or copying a value, with all that it holds. */
export function chargeWhole<T>(value: T): T {
  if (typeof value === 'string' || value instanceof Uint8Array) {
    charge(1 + Math.floor(value.length / COMPARED_CHARACTERS_PER_ITEM));
    return value;
  }
  charge(1);
  if (Array.isArray(value) || value instanceof Map) value.forEach(chargeWhole);
  return value;
}

/** Runs one evaluation within the limits. The second check sees a refusal that `||` or `exists` absorbed. */
export function metered<T>(evaluate: () => T): T {
  cost = 0;
  nextClockAt = CLOCK_EVERY;
  deadline = undefined;
  refusal = undefined;
  try {
    return evaluate();
  } finally {
    charge(0);
  }
}

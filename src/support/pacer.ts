/** Sharing the one thread: long work runs in slices, and the event loop turns between them. */

const SLICE_MS = 5;

/** Lets a limited amount of work start in each turn of the event loop. The rest waits, and the cheapest goes first. */
export class TurnQueue {
  /** The cheapest is last. Among equals, the oldest is. */
  private readonly waiting: { cost: number; start: () => void }[] = [];
  private spent = 0;
  private isTurnScheduled = false;
  private largeStartedAt: number | undefined;
  private restUntil = 0;
  private restTimer: NodeJS.Timeout | undefined;

  /**
   * Work that costs more than `allowance` gets a turn to itself. With `rests`, more such work then waits for as long as
   * that turn took, because another review needs several turns from its first byte to its reply.
   */
  constructor(
    private readonly allowance: number = 0,
    private readonly options: { rests?: boolean } = {},
  ) {}

  /** Whether the work may start at once. If not, call `wait`. */
  tryStart(cost: number): boolean {
    if (this.spent + cost > this.allowance) return false;
    this.spent += cost;
    this.scheduleTurn();
    return true;
  }

  wait(cost: number): Promise<void> {
    this.scheduleTurn();
    const place = this.waiting.findLastIndex((other) => other.cost > cost) + 1;
    return new Promise((start) => this.waiting.splice(place, 0, { cost, start }));
  }

  private scheduleTurn(): void {
    if (this.isTurnScheduled) return;
    this.isTurnScheduled = true;
    setImmediate(() => this.turn());
  }

  private wakeAfter(ms: number): void {
    clearTimeout(this.restTimer);
    this.restTimer = setTimeout(() => this.scheduleTurn(), ms);
  }

  private turn(): void {
    this.isTurnScheduled = false;
    this.spent = 0;
    const now = performance.now();
    if (this.largeStartedAt !== undefined) this.restUntil = now + (now - this.largeStartedAt);
    this.largeStartedAt = undefined;
    for (let next = this.waiting.at(-1); next; next = this.waiting.at(-1)) {
      const isLarge = this.options.rests && next.cost > this.allowance;
      if (isLarge && now < this.restUntil) return this.wakeAfter(this.restUntil - now);
      this.scheduleTurn();
      if (this.spent > 0 && this.spent + next.cost > this.allowance) return;
      if (isLarge) this.largeStartedAt = now;
      this.spent += next.cost;
      this.waiting.pop();
      next.start();
    }
  }
}

/** Await it between the steps of long work. */
export type Pace = () => Promise<void>;

export interface PacerOptions {
  /** Called after each wait. It throws to end the work. */
  onResume?: () => void;
  /** Work that shares a queue shares one slice in each turn, which goes to whichever has had the fewest. */
  queue?: TurnQueue;
  firstSliceMs?: number;
}

export function createPacer({ onResume, queue = new TurnQueue(), firstSliceMs = SLICE_MS }: PacerOptions = {}): Pace {
  let sliceEnd = performance.now() + firstSliceMs;
  let slices = 0;
  return async () => {
    if (performance.now() < sliceEnd) return;
    await queue.wait(++slices);
    onResume?.();
    sliceEnd = performance.now() + SLICE_MS;
  };
}

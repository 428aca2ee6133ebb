import type { ReviewRole } from '../review/results.js';

/** A limit on concurrent use. Nothing waits: what does not fit is refused. */
export class Budget {
  used = 0;

  constructor(public limit: number) {}

  take(amount: number = 1): boolean {
    if (this.used + amount > this.limit) return false;
    this.used += amount;
    return true;
  }

  release(amount: number = 1): void {
    this.used -= amount;
  }
}

/** What the reviews of one role may hold at once. The roles share none, so a flood of tokens takes nothing from authorization. */
export class RoleBudgets {
  readonly reviews = new Budget(0);
  readonly shadowReviews = new Budget(0);
  readonly shadowBytes = new Budget(0);
}

export type ReviewBudgets = Record<ReviewRole, RoleBudgets>;

export function createReviewBudgets(): ReviewBudgets {
  return { authenticate: new RoleBudgets(), authorize: new RoleBudgets() };
}

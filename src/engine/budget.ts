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

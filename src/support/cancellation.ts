/** Says that a caller has left. An AbortController for every call costs more than the rest of a cached review. */
export class Cancellation {
  cancelled = false;
  timedOut = false;
  private listeners: (() => void)[] | undefined;
  private controller: AbortController | undefined;

  /** Calls `listener` on cancellation, or at once if that has happened. */
  onCancel(listener: () => void): void {
    if (this.cancelled) listener();
    else (this.listeners ??= []).push(listener);
  }

  cancel(): void {
    if (this.cancelled) return;
    this.cancelled = true;
    for (const listener of this.listeners ?? []) listener();
    this.listeners = undefined;
  }

  /** Cancels because the time has run out. */
  expire(): void {
    this.timedOut = !this.cancelled;
    this.cancel();
  }

  /** The same as an AbortSignal, made on first use. */
  get signal(): AbortSignal {
    if (!this.controller) {
      const controller = (this.controller = new AbortController());
      this.onCancel(() => controller.abort());
    }
    return this.controller.signal;
  }
}

import type { Engine } from '../../engine/engine.js';

/** What the admin API reads from the running bridge. */
export interface AdminSource {
  readonly engine: Engine;
  readonly ready: boolean;
  readonly problems: string[];
  readonly warnings: string[];
  readonly faults: string[];
  readonly policyHash: string;
  /** `at` is as `Date.now()` counts, and `certificate` is PEM. */
  readonly lastReview: { at: number; certificate: string } | undefined;
}

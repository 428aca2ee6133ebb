import type { Engine } from '../../engine/engine.js';

/** What the admin API reads from the running bridge. */
export interface AdminSource {
  readonly engine: Engine;
  readonly ready: boolean;
  /** Why /readyz/serving fails, if it does. */
  readonly servingObstacle: string | undefined;
  /** The sections of the configuration whose fronts run. */
  readonly sections: string[];
  readonly problems: string[];
  readonly warnings: string[];
  readonly faults: string[];
  readonly policyHash: string;
  /** `at` is as `Date.now()` counts, and `certificate` is PEM. */
  readonly lastReview: { at: number; certificate: string } | undefined;
  /** Asks the apiserver, and returns why a front that needs it can serve no request. */
  findOutages(): Promise<string[]>;
}

import type { RequestSet } from '../kubernetes/model/request-set.js';

/** What `check` and `who-can` can know of one rule or policy without running it. The set holds every request that it applies to. */
export interface RuleSummary extends RequestSet {
  /** Its file and line, or its id. */
  place: string;
  effect: 'allow' | 'deny';
  /** Whether it has conditions, so that it applies to only part of the set. */
  isConditional: boolean;
  readsSelectors: boolean;
  /** As `Date.now()` counts. */
  expires?: number | undefined;
}

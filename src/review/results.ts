import type { Role } from '../wire/calls.js';

/** The results that each role's review can have, spelt as in the decision log and in cases. */
export const RESULTS = {
  authenticate: ['authenticated', 'rejected', 'abstain', 'failure'],
  authorize: ['allow', 'deny', 'no_opinion', 'failure'],
} as const;

/** The roles that have a chain. */
export type ReviewRole = keyof typeof RESULTS;
export const REVIEW_ROLES: readonly ReviewRole[] = ['authenticate', 'authorize'];

export type AccessResult = (typeof RESULTS.authorize)[number];
export type Result = (typeof RESULTS)[ReviewRole][number];

/** Each role's section in bridge.yaml. Metrics and the decision log show the same word as `kind`. */
export const SECTIONS = {
  authenticate: 'authentication',
  authorize: 'authorization',
  sign: 'signing',
} as const satisfies Record<Exclude<Role, 'enrich'>, string>;

export type FailureCause =
  'timeout' | 'unavailable' | 'overloaded' | 'cancelled' | 'invalid_response' | 'plugin_error' | 'not_configured';

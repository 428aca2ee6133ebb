/** The kinds of warning. People write these in `accept`, so a released one keeps its name. */
import type { Subject } from '../../kubernetes/model/rbac.js';

export const CODES = [
  'way-round',
  'way-round-unknown',
  'open-sibling',
  'breaks-can-i',
  'breaks-get-nodes',
  'allows-anonymous',
  'allows-everyone',
  'unsent-request',
  'near-miss',
  'never-fires',
  'outside-match',
  'expired',
  'principal-uid',
  'reads-selectors',
  'optional-groups',
  'granted-group',
  'grant-namesake',
  'grant-outlasts',
  'approver-impersonation',
  'unasked-case',
  'missing-role',
  'rbac-files',
  'plugin',
  'login',
  'front',
  'file-access',
  'manifests',
  'too-many',
] as const;
export type Code = (typeof CODES)[number];

export interface Finding {
  code: Code;
  message: string;
  /** A file and line, a policy or a binding. Empty if it is about no one place. */
  place: string;
}

export interface Warning extends Finding {
  /** Whom it is about, for an entry of `accept` that has a subject. */
  subjects?: readonly Subject[];
  /** Set if something could be wrong without the report knowing. */
  isUnjudged?: boolean;
}

/** What is wrong with a rule, in words that follow its place. */
export type Fault = [code: Code, text: string];

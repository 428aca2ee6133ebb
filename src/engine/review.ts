import type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';
import type { Cancellation } from '../wire/cancellation.js';
import type { Span } from '../wire/trace.js';

/** The circumstances of one question. */
export interface Review {
  /** As `performance.now()` counts. */
  deadline: number;
  cancellation: Cancellation;
  span?: Span | undefined;
  /** Off the request's path, and on a budget of its own. */
  shadow?: boolean;
  /** Asks the plugins even if an answer is cached, and times each. */
  fresh?: boolean;
}

export const RESULTS = {
  authentication: ['authenticated', 'rejected', 'abstain', 'failure'],
  authorization: ['allow', 'deny', 'no_opinion', 'failure'],
} as const;

export type ReviewKind = keyof typeof RESULTS;
export type Result = (typeof RESULTS)[ReviewKind][number];

export type FailureCause =
  'timeout' | 'unavailable' | 'overloaded' | 'cancelled' | 'invalid_response' | 'plugin_error' | 'not_configured';

/** What one entry said, or what the chain made of them all. */
export interface Verdict {
  result: Result;
  /** Empty when no plugin decided. */
  plugin: string;
  reason: string;
  revision?: string | undefined;
  cause?: FailureCause | undefined;
  user?: UserInfo | undefined;
  audiences?: string[] | undefined;
  /** Set where the bridge overruled a login. */
  guarded?: boolean;
  cached?: boolean | undefined;
  durationMs?: number | undefined;
}

export function failure(cause: FailureCause, reason: string, plugin: string = ''): Verdict {
  return { result: 'failure', plugin, reason, cause };
}

import type { AuthenticateRequest } from '../../gen/kubeauth/plugin/v1/authenticator.js';
import type { AuthorizeRequest } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';
import type { ReviewContext } from '../review/context.js';
import type { FailureCause, Result, ReviewRole } from '../review/results.js';

/** What one entry said, or what the chain made of them all. */
export interface Verdict {
  result: Result;
  /** Empty when no plugin decided. */
  plugin: string;
  reason: string;
  revision?: string | undefined;
  cause?: FailureCause | undefined;
  /** Set only for a login. */
  user?: UserInfo | undefined;
  audiences?: string[] | undefined;
  /** Whose token was rejected, where the plugin knows. It is only for the log. */
  refusedUsername?: string | undefined;
  /** Set when the identity guard overruled a login. */
  guarded?: boolean;
  cached?: boolean | undefined;
  durationMs?: number | undefined;
  /** What the entry's enrichers said, up to the first that did not enrich. */
  enrichments?: readonly Enrichment[] | undefined;
  /** Set for an enricher's failure, which ends the chain even with `onFailure: skip`. */
  endsChain?: boolean;
}

/** What one enricher said. */
export type Enrichment = Pick<Verdict, 'plugin' | 'reason' | 'revision' | 'cause' | 'durationMs'> & {
  result: 'enriched' | 'rejected' | 'failure';
};

/** What became of an entry's answer. "pending" and "dropped" are for a shadow entry that has not answered, or never will. */
export type Effect =
  | 'decided'
  | 'passed'
  | 'skipped'
  | 'not reached'
  | 'not matched'
  | 'pending'
  | 'dropped'
  | 'shadow'
  | 'shadow disagrees';

export interface Step {
  readonly plugin: string;
  readonly isShadow: boolean;
  effect: Effect;
  /** Undefined unless the plugin was asked and the call has ended. */
  verdict: Verdict | undefined;
  /** For a shadow entry with `replaces`, the chain's result with it in that entry's place. */
  chainResult: Result | undefined;
}

/** The question that each role's review asks. */
export interface Questions {
  authenticate: AuthenticateRequest;
  authorize: AuthorizeRequest;
}

/** A whole review. The reply, `explain`, the decision log and the metrics are all views of it. */
export interface Decision<Role extends ReviewRole = ReviewRole> {
  readonly role: Role;
  readonly request: Questions[Role];
  readonly context: ReviewContext;
  readonly verdict: Verdict;
  /** One for each entry of the chain, in order. */
  readonly steps: readonly Step[];
  /** Resolves once no step is pending. Undefined when no shadow entry is asked. */
  readonly shadows: Promise<void> | undefined;
}

export function failure(cause: FailureCause, reason: string, plugin: string = ''): Verdict {
  return { result: 'failure', plugin, reason, cause };
}

import type { AuthenticateRequest } from '../../gen/kubeauth/plugin/v1/authenticator.js';
import type { AuthorizeRequest } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import type { EnrichRequest } from '../../gen/kubeauth/plugin/v1/enricher.js';
import type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';
import type { ReviewContext } from '../review/context.js';
import type { FailureCause, Result, ReviewRole } from '../review/results.js';

/** What every verdict has. */
interface Said {
  /** Empty when no plugin decided. */
  plugin: string;
  reason: string;
  revision?: string | undefined;
  cached?: boolean | undefined;
  durationMs?: number | undefined;
}

export interface Failure extends Said {
  result: 'failure';
  cause: FailureCause;
  /** Set for an enricher's failure, which ends the chain even with `onFailure: skip`. */
  endsChain?: boolean;
}

export interface Login extends Said {
  result: 'authenticated';
  user: UserInfo;
  audiences: string[];
  loans?: readonly Loan[] | undefined;
}

/** Groups that an enricher gave to a login, with what it takes to ask again without the token. */
export interface Loan {
  plugin: string;
  request: EnrichRequest;
  groupPrefix: string;
  /** Without the prefix. */
  groups: readonly string[];
  /** Of the enricher's data when it last gave them. */
  dataVersion: string;
}

export interface NoLogin extends Said {
  result: 'rejected' | 'abstain';
  /** Whose token was rejected, where the plugin knows. It is only for the log. */
  refusedUsername?: string | undefined;
  /** What the token's holder may be told. Only a token that is known to be genuine has it. */
  holderMessage?: string | undefined;
  /** Set when the identity guard overruled a login. */
  guarded?: boolean;
}

/** What one enricher said. */
export type Enrichment = Failure | (Said & { result: 'enriched' | 'rejected' });

/** What one entry said, or what the chain made of them all. */
export interface Verdicts {
  /** `enrichments` go up to the first enricher that did not enrich. */
  authenticate: (Login | NoLogin | Failure) & { enrichments?: readonly Enrichment[] | undefined };
  authorize: (Said & { result: 'allow' | 'deny' | 'no_opinion' }) | Failure;
}

export type Verdict = Verdicts[ReviewRole];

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

export interface Step<Role extends ReviewRole = ReviewRole> {
  readonly plugin: string;
  readonly isShadow: boolean;
  effect: Effect;
  /** Undefined unless the plugin was asked and the call has ended. */
  verdict: Verdicts[Role] | Failure | undefined;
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
  readonly verdict: Verdicts[Role] | Failure;
  /** One for each entry of the chain, in order. */
  readonly steps: readonly Step<Role>[];
  /** Resolves once no step is pending. Undefined when no shadow entry is asked. */
  readonly shadows: Promise<void> | undefined;
}

export function failure(cause: FailureCause, reason: string, plugin: string = ''): Failure {
  return { result: 'failure', plugin, reason, cause };
}

export function causeOf(verdict: Verdict | Enrichment | undefined): FailureCause | undefined {
  return verdict?.result === 'failure' ? verdict.cause : undefined;
}

export function userOf(verdict: Verdict | Enrichment): UserInfo | undefined {
  return verdict.result === 'authenticated' ? verdict.user : undefined;
}

export function enrichmentsOf(verdict: Verdict | undefined): readonly Enrichment[] {
  return (verdict && 'enrichments' in verdict && verdict.enrichments) || [];
}

/** What the holder of a token that did not log in may be told, if anything. */
export function findHolderMessage({ verdict, steps }: Decision<'authenticate'>): string | undefined {
  const messageOf = (said: Verdict | undefined): string | undefined =>
    said && 'holderMessage' in said ? said.holderMessage : undefined;
  if (verdict.result !== 'abstain') return messageOf(verdict);
  return steps.map((step) => (step.isShadow ? undefined : messageOf(step.verdict))).find(Boolean);
}

/** What end users may see of a failure. A plugin's own words stay in the log. */
export function describeFailure({ plugin, cause, reason }: Failure): string {
  return plugin ? `plugin "${plugin}" failed (${cause})` : reason;
}

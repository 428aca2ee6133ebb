import type { Duration } from '../../gen/google/protobuf/duration.js';
import { Outcome } from '../../gen/kubeauth/plugin/v1/authenticator.js';
import { Decision } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import { EnrichOutcome } from '../../gen/kubeauth/plugin/v1/enricher.js';
import { SignOutcome } from '../../gen/kubeauth/plugin/v1/signer.js';
import type { ExtraValue, UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';
import { toDuration } from '../support/duration.js';
import { isRecord, textsOf, userOf, wrongType } from './fields.js';
import type { AuthenticateAnswer, AuthorizeAnswer, EnrichAnswer, SignAnswer } from './plugin.js';

export interface AnswerOptions {
  /** How long the bridge may reuse the verdict. By default, not at all. */
  cacheForMs?: number;
}

export interface LoginOptions extends AnswerOptions {
  /** The audiences for which the token was verified. Never copy the request's unchecked. */
  audiences?: readonly string[];
  /** For the decision log. */
  reason?: string;
  /** The user has more groups than these. Only for a request with `acceptsIncompleteGroups`. */
  groupsIncomplete?: boolean;
}

export interface AbstainOptions extends AnswerOptions {
  /** What the proxy tells whoever sent the token. Give it only for a token that is genuine, so that a forger learns nothing. */
  holderMessage?: string | undefined;
}

export interface RejectOptions extends AbstainOptions {
  /** Whose token it is, for the decision log. Give it only if that is certain, as for a signed token that has expired. */
  username?: string | undefined;
}

export interface Identity {
  username: string;
  uid?: string;
  groups?: readonly string[];
  /** An object, or a Map such as a request's. */
  extra?: Readonly<Record<string, readonly string[]>> | ReadonlyMap<string, readonly string[] | ExtraValue>;
}

const MAX_CACHE_MS = 365 * 24 * 3_600_000;

function cacheFor({ cacheForMs = 0 }: AnswerOptions = {}): Duration | undefined {
  if (typeof cacheForMs !== 'number' && Number.isNaN(Number(cacheForMs)))
    throw wrongType('cacheForMs', 'a number', cacheForMs);
  return cacheForMs > 0 ? toDuration(Math.min(cacheForMs, MAX_CACHE_MS)) : undefined;
}

export function toUserInfo(identity: Identity): UserInfo {
  return userOf(identity);
}

/** The token is valid, and belongs to `identity`. */
export function authenticated(identity: Identity, options: LoginOptions = {}): AuthenticateAnswer {
  return {
    outcome: Outcome.OUTCOME_AUTHENTICATED,
    user: toUserInfo(identity),
    audiences: options.audiences && textsOf('audiences', options.audiences),
    reason: options.reason,
    cacheFor: cacheFor(options),
    ...(options.groupsIncomplete && { groupsIncomplete: true }),
  };
}

function noLogin(
  outcome: Outcome,
  reason: string | undefined,
  options: AbstainOptions | undefined,
): AuthenticateAnswer {
  const answer = { outcome, reason, cacheFor: cacheFor(options) };
  return options?.holderMessage ? { ...answer, holderMessage: options.holderMessage } : answer;
}

/** Not this plugin's token: the next plugin is asked. */
export function abstain(reason?: string, options?: AbstainOptions): AuthenticateAnswer {
  return noLogin(Outcome.OUTCOME_ABSTAIN, reason, options);
}

/** This plugin's token, and invalid. If it cannot be verified just now, throw a PluginError instead. */
export function reject(reason: string, options?: RejectOptions): AuthenticateAnswer {
  const answer = noLogin(Outcome.OUTCOME_REJECTED, reason, options);
  return options?.username ? { ...answer, user: toUserInfo({ username: options.username }) } : answer;
}

/** All that this plugin adds to the login. If some of it cannot be had just now, throw a PluginError instead. */
export function enriched(additions: Pick<Identity, 'groups' | 'extra'> = {}, options?: AnswerOptions): EnrichAnswer {
  if (!isRecord(additions)) throw wrongType('the argument of enriched', 'an object with groups or extra', additions);
  const { groups, extra } = toUserInfo({ ...additions, username: '' });
  return { outcome: EnrichOutcome.ENRICH_OUTCOME_ENRICHED, groups, extra, cacheFor: cacheFor(options) };
}

/** An enricher's refusal of the login, as for an account that is unknown or disabled. */
export function rejectUser(reason: string, options?: AnswerOptions): EnrichAnswer {
  return { outcome: EnrichOutcome.ENRICH_OUTCOME_REJECTED, reason, cacheFor: cacheFor(options) };
}

/** Allowed. The reason goes to the audit log. */
export function allow(reason?: string, options?: AnswerOptions): AuthorizeAnswer {
  return { decision: Decision.DECISION_ALLOW, reason, cacheFor: cacheFor(options) };
}

/** Refused, even where RBAC would allow it. The user sees the reason. */
export function deny(reason: string, options?: AnswerOptions): AuthorizeAnswer {
  return { decision: Decision.DECISION_DENY, reason, cacheFor: cacheFor(options) };
}

/** The next plugin is asked, and then RBAC. */
export function noOpinion(reason?: string, options?: AnswerOptions): AuthorizeAnswer {
  return { decision: Decision.DECISION_NO_OPINION, reason, cacheFor: cacheFor(options) };
}

/** Signed. `certificate` is a PEM chain, leaf first. */
export function issued(certificate: string): SignAnswer {
  return { outcome: SignOutcome.SIGN_OUTCOME_ISSUED, certificate };
}

/** This request will never be signed. The requester sees the reason. */
export function refuse(reason: string): SignAnswer {
  return { outcome: SignOutcome.SIGN_OUTCOME_REFUSED, reason };
}

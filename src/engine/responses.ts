/** What makes each role's response acceptable, before anything reads or keeps it. */
import type { Duration } from '../../gen/google/protobuf/duration.js';
import {
  Outcome,
  type AuthenticateRequest,
  type AuthenticateResponse,
} from '../../gen/kubeauth/plugin/v1/authenticator.js';
import { Decision, type AuthorizeRequest, type AuthorizeResponse } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import { EnrichOutcome, type EnrichRequest, type EnrichResponse } from '../../gen/kubeauth/plugin/v1/enricher.js';
import { SignOutcome, type SignRequest, type SignResponse } from '../../gen/kubeauth/plugin/v1/signer.js';
import type { Answer } from '../client/timed-call.js';
import { cleanText } from '../support/text.js';
import type { Call, Calls, Role } from '../wire/calls.js';

export interface RoleRequest {
  requestId: string;
  token?: string;
}

export interface RoleResponse {
  reason: string;
  revision?: string;
  holderMessage?: string | undefined;
  cacheFor?: Duration | undefined;
}

export interface RoleRules<Request extends RoleRequest, Response extends RoleResponse> {
  role: Role;
  callOf(client: Calls): Call<Request, Response>;
  /** What is wrong with the response, if anything. */
  findFault(response: Response, request: Request): string | undefined;
}

const MAX_REVISION_BYTES = 128;
export const MAX_NAME_BYTES = 4096;
const MAX_CERTIFICATE_BYTES = 256 * 1024;

export const AUTHENTICATE: RoleRules<AuthenticateRequest, AuthenticateResponse> = {
  role: 'authenticate',
  callOf: (client) => client.authenticate,
  findFault({ outcome, user, groupsIncomplete }, { acceptsIncompleteGroups }) {
    if (outcome === Outcome.OUTCOME_ABSTAIN || outcome === Outcome.OUTCOME_REJECTED) return undefined;
    if (outcome !== Outcome.OUTCOME_AUTHENTICATED) return `outcome ${outcome} is not a verdict`;
    if (groupsIncomplete && !acceptsIncompleteGroups) return 'the login lacks groups, and no enricher completes them';
    // Checked before any prefix, which would otherwise make one shared user of all such logins.
    if (!user?.username) return 'the login has no username';
    const longest = Math.max(Buffer.byteLength(user.username), Buffer.byteLength(user.uid));
    return longest > MAX_NAME_BYTES ? `the username or uid is over ${MAX_NAME_BYTES} bytes` : undefined;
  },
};

const ENRICH_OUTCOMES = [EnrichOutcome.ENRICH_OUTCOME_ENRICHED, EnrichOutcome.ENRICH_OUTCOME_REJECTED];

export const ENRICH: RoleRules<EnrichRequest, EnrichResponse> = {
  role: 'enrich',
  callOf: (client) => client.enrich,
  findFault: ({ outcome }) => (ENRICH_OUTCOMES.includes(outcome) ? undefined : `outcome ${outcome} is not a verdict`),
};

const DECISIONS = [Decision.DECISION_ALLOW, Decision.DECISION_DENY, Decision.DECISION_NO_OPINION];

export const AUTHORIZE: RoleRules<AuthorizeRequest, AuthorizeResponse> = {
  role: 'authorize',
  callOf: (client) => client.authorize,
  findFault: ({ decision }) => (DECISIONS.includes(decision) ? undefined : `decision ${decision} is not a verdict`),
};

export const SIGN: RoleRules<SignRequest, SignResponse> = {
  role: 'sign',
  callOf: (client) => client.sign,
  findFault({ outcome, certificate }) {
    if (outcome === SignOutcome.SIGN_OUTCOME_REFUSED) return undefined;
    if (outcome !== SignOutcome.SIGN_OUTCOME_ISSUED) return `outcome ${outcome} is not a verdict`;
    return certificate.length > MAX_CERTIFICATE_BYTES ? `the chain is over ${MAX_CERTIFICATE_BYTES} bytes` : undefined;
  },
};

/** Refuses a response that breaks the role's rules, and makes the plugin's own words safe to show. */
export function acceptResponse<Request extends RoleRequest, Response extends RoleResponse>(
  rules: RoleRules<Request, Response>,
  response: Response,
  request: Request,
  maxReasonBytes: number,
): Answer<Response> {
  const fault = rules.findFault(response, request);
  if (fault) return { cause: 'invalid_response', detail: fault };
  response.reason = cleanText(response.reason, maxReasonBytes, request.token);
  if (response.holderMessage) response.holderMessage = cleanText(response.holderMessage, maxReasonBytes, request.token);
  if (response.revision) response.revision = cleanText(response.revision, MAX_REVISION_BYTES, request.token);
  return { response };
}

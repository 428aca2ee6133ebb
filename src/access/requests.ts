/** Asking for access, and deciding on what others have asked for. */
import * as z from 'zod';
import type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';
import { type KubeObject, timestamp } from '../kubernetes/client/objects.js';
import {
  ACCESS_GROUP,
  type AccessRequest,
  type Approval,
  APPROVALS,
  CERTIFICATE_ID_PREFIX,
  CREDENTIAL_ID,
  GRANT_EXTRA,
  isOpen,
  personOf,
  readRequestStatus,
  REQUESTS,
  requestSchema,
  type RequestStatus,
  ROLES,
} from '../kubernetes/model/access-objects.js';
import { parseServiceAccount } from '../kubernetes/model/impersonation.js';
import { UserError } from '../support/errors.js';
import { listSome } from '../support/groups.js';
import { ClusterError, pollFor, type Session } from './session.js';

const ANSWER_WAIT_MS = 10_000;
/** Above the time for which an apiserver keeps a login by default. */
const LOGIN_WAIT_MS = 150_000;
const RULES_REVIEWS = {
  apiVersion: 'authorization.k8s.io/v1',
  kind: 'SelfSubjectRulesReview',
  plural: 'selfsubjectrulesreviews',
};

const texts = z.array(z.string()).default([]);
const rulesReview = z.object({
  status: z.object({
    resourceRules: z.array(z.object({ verbs: texts, apiGroups: texts, resources: texts, resourceNames: texts })),
  }),
});

/** The status is absent until a bridge has seen the request. */
export type ListedRequest = AccessRequest['spec'] &
  Partial<RequestStatus> & { name: string; uid: string; made: string };

function toListed(object: KubeObject): ListedRequest {
  const { metadata, spec } = requestSchema.parse(object);
  const made = timestamp(metadata.creationTimestamp ?? 0);
  return { name: metadata.name, uid: metadata.uid, ...spec, made, ...readRequestStatus(object) };
}

export async function listRequests(session: Session): Promise<ListedRequest[]> {
  const valid = (await session.list(REQUESTS)).filter((object) => requestSchema.safeParse(object).success);
  return valid.map(toListed).sort((one, other) => one.made.localeCompare(other.made));
}

async function adviseOnRoles(session: Session): Promise<string> {
  const review = await session.post(RULES_REVIEWS, { spec: { namespace: 'default' } }).catch(() => undefined);
  const roles = (rulesReview.safeParse(review).data?.status.resourceRules ?? [])
    .filter(
      ({ verbs, apiGroups, resources }) =>
        verbs.includes('request') && apiGroups.includes(ACCESS_GROUP) && resources.includes(ROLES),
    )
    .flatMap(({ resourceNames }) => resourceNames);
  const needs = `asking takes the verbs "create" on ${REQUESTS.plural} and "request" on ${ROLES}, which an administrator can give you`;
  return roles.length > 0 ? `RBAC names these roles for you: ${listSome([...new Set(roles)], 10)}; ${needs}` : needs;
}

/** Why no grant can reach this login, if that is plain. */
export function findLoginObstacle({ username, extra }: UserInfo): string | undefined {
  const isCertificate = extra.get(CREDENTIAL_ID)?.values.some((id) => id.startsWith(CERTIFICATE_ID_PREFIX));
  if (!isCertificate && !parseServiceAccount(username)) return undefined;
  return `a grant adds to logins that the bridge makes, and yours is ${isCertificate ? 'a client certificate' : 'a service account'}; use a kubeconfig that logs in through the bridge`;
}

export async function makeRequest(session: Session, spec: AccessRequest['spec']): Promise<ListedRequest> {
  try {
    return toListed(await session.create(REQUESTS, [spec.role, spec.user], spec));
  } catch (error) {
    if (!(error instanceof ClusterError && error.status === 403)) throw error;
    throw new ClusterError(`${error.message}; ${await adviseOnRoles(session)}`, error.status);
  }
}

/** The request once `isReached` holds of it, or undefined if the time is up first. */
function waitForRequest(
  session: Session,
  { name, uid }: ListedRequest,
  timeoutMs: number,
  isReached: (request: ListedRequest) => boolean,
): Promise<ListedRequest | undefined> {
  return pollFor(timeoutMs, async () => {
    const request = toListed(await session.get(REQUESTS, name));
    if (request.uid !== uid) throw new UserError(`the request ${name} was deleted, and another has taken its name`);
    return isReached(request) ? request : undefined;
  });
}

const unanswered = (what: string): UserError =>
  new UserError(
    `${what}, but no bridge answered within ${ANSWER_WAIT_MS / 1000} s; check that one runs the plugin grants, and its status`,
  );

export async function waitForAnswer(session: Session, made: ListedRequest): Promise<ListedRequest> {
  const request = await waitForRequest(session, made, ANSWER_WAIT_MS, ({ state }) => state !== undefined);
  if (!request) throw unanswered(`the request ${made.name} was made`);
  return request;
}

/** For a long wait, in which a bridge or an apiserver may restart. */
function ignoreOutage(error: unknown): undefined {
  if (error instanceof ClusterError && (error.status === undefined || error.status >= 429)) return undefined;
  throw error;
}

/** Returns once the caller's own login has the grant, or the request has ended. */
export async function waitForGrant(session: Session, pending: ListedRequest): Promise<ListedRequest> {
  const read = (): Promise<ListedRequest | undefined> =>
    waitForRequest(session, pending, 0, () => true).catch(ignoreOutage);
  const untilLapseMs = Date.parse(pending.ends ?? '') - Date.now() || 0;
  const decided = await pollFor(untilLapseMs + LOGIN_WAIT_MS, async () => {
    const request = await read();
    return request?.state === 'Pending' ? undefined : request;
  });
  if (!decided) throw new UserError(`nobody decided on the request ${pending.name} in time; ask again`);
  const settled = await pollFor(LOGIN_WAIT_MS, async () => {
    const login = await session.whoAmI().catch(ignoreOutage);
    const request = await read();
    const works = login?.extra.get(GRANT_EXTRA)?.values.includes(pending.name);
    return works || request?.state !== 'Active' ? request : undefined;
  });
  if (settled) return settled;
  throw new UserError(
    `the request ${pending.name} is active, but your login has not gained its group; check that the login's entry in bridge.yaml has the plugin grants under enrich`,
  );
}

type Decision = Approval['spec']['decision'];

function findObjection(request: ListedRequest, decision: Decision, caller: string): string | undefined {
  const { user, state, message, approvers = [] } = request;
  if (decision === 'withdraw' && user !== caller)
    return `it is ${user}'s, and you are ${caller}; an approver can deny it`;
  // A deny is made whatever the status says, since that may be out of date or forged.
  if (decision !== 'approve') return undefined;
  if (personOf(user) === personOf(caller)) return 'it is your own; ask a colleague';
  if (state && state !== 'Pending') return `it is ${state.toLowerCase()} (${message})`;
  return approvers.map(personOf).includes(personOf(caller)) ? 'you have approved it already' : undefined;
}

/** Returns the request once a bridge has taken the decision in. */
export async function decide(session: Session, name: string, decision: Decision): Promise<ListedRequest> {
  const request = toListed(await session.get(REQUESTS, name));
  const { username: approver } = await session.whoAmI();
  const objection = findObjection(request, decision, approver);
  if (objection) throw new UserError(`cannot ${decision} the request ${name}: ${objection}`);
  const spec = { request: name, requestUID: request.uid, role: request.role, approver, decision };
  await session.create(APPROVALS, [decision, name], spec);
  const hasCounted = ({ state, approvers = [] }: ListedRequest): boolean =>
    decision === 'approve'
      ? approvers.includes(approver) || (state !== undefined && state !== 'Pending')
      : state === 'Denied' || state === 'Withdrawn';
  const after = await waitForRequest(session, request, ANSWER_WAIT_MS, hasCounted);
  if (!after) throw unanswered('your decision was stored');
  return after;
}

export const isLive = ({ state }: ListedRequest): boolean => state === undefined || isOpen(state);

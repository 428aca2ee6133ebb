import { readUser } from '../../kubernetes/model/review-json.js';
/** From a line of our decision log or of a Kubernetes audit log to the questions that were asked. */
import * as z from 'zod';
import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import { frontOfDecision } from '../../fronts/catalog.js';
import type { FrontModel, FrontName } from '../../fronts/front.js';
import type { ClusterRequest } from '../../kubernetes/model/cluster-request.js';
import { AUTHENTICATED, withImplicitGroups } from '../../kubernetes/model/impersonation.js';
import { parseTarget, resourceAttributes, type Attributes } from '../../kubernetes/model/target.js';
import { RESULTS, type AccessResult } from '../../review/results.js';

export const DECISION = 'authorization.k8s.io/decision';
export const REASON = 'authorization.k8s.io/reason';

export interface Recorded {
  request: ClusterRequest;
  baseline:
    { log: 'decision'; result: AccessResult; front: FrontName } | { log: 'audit'; isAllowed: boolean; reason: string };
  /** What a replay of this line cannot vouch for. */
  gaps: Gap[];
}

export type Gap = 'oldLine' | 'omittedExtras' | 'inside';

const text = z.string().default('');
const texts = z.array(z.string());
const extra = z.record(z.string(), texts).optional();
const selector = z.array(z.object({ key: text, operator: text, values: texts.default([]) })).optional();

const decisionLine = z.object({
  auditId: z.string().optional(),
  user: text,
  uid: text,
  groups: texts.optional(),
  extra,
  omittedExtras: texts.optional(),
  request: z.union([
    z.object({ verb: text, path: z.string() }),
    z.object({
      verb: text,
      resource: z.string(),
      apiGroup: text,
      apiVersion: text,
      subresource: text,
      namespace: text,
      name: text,
      labelSelector: selector,
      fieldSelector: selector,
    }),
  ]),
  result: z.enum(RESULTS.authorize),
});

export function readDecisionLine(json: unknown): Recorded | undefined {
  const line = decisionLine.safeParse(json).data;
  if (!line) return undefined;
  const { request, result } = line;
  const attributes = 'path' in request ? { nonResource: request } : { resource: resourceAttributes(request) };
  const gaps: Gap[] = line.omittedExtras ? ['omittedExtras'] : [];
  if (attributes.resource?.apiVersion === '' && !line.uid && !line.extra && attributes.resource.verb !== 'impersonate')
    gaps.push('oldLine');
  const user = readUser({ ...line, username: line.user });
  return {
    request: { requestId: 'diff', user, ...attributes },
    baseline: { log: 'decision', result, front: frontOfDecision(line) },
    gaps,
  };
}

const auditUser = z.object({ username: text, uid: text, groups: texts.optional(), extra }).transform(readUser);
const auditEvent = z.object({
  verb: z.string(),
  requestURI: z.string(),
  user: auditUser,
  impersonatedUser: auditUser.nullish(),
  responseStatus: z.object({ code: z.number().optional() }).nullish(),
  annotations: z.object({ [DECISION]: z.enum(['allow', 'forbid']), [REASON]: text }),
});

const METHODS = new Map([
  ['list', 'GET'],
  ['watch', 'GET'],
  ['create', 'POST'],
  ['update', 'PUT'],
  ['deletecollection', 'DELETE'],
]);
/** While it serves a write to these, the apiserver asks its authorizers more: `bind`, `escalate`, `approve`, `sign`, `attest`. */
const ASKS_MORE =
  /^(cluster)?role(binding)?s\/$|^certificatesigningrequests\/.|^clustertrustbundles\/$|^validatingadmissionpolic/;

/** The audit log has the user with the groups that the apiserver added, which the caller was not asked about. */
function asRequested(user: UserInfo): UserInfo {
  const bare = { ...user, groups: [] };
  const hasOnlyAdded = withImplicitGroups(bare).groups.join() === user.groups.join();
  const named = user.groups.filter((group) => group !== AUTHENTICATED);
  // With no group at all, a service account's name would get the groups of a real one.
  return hasOnlyAdded ? bare : { ...user, groups: named.length > 0 ? named : user.groups };
}

/** An event's `objectRef` is no guide: it lacks selectors, and takes a create's name from the body. */
function attributesOf(verb: string, requestURI: string): Attributes {
  const { resource, nonResource } = parseTarget(METHODS.get(verb) ?? (verb.toUpperCase() || 'OTHER'), requestURI);
  return resource ? { resource: { ...resource, verb } } : { nonResource: { path: nonResource?.path ?? '', verb } };
}

/** Undefined for an event that lacks a field. It throws a UserError for a URL that the proxy's parser refuses. */
export function readAuditEvent(json: unknown, front: FrontModel): Recorded | undefined {
  const event = auditEvent.safeParse(json).data;
  if (!event) return undefined;
  const { verb, impersonatedUser: target, annotations } = event;
  const attributes = attributesOf(verb, event.requestURI);
  const isForwarded = target && front.isOwnAccount(event.user.username);
  const who = isForwarded
    ? { user: withImplicitGroups(target) }
    : { user: event.user, actAs: target ? asRequested(target) : undefined };

  const { resource } = attributes;
  const code = event.responseStatus?.code;
  const isAllowed = annotations[DECISION] === 'allow';
  // A patch or an update that answered "created" was an apply or a PUT of a missing object, which is also asked as create.
  const creates = code === 201 && (verb === 'patch' || verb === 'update');
  const isWrite = verb === 'create' || verb === 'update' || verb === 'patch';
  const asksMore =
    front.hearsInnerChecks &&
    isWrite &&
    (ASKS_MORE.test(`${resource?.resource}/${resource?.subresource}`) || (isAllowed && code === 403));
  return {
    request: { requestId: 'diff', ...who, ...attributes, creates },
    baseline: { log: 'audit', isAllowed, reason: annotations[REASON] },
    gaps: asksMore ? ['inside'] : [],
  };
}

/** From a line of our decision log or of a Kubernetes audit log to the questions that were asked. */
import * as z from 'zod';
import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import { frontOfDecision } from '../../fronts/catalog.js';
import type { FrontName } from '../../fronts/front.js';
import { DECISION, PROXY_ANNOTATIONS, REASON } from '../../kubernetes/model/audit-annotations.js';
import { type ClusterRequest, isPodStream, type Question } from '../../kubernetes/model/cluster-request.js';
import { AUTHENTICATED, CONSTRAINED_VERBS, withImplicitGroups } from '../../kubernetes/model/impersonation.js';
import { MalformedReview } from '../../kubernetes/model/json-fields.js';
import { keyOf, type Subject, subjectOfUsername, userOf } from '../../kubernetes/model/rbac.js';
import { readAttributes, readUser, readUserOfSpec } from '../../kubernetes/model/review-json.js';
import { parseTarget, resourceAttributes, type Attributes } from '../../kubernetes/model/target.js';
import { FIRST_WITH_WEBSOCKET_CREATE } from '../../kubernetes/model/versions.js';
import { RESULTS, type AccessResult } from '../../review/results.js';
import { parseJson } from '../../support/json.js';
import { isPartialOrigin, type Json, objectAt, type Origin } from '../logs/entry.js';

export interface AuditBaseline {
  log: 'audit';
  origin: Origin;
  /** Undefined if the event records no decision. */
  isAllowed: boolean | undefined;
  reason: string;
  /** The apiserver always writes a reason, if only an empty one. Whatever reshaped the event may have dropped it. */
  lacksReason: boolean;
  /** Who called the apiserver, unless that was a front acting for the request's user. */
  caller: string | undefined;
}

/** What the proxy's own audit log says became of a request. */
export interface ProxyBaseline {
  log: 'proxy';
  /** Whether a plugin denied it, so that RBAC was never asked. */
  isDenied: boolean;
  /** What the apiserver's authorizers decided, where its reply showed that. */
  isAllowed: boolean | undefined;
  /** The chain is asked about an apply as `create` too, whether or not it creates anything. */
  isApply: boolean;
}

export interface Recorded {
  request: ClusterRequest;
  baseline: { log: 'decision'; result: AccessResult; front: FrontName } | AuditBaseline | ProxyBaseline;
  /** What a replay of this line cannot vouch for. */
  gaps: Gap[];
}

export type Gap = 'oldLine' | 'omittedExtras' | 'inside' | 'noGroups' | 'unknownActor' | 'unknownVersion';

/** What must be known of a cluster to read its events. */
export interface AuditReading {
  kubernetesMinor: number | undefined;
  hearsInnerChecks: boolean;
  isOwnAccount: (username: string) => boolean;
}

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
  authenticationMetadata: z.object({ impersonationConstraint: z.enum(CONSTRAINED_VERBS).optional() }).nullish(),
  annotations: z
    .object({
      [DECISION]: z.enum(['allow', 'forbid']).optional(),
      [REASON]: z.string().optional(),
      [PROXY_ANNOTATIONS.deniedBy]: z.string().optional(),
      [PROXY_ANNOTATIONS.apply]: z.string().optional(),
    })
    .nullish(),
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
  /^(cluster)?role(binding)?s\/$|^certificatesigningrequests\/.|^clustertrustbundles\/$|^validatingadmissionpolic|^access(request|approval)s\/$/;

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

/** GKE names a created object as if the URL had, though the authorizers never heard its name. */
function withoutCreatedName({ resource, nonResource }: Attributes): Attributes {
  if (resource?.verb !== 'create' || resource.subresource) return { resource, nonResource };
  return {
    resource: { ...resource, name: '', namespace: resource.resource === 'namespaces' ? '' : resource.namespace },
  };
}

/** The subject whose binding let the request through, as RBAC's reason names it. */
export function subjectOfReason(reason: string): Subject | undefined {
  const [, kind, quoted = ''] = /^RBAC: allowed by .* to (User|Group|ServiceAccount) (".*")$/.exec(reason) ?? [];
  const name = parseJson(quoted);
  if (typeof name !== 'string') return undefined;
  if (kind === 'Group') return { kind, name, namespace: '' };
  const [account, namespace] = name.split('/');
  return subjectOfUsername(kind === 'User' ? name : `system:serviceaccount:${namespace}:${account}`);
}

/** The binding that RBAC's reason names, as a `Grant` names it. */
export function bindingOfReason(reason: string): string | undefined {
  const [, kind, quoted = ''] = /^RBAC: allowed by (\w+) ("(?:[^"\\]|\\.)*")/.exec(reason) ?? [];
  const name = parseJson(quoted);
  return typeof name === 'string' ? `${kind} ${name.split('/').reverse().join('/')}` : undefined;
}

/** GKE records no groups. These follow from the name, or from the binding that allowed the request. */
function withEvidentGroups(user: UserInfo, allowed: Subject | undefined): UserInfo {
  const groups = new Set(withImplicitGroups(user).groups);
  if (user.username.startsWith('system:node:')) groups.add('system:nodes');
  if (allowed?.kind === 'Group') groups.add(allowed.name);
  return { ...user, groups: [...groups] };
}

function isSubject({ username, groups }: UserInfo, subject: Subject): boolean {
  return subject.kind === 'Group'
    ? groups.includes(subject.name)
    : keyOf(subjectOfUsername(username)) === keyOf(subject);
}

type AuditEvent = z.output<typeof auditEvent>;
type Who = Pick<ClusterRequest, 'user' | 'actAs' | 'actor' | 'constraint'>;

function readWho(event: AuditEvent, origin: Origin, isForwarded: boolean, gaps: Gap[]): Who {
  const { user, impersonatedUser: target } = event;
  const allowed = isPartialOrigin(origin) ? subjectOfReason(event.annotations?.[REASON] ?? '') : undefined;
  if (origin === 'gke') {
    gaps.push('noGroups');
    const actor = withEvidentGroups(target ?? user, allowed);
    return target && !isForwarded
      ? { user: withEvidentGroups(user, undefined), actAs: target, actor }
      : { user: actor };
  }
  // Azure's tables have no column for --as, which shows only when RBAC allowed someone other than the caller.
  if (allowed && !isSubject(user, allowed)) {
    gaps.push('unknownActor');
    return { user: userOf(allowed) };
  }
  if (!target) return { user };
  if (isForwarded) return { user: withImplicitGroups(target) };
  return { user, actAs: asRequested(target), constraint: event.authenticationMetadata?.impersonationConstraint };
}

function readProxyBaseline({ annotations }: AuditEvent): ProxyBaseline {
  const isDenied = annotations?.[PROXY_ANNOTATIONS.deniedBy] !== undefined;
  const decision = isDenied ? undefined : annotations?.[DECISION];
  const isApply = annotations?.[PROXY_ANNOTATIONS.apply] === 'true';
  return { log: 'proxy', isDenied, isAllowed: decision && decision === 'allow', isApply };
}

/** What a SubjectAccessReview asked, if its event has the body. */
export function readReviewed(event: Json): Question | undefined {
  const spec = objectAt(objectAt(event, 'requestObject'), 'spec');
  try {
    return { requestId: 'review', user: readUserOfSpec(spec, 'groups'), ...readAttributes(spec, 'apiserver') };
  } catch (error) {
    if (error instanceof MalformedReview) return undefined;
    throw error;
  }
}

/** The caller of an event, and whom it acted as. */
export function readCallers(json: unknown): UserInfo[] {
  const { user, impersonatedUser } = auditEvent.safeParse(json).data ?? {};
  return [user, impersonatedUser].flatMap((each) => (each ? withImplicitGroups(each) : []));
}

/** Undefined for an event that lacks a field. It throws a UserError for a URL that the proxy's parser refuses. */
export function readAuditEvent(json: unknown, origin: Origin, reading: AuditReading): Recorded | undefined {
  const event = auditEvent.safeParse(json).data;
  if (!event) return undefined;
  const { verb, user, impersonatedUser, annotations } = event;
  const asLogged = attributesOf(verb, event.requestURI);
  const attributes = origin === 'gke' ? withoutCreatedName(asLogged) : asLogged;
  const gaps: Gap[] = [];
  const isForwarded = origin !== 'proxy' && !!impersonatedUser && reading.isOwnAccount(user.username);
  const who = readWho(event, origin, isForwarded, gaps);

  const code = event.responseStatus?.code;
  const decision = annotations?.[DECISION];
  const isAllowed = decision === undefined ? undefined : decision === 'allow';
  // The event records the first check alone, so it cannot say which later one refused.
  const isRefusedInside = isAllowed === true && code === 403;
  const isWebSocket = verb === 'get' && isPodStream(attributes);
  const { kubernetesMinor } = reading;
  if (isWebSocket && kubernetesMinor === undefined) gaps.push('unknownVersion');
  const asksCreate = isWebSocket && (kubernetesMinor ?? 0) >= FIRST_WITH_WEBSOCKET_CREATE;
  // A patch or an update that answered "created" was an apply or a PUT of a missing object, which is also asked as create.
  const creates = (code === 201 && (verb === 'patch' || verb === 'update')) || (asksCreate && !isRefusedInside);
  const { resource } = attributes;
  const mayAskMore = verb === 'create' || verb === 'update' || verb === 'patch' || asksCreate;
  const asksMore = mayAskMore && (ASKS_MORE.test(`${resource?.resource}/${resource?.subresource}`) || isRefusedInside);
  if (asksMore && reading.hearsInnerChecks) gaps.push('inside');
  const caller = isForwarded || gaps.includes('unknownActor') ? undefined : user.username;
  const reason = annotations?.[REASON];
  const request = { requestId: 'diff', ...who, ...attributes, creates };
  if (origin === 'proxy') return { request, baseline: readProxyBaseline(event), gaps };
  return {
    request,
    baseline: { log: 'audit', origin, isAllowed, reason: reason ?? '', lacksReason: reason === undefined, caller },
    gaps,
  };
}

/** TokenReview and SubjectAccessReview as JSON, in both directions. The readers throw a MalformedReview. */
import type { AuthorizeRequest, SelectorRequirement } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import { countKeysOfWidest, parseJson } from '../../support/json.js';
import { flag, list, MalformedReview, object, optionalObject, text, texts, type JsonObject } from './json-fields.js';
import { parseFieldSelector, parseLabelSelector } from './selectors.js';
import type { Attributes } from './target.js';

/** A key costs many times what a value does, in parsing and in every later step of a review. */
const MAX_KEYS = 50_000;

export interface Review {
  apiVersion: string;
  kind: string;
  spec: object;
}

/** With neither `allowed` nor `denied`, the apiserver asks its next authorizer. */
export interface AccessStatus {
  allowed: boolean;
  denied?: boolean;
  reason?: string | undefined;
}

export interface UserJson {
  username: string;
  uid?: string | undefined;
  groups?: string[] | undefined;
  extra?: Record<string, string[]> | undefined;
}

/** A user as Kubernetes writes one, with empty fields left out. */
export function userToJson({ username, uid, groups, extra }: UserInfo): UserJson {
  return {
    username,
    uid: uid || undefined,
    groups: groups.length > 0 ? groups : undefined,
    extra: extra.size > 0 ? Object.fromEntries([...extra].map(([key, { values }]) => [key, values])) : undefined,
  };
}

function selectorToJson(requirements: SelectorRequirement[]): object | undefined {
  return requirements.length > 0 ? { requirements } : undefined;
}

/** The `spec` of a SubjectAccessReview. v1beta1 spells the list of groups "group". */
export function accessSpecToJson(
  { user, resource, nonResource }: AuthorizeRequest,
  groupsKey: 'groups' | 'group',
): object {
  const { username = '', uid = '', groups = [], extra = {} } = user ? userToJson(user) : {};
  const resourceAttributes = resource && {
    verb: resource.verb,
    group: resource.apiGroup,
    version: resource.apiVersion,
    resource: resource.resource,
    subresource: resource.subresource,
    namespace: resource.namespace,
    name: resource.name,
    fieldSelector: selectorToJson(resource.fieldSelector),
    labelSelector: selectorToJson(resource.labelSelector),
  };
  return { user: username, uid, [groupsKey]: groups, extra, resourceAttributes, nonResourceAttributes: nonResource };
}

export function tokenReviewToJson(version: string, spec: { token: string; audiences?: string[] }): Review {
  return { apiVersion: `authentication.k8s.io/${version}`, kind: 'TokenReview', spec };
}

export function accessReviewToJson(version: string, request: AuthorizeRequest): Review {
  const spec = accessSpecToJson(request, version === 'v1' ? 'groups' : 'group');
  return { apiVersion: `authorization.k8s.io/${version}`, kind: 'SubjectAccessReview', spec };
}

/** Where an apiserver takes such a review. */
export function pathOfReview({ apiVersion, kind }: Review): string {
  return `/apis/${apiVersion}/${kind.toLowerCase()}s`;
}

/** kubectl and the apiserver show any other error body as "unknown". */
export function failureStatusToJson(code: number, reason: string, message: string): string {
  return JSON.stringify({ kind: 'Status', apiVersion: 'v1', metadata: {}, status: 'Failure', message, reason, code });
}

/** Checks a review's envelope. `versions` starts with v1. */
export function openReview(
  body: string,
  kind: string,
  versions: readonly string[],
): { apiVersion: string; spec: JsonObject } {
  if (body.length > MAX_KEYS && countKeysOfWidest(body) > MAX_KEYS)
    throw new MalformedReview(`an object, such as spec.extra, has over ${MAX_KEYS} keys`);
  const json = parseJson(body);
  if (json === undefined) throw new MalformedReview('the body is not valid JSON');
  const review = object(json, 'the body');
  const apiVersion = versions.find((version) => version === review.apiVersion);
  if (!apiVersion) throw new MalformedReview(`apiVersion must be ${versions.join(' or ')}`);
  if (review.kind !== kind) throw new MalformedReview(`kind must be ${kind}`);
  return { apiVersion, spec: object(review.spec, 'spec') };
}

function readExtra(value: unknown, field: string): UserInfo['extra'] {
  const extra: UserInfo['extra'] = new Map();
  const json = object(value, field);
  for (const key of Object.keys(json)) extra.set(key, { values: texts(json[key], `each value of ${field}`) });
  return extra;
}

/** A user as a TokenReview or an audit event has one. */
export function readUser(value: unknown): UserInfo {
  const { username, uid, groups, extra } = object(value, 'user');
  return {
    username: text(username, 'user.username'),
    uid: text(uid, 'user.uid'),
    groups: texts(groups, 'user.groups'),
    extra: readExtra(extra, 'user.extra'),
  };
}

export function readUserOfSpec(spec: JsonObject, groupsKey: 'groups' | 'group'): UserInfo {
  return {
    username: text(spec.user, 'spec.user'),
    uid: text(spec.uid, 'spec.uid'),
    groups: texts(spec[groupsKey], `spec.${groupsKey}`),
    extra: readExtra(spec.extra, 'spec.extra'),
  };
}

type ParseRaw = (rawSelector: string) => SelectorRequirement[];

function readSelector(value: unknown, field: string, parseRaw: ParseRaw | undefined): SelectorRequirement[] {
  const { requirements, rawSelector } = object(value, field);
  const items = list(requirements, "a selector's requirements");
  if (items.length === 0 && parseRaw) return parseRaw(text(rawSelector, "a selector's rawSelector"));
  return items.map((item) => {
    const { key, operator, values } = object(item, 'a requirement');
    return {
      key: text(key, "a requirement's key"),
      operator: text(operator, "a requirement's operator"),
      values: texts(values, "a requirement's values"),
    };
  });
}

/** The apiserver parses a client's `rawSelector`, and asks its webhooks to leave that field unread. */
export function readAttributes(spec: JsonObject, from: 'apiserver' | 'client'): Attributes {
  const json = optionalObject(spec.resourceAttributes, 'spec.resourceAttributes');
  const url = optionalObject(spec.nonResourceAttributes, 'spec.nonResourceAttributes');
  if (url && !json) {
    return {
      nonResource: {
        verb: text(url.verb, 'nonResourceAttributes.verb'),
        path: text(url.path, 'nonResourceAttributes.path'),
      },
    };
  }
  if (!json || url) throw new MalformedReview('spec needs exactly one of resourceAttributes and nonResourceAttributes');
  const readsRaw = from === 'client';
  return {
    resource: {
      verb: text(json.verb, 'resourceAttributes.verb'),
      apiGroup: text(json.group, 'resourceAttributes.group'),
      apiVersion: text(json.version, 'resourceAttributes.version'),
      resource: text(json.resource, 'resourceAttributes.resource'),
      subresource: text(json.subresource, 'resourceAttributes.subresource'),
      namespace: text(json.namespace, 'resourceAttributes.namespace'),
      name: text(json.name, 'resourceAttributes.name'),
      fieldSelector: readSelector(
        json.fieldSelector,
        'resourceAttributes.fieldSelector',
        readsRaw ? parseFieldSelector : undefined,
      ),
      labelSelector: readSelector(
        json.labelSelector,
        'resourceAttributes.labelSelector',
        readsRaw ? parseLabelSelector : undefined,
      ),
    },
  };
}

function statusOf(review: unknown): JsonObject {
  const json = optionalObject(review, 'the body');
  if (!json) throw new MalformedReview('the body is not a JSON object');
  return object(json.status, 'status');
}

/** The user is undefined unless the token was authenticated. */
export function readTokenStatus(review: unknown): { user: UserInfo | undefined; audiences: string[]; error: string } {
  const { authenticated, user, audiences, error } = statusOf(review);
  return {
    user: flag(authenticated, 'status.authenticated') ? readUser(user) : undefined,
    audiences: texts(audiences, 'status.audiences'),
    error: text(error, 'status.error'),
  };
}

export function readAccessStatus(review: unknown): AccessStatus & { reason: string; evaluationError: string } {
  const { allowed, denied, reason, evaluationError } = statusOf(review);
  return {
    allowed: flag(allowed, 'status.allowed'),
    denied: flag(denied, 'status.denied'),
    reason: text(reason, 'status.reason'),
    evaluationError: text(evaluationError, 'status.evaluationError'),
  };
}

import type {
  NonResourceAttributes,
  ResourceAttributes,
  SelectorRequirement,
} from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import type { ExtraValue, UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import {
  list,
  MalformedReview,
  object,
  openReview,
  optionalObject,
  text,
  texts,
  type JsonObject,
} from './json-fields.js';
import { failureText, statusReply, type ReviewCodec } from './reply.js';

const KIND = 'SubjectAccessReview';
const V1 = 'authorization.k8s.io/v1';
const VERSIONS = [V1, 'authorization.k8s.io/v1beta1'];

function readUser(spec: JsonObject, apiVersion: string): UserInfo {
  const extra = new Map<string, ExtraValue>();
  const json = object(spec.extra, 'spec.extra');
  for (const key of Object.keys(json)) extra.set(key, { values: texts(json[key], 'each value of spec.extra') });
  return {
    username: text(spec.user, 'spec.user'),
    uid: text(spec.uid, 'spec.uid'),
    groups: apiVersion === V1 ? texts(spec.groups, 'spec.groups') : texts(spec.group, 'spec.group'),
    extra,
  };
}

/** `rawSelector` is left unread, as Kubernetes asks of webhooks. */
function readSelector(value: unknown, field: string): SelectorRequirement[] {
  return list(object(value, field).requirements, "a selector's requirements").map((item) => {
    const { key, operator, values } = object(item, 'a requirement');
    return {
      key: text(key, "a requirement's key"),
      operator: text(operator, "a requirement's operator"),
      values: texts(values, "a requirement's values"),
    };
  });
}

function readResource(json: JsonObject): ResourceAttributes {
  return {
    verb: text(json.verb, 'resourceAttributes.verb'),
    apiGroup: text(json.group, 'resourceAttributes.group'),
    apiVersion: text(json.version, 'resourceAttributes.version'),
    resource: text(json.resource, 'resourceAttributes.resource'),
    subresource: text(json.subresource, 'resourceAttributes.subresource'),
    namespace: text(json.namespace, 'resourceAttributes.namespace'),
    name: text(json.name, 'resourceAttributes.name'),
    fieldSelector: readSelector(json.fieldSelector, 'resourceAttributes.fieldSelector'),
    labelSelector: readSelector(json.labelSelector, 'resourceAttributes.labelSelector'),
  };
}

function readNonResource(json: JsonObject): NonResourceAttributes {
  return { verb: text(json.verb, 'nonResourceAttributes.verb'), path: text(json.path, 'nonResourceAttributes.path') };
}

export const accessReview: ReviewCodec<'authorize'> = {
  role: 'authorize',
  objectKind: KIND,
  decode(body, requestId) {
    const { apiVersion, spec } = openReview(body, KIND, VERSIONS);
    const resource = optionalObject(spec.resourceAttributes, 'spec.resourceAttributes');
    const nonResource = optionalObject(spec.nonResourceAttributes, 'spec.nonResourceAttributes');
    if (!resource === !nonResource) {
      throw new MalformedReview('spec needs exactly one of resourceAttributes and nonResourceAttributes');
    }
    const request = {
      requestId,
      user: readUser(spec, apiVersion),
      resource: resource && readResource(resource),
      nonResource: nonResource && readNonResource(nonResource),
    };
    return { apiVersion, request };
  },
  encode(apiVersion, { request, verdict }) {
    if (verdict.result === 'failure') return statusReply(503, failureText(verdict, request.requestId));
    const { result, plugin, reason } = verdict;
    const status =
      result === 'deny'
        ? { allowed: false, denied: true, reason: reason || `denied by plugin "${plugin}"` }
        : { allowed: result === 'allow', reason: reason || undefined };
    return { status: 200, body: JSON.stringify({ apiVersion, kind: KIND, status }) };
  },
};

/** A review as Cedar entities, in the shapes of Cedar for Kubernetes. */
import type { EntityJson, TypeAndId } from '@cedar-policy/cedar-wasm/nodejs';
import type { ResourceAttributes, SelectorRequirement } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import type { AuthorizeRequest } from '../../sdk/plugin.js';

export const ACTION = 'k8s::Action';
export const GROUP = 'k8s::Group';
export const RESOURCE = 'k8s::Resource';
export const SERVICE_ACCOUNT = 'k8s::ServiceAccount';
export const USER = 'k8s::User';

/** The attributes that a request can make long lists of. */
export const LIST_ATTRIBUTES = ['extra', 'labelSelector', 'fieldSelector'];

type Attributes = EntityJson['attrs'];

export interface Entity {
  uid: TypeAndId;
  attrs: Attributes;
}

export interface CedarRequest {
  principal: Entity;
  groups: ReadonlySet<string>;
  verb: string;
  resource: Entity;
}

const NODE_NAME_EXTRA = 'authentication.kubernetes.io/node-name';

const LABEL_OPERATORS = new Map([
  ['In', { operator: 'in', takesValues: true }],
  ['NotIn', { operator: 'notin', takesValues: true }],
  ['Exists', { operator: 'exists', takesValues: false }],
  ['DoesNotExist', { operator: '!', takesValues: false }],
]);
const FIELD_OPERATORS = new Map([
  ['In', '='],
  ['NotIn', '!='],
]);

/** Cedar throws on half a surrogate pair. Go would have read one as U+FFFD too. */
function wellFormed(text: string): string {
  return /[\ud800-\udfff]/.test(text) ? text.replace(/\p{Surrogate}/gu, '\ufffd') : text;
}

function entity(type: string, id: string, required: Record<string, string>, optional: Attributes = {}): Entity {
  const attrs: Attributes = {};
  for (const name in required) attrs[name] = wellFormed(required[name] ?? '');
  for (const name in optional) {
    const value = optional[name];
    if (typeof value === 'string' && value !== '') attrs[name] = wellFormed(value);
    else if (Array.isArray(value) && value.length > 0) attrs[name] = value;
  }
  return { uid: { type, id: wellFormed(id) }, attrs };
}

function nodeName(username: string): string | undefined {
  return /^system:node:([^:]*)$/.exec(username)?.[1];
}

function principalOf({ username, uid, extra }: UserInfo): Entity {
  const optional = {
    extra: [...extra].map(([key, { values }]) => ({
      key: wellFormed(key).toLowerCase(),
      values: values.map(wellFormed),
    })),
  };
  const [account, namespace = '', name = ''] = /^system:serviceaccount:([^:]*):([^:]*)$/.exec(username) ?? [];
  if (account) {
    const [boundNode = '', ...more] = extra.get(NODE_NAME_EXTRA)?.values ?? [];
    return entity(
      SERVICE_ACCOUNT,
      uid,
      { name, namespace },
      { ...optional, nodeName: more.length > 0 ? '' : boundNode },
    );
  }
  const node = nodeName(username);
  return entity(node === undefined ? USER : 'k8s::Node', uid, { name: node ?? username }, optional);
}

function labelRequirement({ key, operator: name, values }: SelectorRequirement): Attributes[] {
  const { operator, takesValues } = LABEL_OPERATORS.get(name) ?? {};
  if (!key || !operator || takesValues !== values.length > 0) return [];
  return [{ key: wellFormed(key), operator, values: values.map(wellFormed) }];
}

function fieldRequirement({ key, operator: name, values: [value, ...more] }: SelectorRequirement): Attributes[] {
  const operator = FIELD_OPERATORS.get(name);
  if (!key || !operator || value === undefined || more.length > 0) return [];
  return [{ field: wellFormed(key), operator, value: wellFormed(value) }];
}

function impersonated({ resource, subresource, namespace, name }: ResourceAttributes): Entity | undefined {
  switch (resource) {
    case 'users': {
      const node = nodeName(name);
      return entity(node === undefined ? USER : 'k8s::Node', name, { name: node ?? name });
    }
    case 'groups':
      return entity(GROUP, name, { name });
    case 'serviceaccounts':
      return entity(SERVICE_ACCOUNT, `system:serviceaccount:${namespace}:${name}`, { name, namespace });
    case 'uids':
      return entity('k8s::PrincipalUID', name, {});
    case 'userextras':
      return entity('k8s::Extra', subresource, { key: subresource }, { value: name });
    default:
      return undefined;
  }
}

function resourceOf(attributes: ResourceAttributes): Entity {
  const special = attributes.verb === 'impersonate' ? impersonated(attributes) : undefined;
  if (special) return special;
  const { apiGroup, apiVersion, resource, subresource, namespace, name } = attributes;
  const root = `${apiGroup ? `/apis/${apiGroup}` : '/api'}/${apiVersion}${namespace && `/namespaces/${namespace}`}`;
  const path = `${root}/${resource}${name && `/${name}`}${subresource && `/${subresource}`}`;
  const labelSelector = attributes.labelSelector.flatMap(labelRequirement);
  const fieldSelector = attributes.fieldSelector.flatMap(fieldRequirement);
  return entity(RESOURCE, path, { apiGroup, resource }, { subresource, namespace, name, labelSelector, fieldSelector });
}

export function isSame(a: Entity, b: Entity): boolean {
  return a.uid.type === b.uid.type && a.uid.id === b.uid.id;
}

/** Undefined for a kind of request that is newer than this code. */
export function toCedarRequest({ user, resource, nonResource }: AuthorizeRequest): CedarRequest | undefined {
  const target = resource
    ? resourceOf(resource)
    : nonResource && entity('k8s::NonResourceURL', nonResource.path, { path: nonResource.path });
  if (!target) return undefined;
  const principal = principalOf(user);
  // "May I impersonate users?" names nobody, and must not be taken for a caller who has no UID.
  if (target.uid.id === '' && isSame(principal, target)) target.uid.id = '*';
  const verb = wellFormed((resource ?? nonResource)?.verb ?? '');
  return { principal, groups: new Set(user.groups.map(wellFormed)), verb, resource: target };
}

/** Whether two different identities have one entity ID: the caller's UID is the name of someone else to impersonate. */
export function isAmbiguous({ principal, resource }: CedarRequest): boolean {
  return (
    isSame(principal, resource) &&
    (principal.attrs.name !== resource.attrs.name || principal.attrs.namespace !== resource.attrs.namespace)
  );
}

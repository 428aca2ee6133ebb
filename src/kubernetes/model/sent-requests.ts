/** Which combinations of attributes an apiserver really asks about. */
import type { ResourceAttributes } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import { ACCESS_GROUP, ROLES } from './access-objects.js';
import { AUTHENTICATION, CONSTRAINED_VERBS } from './impersonation.js';
import { BUILT_IN_GROUPS, KNOWN, REQUEST_VERBS, subresourcesOf } from './known-resources.js';
import type { ResourceNames } from './resource-names.js';

type Kind = Pick<ResourceAttributes, 'verb' | 'apiGroup' | 'resource' | 'subresource'>;

const BUILT_IN = new Set(KNOWN.map(({ apiGroup, resource }) => `${apiGroup}/${resource}`));
const BUILT_IN_RESOURCES = new Set(KNOWN.map(({ resource }) => resource));

export function isBuiltIn({ apiGroup, resource }: Pick<Kind, 'apiGroup' | 'resource'>): boolean {
  return BUILT_IN.has(`${apiGroup}/${resource}`);
}

/** A list has a name when it selects one, and a create when an update or a patch makes the object. */
export function namingOf({ verb, subresource }: Pick<Kind, 'verb' | 'subresource'>): 'named' | 'nameless' | 'either' {
  if (verb === 'deletecollection') return 'nameless';
  return verb === 'list' || verb === 'watch' || (verb === 'create' && subresource === '') ? 'either' : 'named';
}

export function namespacesOfKind(kind: Kind, resources: ResourceNames): { canHaveNone: boolean; canHaveOne: boolean } {
  const { verb, apiGroup, resource, subresource } = kind;
  if (verb.startsWith('impersonate') && !verb.startsWith('impersonate-on:') && isIdentity(kind)) {
    return { canHaveNone: resource !== 'serviceaccounts', canHaveOne: resource === 'serviceaccounts' };
  }
  // The apiserver asks `bind` for a ClusterRole in the namespace of the binding, and extensions ask as they like.
  if (!REQUEST_VERBS.includes(verb)) return { canHaveNone: true, canHaveOne: true };
  if (apiGroup === '' && resource === 'namespaces') {
    return { canHaveNone: namingOf(kind) !== 'named', canHaveOne: namingOf(kind) === 'named' || verb === 'create' };
  }
  if (resources.lacksNamespace(apiGroup, resource)) return { canHaveNone: true, canHaveOne: false };
  const spansNamespaces = subresource === '' && (verb === 'list' || verb === 'watch');
  return { canHaveNone: spansNamespaces || !isBuiltIn(kind), canHaveOne: true };
}

function isIdentity({ verb, apiGroup, resource, subresource }: Kind): boolean {
  if (resource === 'userextras' || (resource === 'uids' && subresource === '')) return apiGroup === AUTHENTICATION;
  if (subresource !== '' || apiGroup !== (verb === 'impersonate' ? '' : AUTHENTICATION)) return false;
  if (verb.endsWith('-node')) return resource === 'nodes';
  if (verb === 'impersonate:serviceaccount') return resource === 'serviceaccounts';
  return resource === 'users' || resource === 'groups' || (resource === 'serviceaccounts' && verb === 'impersonate');
}

/** Whether a request of this kind can do anything. A wildcard also covers those that cannot, such as `secrets/status`. */
export function isServed(kind: Kind): boolean {
  const { verb, apiGroup, resource, subresource } = kind;
  if (verb === 'impersonate' || CONSTRAINED_VERBS.includes(verb)) return isIdentity(kind);
  if (!REQUEST_VERBS.includes(verb)) return false;
  if (!isBuiltIn(kind)) return !(BUILT_IN_GROUPS.has(apiGroup) && BUILT_IN_RESOURCES.has(resource));
  return subresource === '' || subresourcesOf(resource).includes(subresource);
}

/** Whether the apiserver or a controller asks it by itself, on behalf of some other request. */
export function isInnerCheck(kind: Kind | undefined): boolean {
  if (kind?.apiGroup === ACCESS_GROUP) return kind.resource === ROLES && !REQUEST_VERBS.includes(kind.verb);
  if (kind?.apiGroup === 'rbac.authorization.k8s.io') return kind.verb === 'bind' || kind.verb === 'escalate';
  if (kind?.apiGroup !== 'certificates.k8s.io') return false;
  return kind.resource === 'signers' ? !REQUEST_VERBS.includes(kind.verb) : kind.subresource.endsWith('nodeclient');
}

/** kube-apiserver's rules for `kubectl --as`. */
import type { ResourceAttributes } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import { isDnsSubdomain } from './selectors.js';
import { resourceAttributes, type Attributes } from './target.js';

export const AUTHENTICATED = 'system:authenticated';
export const UNAUTHENTICATED = 'system:unauthenticated';
export const NODE_PREFIX = 'system:node:';
/** With `--as` through the proxy, this extra names the real caller. */
export const CALLER_EXTRA = 'kube-auth-bridge.io/caller';
/** The API group of the constrained verbs. */
export const AUTHENTICATION = 'authentication.k8s.io';

/** The account that a username names, if the apiserver would take it for one. */
export function parseServiceAccount(username: string): { namespace: string; name: string } | undefined {
  const [, namespace, name] = /^system:serviceaccount:([^:.]{1,63}):([^:]+)$/.exec(username) ?? [];
  return namespace && name && isDnsSubdomain(namespace) && isDnsSubdomain(name) ? { namespace, name } : undefined;
}

/** The user as the apiserver sees them when they are impersonated, with the groups that it adds. */
export function withImplicitGroups(user: UserInfo): UserInfo {
  const account = user.groups.length === 0 ? parseServiceAccount(user.username) : undefined;
  const groups = account ? ['system:serviceaccounts', `system:serviceaccounts:${account.namespace}`] : user.groups;
  const implicit =
    user.username === 'system:anonymous' || groups.includes(UNAUTHENTICATED) ? UNAUTHENTICATED : AUTHENTICATED;
  return { ...user, groups: groups.includes(implicit) ? groups : [...groups, implicit] };
}

/** Whether a user's name shows that they are in the group. */
export function isEvidentGroup(group: string): boolean {
  return /^system:((un)?authenticated|nodes|serviceaccounts(:.*)?)$/.test(group);
}

/** What a caller must be allowed in order to act as `target`: one check for each value. */
export function impersonationChecks({ username, uid, groups, extra }: UserInfo): Attributes[] {
  const account = parseServiceAccount(username);
  const authentication = { apiGroup: AUTHENTICATION, apiVersion: 'v1' };
  return [
    account ? { resource: 'serviceaccounts', ...account } : { resource: 'users', name: username },
    ...[...new Set(groups)].map((name) => ({ resource: 'groups', name })),
    ...[...extra].flatMap(([subresource, { values }]) =>
      values.map((name) => ({ ...authentication, resource: 'userextras', subresource, name })),
    ),
    ...(uid ? [{ ...authentication, resource: 'uids', name: uid }] : []),
  ].map((given) => ({ resource: resourceAttributes({ verb: 'impersonate', ...given }) }));
}

/** From Kubernetes 1.36 the apiserver tries these before the old verb, and a deny of one only moves it on to the next. */
export const CONSTRAINED_VERBS = ['user-info', 'serviceaccount', 'arbitrary-node', 'associated-node'].map(
  (mode) => `impersonate:${mode}`,
);

/** The constrained verbs by which a caller could act as `target`. Only the event itself shows whether a node is the caller's own. */
export function constraintsFor({ username, uid, groups, extra }: UserInfo): string[] {
  const isNode = username.startsWith(NODE_PREFIX);
  if (!isNode && !parseServiceAccount(username))
    return groups.includes('system:masters') ? [] : ['impersonate:user-info'];
  const isNameAlone = !uid && extra.size === 0 && groups.every((group) => isNode && group === 'system:nodes');
  return isNameAlone ? [isNode ? 'impersonate:arbitrary-node' : 'impersonate:serviceaccount'] : [];
}

/** What a caller must be allowed in order to make a request as `target` by a constrained verb. */
export function constrainedChecks(
  constraint: string,
  target: UserInfo,
  { resource, nonResource }: Attributes,
): Attributes[] {
  const prefix = `${constraint.replace(':', '-on:')}:`;
  const action = {
    resource: resource && { ...resource, verb: prefix + resource.verb },
    nonResource: nonResource && { ...nonResource, verb: prefix + nonResource.verb },
  };
  const nodeName = constraint === 'impersonate:associated-node' ? '*' : target.username.slice(NODE_PREFIX.length);
  const identities = constraint.endsWith('-node')
    ? [{ resource: 'nodes', name: nodeName }]
    : impersonationChecks(target).map((check) => check.resource);
  const constrained = { verb: constraint, apiGroup: AUTHENTICATION, apiVersion: 'v1' };
  return [action, ...identities.map((identity) => ({ resource: resourceAttributes({ ...identity, ...constrained }) }))];
}

/** For a constrained check of an identity, the checks that the old verb would make of it. Otherwise none. */
export function asOldImpersonation({ resource: asked }: Attributes): Attributes[] {
  if (!asked?.verb.startsWith('impersonate:')) return [];
  const old = (changes: Partial<ResourceAttributes>): Attributes => ({
    resource: { ...asked, verb: 'impersonate', ...changes },
  });
  if (asked.resource === 'nodes') {
    // A caller that acts as its own node does not say which that is.
    const name = asked.name === '*' || asked.name === '' ? '*' : `system:node:${asked.name}`;
    return [
      old({ apiGroup: '', resource: 'users', name }),
      old({ apiGroup: '', resource: 'groups', name: 'system:nodes' }),
    ];
  }
  return [old(['users', 'groups', 'serviceaccounts'].includes(asked.resource) ? { apiGroup: '' } : {})];
}

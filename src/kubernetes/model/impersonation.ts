/** kube-apiserver's rules for `kubectl --as`. */
import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import { isDnsSubdomain } from './selectors.js';
import { resourceAttributes, type Attributes } from './target.js';

export const AUTHENTICATED = 'system:authenticated';
const UNAUTHENTICATED = 'system:unauthenticated';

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

/** What a caller must be allowed in order to act as `target`: one check for each value. */
export function impersonationChecks({ username, uid, groups, extra }: UserInfo): Attributes[] {
  const account = parseServiceAccount(username);
  const authentication = { apiGroup: 'authentication.k8s.io', apiVersion: 'v1' };
  return [
    account ? { resource: 'serviceaccounts', ...account } : { resource: 'users', name: username },
    ...[...new Set(groups)].map((name) => ({ resource: 'groups', name })),
    ...[...extra].flatMap(([subresource, { values }]) =>
      values.map((name) => ({ ...authentication, resource: 'userextras', subresource, name })),
    ),
    ...(uid ? [{ ...authentication, resource: 'uids', name: uid }] : []),
  ].map((given) => ({ resource: resourceAttributes({ verb: 'impersonate', ...given }) }));
}

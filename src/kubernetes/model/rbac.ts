import type { AuthorizeRequest } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import { parseServiceAccount, withImplicitGroups } from './impersonation.js';
import type { Binding, LabelSelector, PolicyRule, RbacRole } from './rbac-objects.js';
import { OTHER } from './set-samples.js';
import { coversTarget } from './target-set.js';
import type { Attributes } from './target.js';

export interface Subject {
  kind: 'User' | 'Group' | 'ServiceAccount';
  name: string;
  /** Empty except for a service account. */
  namespace: string;
}

/** What one binding gives. */
export interface Grant {
  /** Empty for the whole cluster. */
  namespace: string;
  rules: readonly PolicyRule[];
  binding: string;
}

export function subjectOfUsername(username: string): Subject {
  const account = parseServiceAccount(username);
  return account ? { kind: 'ServiceAccount', ...account } : { kind: 'User', name: username, namespace: '' };
}

/** Someone who is this subject and nothing more, beyond the groups that every such user has. */
export function userOf({ kind, name, namespace }: Subject): UserInfo {
  const username =
    kind === 'ServiceAccount' ? `system:serviceaccount:${namespace}:${name}` : kind === 'User' ? name : OTHER;
  return withImplicitGroups({ username, uid: '', groups: kind === 'Group' ? [name] : [], extra: new Map() });
}

export function describeSubject({ kind, name, namespace }: Subject): string {
  return `${kind} ${JSON.stringify(namespace ? `${namespace}/${name}` : name)}`;
}

export function keyOf(subject: Subject): string {
  return subject.kind === 'Group' ? `group ${subject.name}` : `user ${userOf(subject).username}`;
}

function selects({ matchLabels, matchExpressions }: LabelSelector, role: RbacRole): boolean {
  const labels = new Map(Object.entries(role.metadata.labels ?? {}));
  return (
    Object.entries(matchLabels ?? {}).every(([key, value]) => labels.get(key) === value) &&
    matchExpressions.every(({ key, operator, values }) => {
      const value = labels.get(key);
      const holds = value !== undefined && (operator.endsWith('In') ? values.includes(value) : true);
      return holds === (operator === 'In' || operator === 'Exists');
    })
  );
}

/** In a cluster a controller has filled in an aggregated role's rules, and the apiserver reads only those. */
function rulesOf(role: RbacRole, clusterRoles: readonly RbacRole[], seen: Set<RbacRole> = new Set()): PolicyRule[] {
  if (seen.has(role)) return [];
  seen.add(role);
  const selectors = role.aggregationRule?.clusterRoleSelectors;
  if (!selectors || role.metadata.uid) return role.rules;
  const parts = clusterRoles.filter((other) => selectors.some((selector) => selects(selector, other)));
  return parts.flatMap((part) => rulesOf(part, clusterRoles, seen));
}

function allows(rule: PolicyRule, attributes: Attributes): boolean {
  const { verbs, apiGroups, resources, resourceNames, nonResourceURLs } = rule;
  // RBAC takes any number of stars at the end of a URL as one.
  if (!attributes.resource)
    return coversTarget({ verbs, nonResourceURLs: nonResourceURLs.map((url) => url.replace(/\*+$/, '*')) }, attributes);
  return coversTarget(
    { verbs, apiGroups, resources, resourceNames: resourceNames.length > 0 ? resourceNames : undefined },
    attributes,
  );
}

/** Decides as the apiserver's RBAC authorizer would, from a copy of its objects. */
export class Rbac {
  readonly warnings: string[] = [];
  private readonly bySubject = new Map<string, { subject: Subject; grants: Grant[] }>();

  constructor(roles: readonly RbacRole[], bindings: readonly Binding[]) {
    const clusterRoles = roles.filter(({ kind }) => kind === 'ClusterRole');
    const rules = new Map(
      roles.map((role) => [`${role.metadata.namespace}/${role.metadata.name}`, rulesOf(role, clusterRoles)]),
    );
    for (const { kind, metadata, roleRef, subjects } of bindings) {
      const { name, namespace } = metadata;
      const grant = {
        namespace,
        rules: rules.get(`${roleRef.kind === 'Role' ? namespace : ''}/${roleRef.name}`) ?? [],
        binding: `${kind} ${namespace && `${namespace}/`}${name}`,
      };
      for (const given of subjects) {
        const subject = { ...given, namespace: given.kind === 'ServiceAccount' ? given.namespace || namespace : '' };
        if (subject.kind === 'ServiceAccount' && !subject.namespace) continue;
        const entry = this.bySubject.get(keyOf(subject)) ?? { subject, grants: [] };
        this.bySubject.set(keyOf(subject), entry);
        entry.grants.push(grant);
      }
    }
  }

  get subjects(): Subject[] {
    return [...this.bySubject.values()].map(({ subject }) => subject);
  }

  /** What is bound to this subject by name, and not through a group. */
  grantsOf(subject: Subject): readonly Grant[] {
    return this.bySubject.get(keyOf(subject))?.grants ?? [];
  }

  /** The binding that allows the request, if any does. */
  findBinding(request: AuthorizeRequest): string | undefined {
    const { username = '', groups = [] } = request.user ?? {};
    for (const key of [`user ${username}`, ...groups.map((group) => `group ${group}`)]) {
      const binding = findAmong(this.bySubject.get(key)?.grants ?? [], request);
      if (binding) return binding;
    }
    return undefined;
  }
}

export function findAmong(grants: readonly Grant[], attributes: Attributes): string | undefined {
  return grants.find(
    ({ namespace, rules }) =>
      (namespace === '' || namespace === attributes.resource?.namespace) &&
      rules.some((rule) => allows(rule, attributes)),
  )?.binding;
}

import type { AuthorizeRequest } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import { addTo } from '../../support/groups.js';
import { aggregate, findParts } from './aggregation.js';
import { NODE_PREFIX, parseServiceAccount, UNAUTHENTICATED, withImplicitGroups } from './impersonation.js';
import type { Binding, PolicyRule, RbacRole } from './rbac-objects.js';
import { OTHER } from './set-samples.js';
import { coversTarget } from './target-set.js';
import type { Attributes } from './target.js';

export interface Subject {
  kind: 'User' | 'Group' | 'ServiceAccount';
  name: string;
  /** Empty except for a service account. */
  namespace: string;
}

/** What one binding gives. All its subjects share the object, and all grants of one role share `rules`. */
export interface Grant {
  /** Empty for the whole cluster. */
  namespace: string;
  rules: readonly PolicyRule[];
  /** As messages name it. */
  binding: string;
  source: Binding;
  /** Set if the files lack the role, so that nobody knows what it gives. */
  missingRole: string | undefined;
}

interface Holder {
  subject: Subject;
  grants: Grant[];
  /** A group can have a binding in each of thousands of namespaces. */
  byNamespace: Map<string, Grant[]>;
}

export function subjectOfUsername(username: string): Subject {
  const account = parseServiceAccount(username);
  return account ? { kind: 'ServiceAccount', ...account } : { kind: 'User', name: username, namespace: '' };
}

/** Undefined for a group. */
export function usernameOf(subject: Subject | undefined): string | undefined {
  if (subject?.kind === 'ServiceAccount') return `system:serviceaccount:${subject.namespace}:${subject.name}`;
  return subject?.kind === 'User' ? subject.name : undefined;
}

/** Someone who is this subject and nothing more, beyond the groups that every such user has. */
export function userOf(subject: Subject): UserInfo {
  const { kind, name } = subject;
  const username = usernameOf(subject) ?? OTHER;
  return withImplicitGroups({ username, uid: '', groups: kind === 'Group' ? [name] : [], extra: new Map() });
}

/** Someone in the group, with the kind of name that its members have. */
export function memberOf(group: string, name: string = OTHER): UserInfo {
  const [, namespace = 'default'] = /^system:serviceaccounts:(.+)$/.exec(group) ?? [];
  const isOfAccounts = /^system:serviceaccounts(:.+)?$/.test(group);
  if (isOfAccounts) return userOf({ kind: 'ServiceAccount', namespace, name: 'default' });
  const username =
    group === UNAUTHENTICATED ? 'system:anonymous' : group === 'system:nodes' ? `${NODE_PREFIX}any-node` : name;
  return withImplicitGroups({ username, uid: '', groups: [group], extra: new Map() });
}

export function describeSubject({ kind, name, namespace }: Subject): string {
  return `${kind} ${JSON.stringify(namespace ? `${namespace}/${name}` : name)}`;
}

export function keyOf(subject: Subject): string {
  return subject.kind === 'Group' ? `group ${subject.name}` : `user ${usernameOf(subject)}`;
}

/** The subjects of a binding, as the authorizer reads them. */
export function subjectsOfBinding({ metadata, subjects }: Binding): Subject[] {
  return subjects.map(({ kind, name, namespace }) => ({
    kind,
    name,
    namespace: kind === 'ServiceAccount' ? namespace || metadata.namespace : '',
  }));
}

function describeObject(kind: string, namespace: string, name: string): string {
  return `${kind} ${namespace && `${namespace}/`}${name}`;
}

export function allows(rule: PolicyRule, attributes: Attributes): boolean {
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
  /** One for each binding. */
  readonly grants: Grant[] = [];
  /** For each role that aggregates. */
  readonly parts: ReadonlyMap<RbacRole, ReadonlySet<RbacRole>>;
  private readonly aggregated: ReadonlyMap<RbacRole, readonly PolicyRule[]>;
  private readonly holders = new Map<string, Holder>();

  constructor(roles: readonly RbacRole[], bindings: readonly Binding[]) {
    this.parts = findParts(roles);
    this.aggregated = aggregate(this.parts);
    const rulesByRole = new Map(
      roles.map((role) => [describeObject(role.kind, role.metadata.namespace, role.metadata.name), this.rulesOf(role)]),
    );
    for (const source of bindings) {
      const { kind, metadata, roleRef } = source;
      const { name, namespace } = metadata;
      const role = describeObject(roleRef.kind, roleRef.kind === 'Role' ? namespace : '', roleRef.name);
      const rules = rulesByRole.get(role);
      const binding = describeObject(kind, namespace, name);
      const grant = { namespace, rules: rules ?? [], binding, source, missingRole: rules ? undefined : role };
      this.grants.push(grant);
      for (const subject of subjectsOfBinding(source)) this.give(subject, grant);
    }
  }

  get subjects(): Subject[] {
    return [...this.holders.values()].map(({ subject }) => subject);
  }

  rulesOf(role: RbacRole): readonly PolicyRule[] {
    return this.aggregated.get(role) ?? role.rules;
  }

  /** What is bound to this subject by name, and not through a group. */
  grantsOf(subject: Subject): readonly Grant[] {
    return this.holders.get(keyOf(subject))?.grants ?? [];
  }

  /** What the user holds, by name or through a group, in a namespace or else anywhere. */
  *heldBy(user: Pick<UserInfo, 'username' | 'groups'>, namespace?: string): Generator<[Subject, Grant]> {
    for (const key of new Set([`user ${user.username}`, ...user.groups.map((group) => `group ${group}`)])) {
      const holder = this.holders.get(key);
      if (!holder) continue;
      const { subject, byNamespace } = holder;
      const namespaces = new Set(['', ...(namespace === undefined ? byNamespace.keys() : [namespace])]);
      for (const place of namespaces) for (const grant of byNamespace.get(place) ?? []) yield [subject, grant];
    }
  }

  /** The binding that allows the request, if any does. */
  findBinding(request: AuthorizeRequest): string | undefined {
    for (const [, grant] of request.user ? this.heldBy(request.user, request.resource?.namespace ?? '') : []) {
      if (grant.rules.some((rule) => allows(rule, request))) return grant.binding;
    }
    return undefined;
  }

  private give(subject: Subject, grant: Grant): void {
    const key = keyOf(subject);
    const holder: Holder = this.holders.get(key) ?? { subject, grants: [], byNamespace: new Map() };
    this.holders.set(key, holder);
    if (holder.grants.at(-1) === grant) return;
    holder.grants.push(grant);
    addTo(holder.byNamespace, grant.namespace, grant);
  }
}

export function findAmong(grants: readonly Grant[], attributes: Attributes): string | undefined {
  return grants.find(
    ({ namespace, rules }) =>
      (namespace === '' || namespace === attributes.resource?.namespace) &&
      rules.some((rule) => allows(rule, attributes)),
  )?.binding;
}

/** The names that would take someone further than the rest, under a policy that compares them with the request. */
import { NODE_PREFIX, parseServiceAccount } from '../../../kubernetes/model/impersonation.js';
import { usernameOf } from '../../../kubernetes/model/rbac.js';
import { partsOf, type People as Listed, type RequestSet } from '../../../kubernetes/model/request-set.js';
import { isDnsSubdomain } from '../../../kubernetes/model/selectors.js';
import type { TargetSet } from '../../../kubernetes/model/target-set.js';
import { accountNamespacesOf, concernOfTargets, exactly } from '../model/concerns.js';
import type { Model } from '../model/model.js';
import { USUAL } from '../model/request-classes.js';
import { parentOf } from '../model/search.js';
import { joinNamed, type Named } from '../model/values.js';
import { DEFAULT_ROLES } from './table.js';

const BOOTSTRAP_TOKEN = 'bootstrap-token-abcdef';

/** The names of the CustomResourceDefinitions that its resources would have. */
function listDefinitions({ apiGroups = [], resources = [] }: TargetSet): string[] {
  const plurals = resources.map((resource) => parentOf(resource).replace('*', USUAL.resource));
  return apiGroups.flatMap((group) => plurals.map((plural) => `${plural}.${group.replace('*', USUAL.apiGroup)}`));
}

/** The objects and identities that a step of a route could name. */
function listObjectNames({ space, cluster, sources }: Model, goals: readonly RequestSet[]): string[] {
  const { roles, serviceAccounts, namespaces } = cluster.objects;
  const identities = [
    ...cluster.rbac.subjects.map((subject) => usernameOf(subject) ?? subject.name),
    ...space.chain.named('username').values,
    ...space.chain.concerns.flatMap(({ groups = [] }) => groups),
  ];
  return [
    BOOTSTRAP_TOKEN,
    ...DEFAULT_ROLES,
    ...namespaces.keys(),
    ...[...roles.values()].map(({ metadata }) => metadata.name),
    ...[...serviceAccounts.values()].map(({ name }) => name),
    ...identities.map((name) => name.replace(/^system:serviceaccount:[^:]+:/, '')),
    ...space.chain.named('principal.name').values,
    ...sources.all.flatMap(({ rights }) => [...rights.names]),
    ...goals.flatMap(partsOf).flatMap(listDefinitions),
  ];
}

/** What a policy could find equal to this part of an account's name, in a request that is a goal or a step towards one. */
export function listComparedNames(
  model: Model,
  part: 'principal.name' | 'principal.namespace',
  goals: readonly RequestSet[],
  steps: readonly RequestSet[],
): string[] {
  const { linked } = model.space;
  if (!linked.has(part)) return [];
  const concerns = [...goals, ...steps].flatMap(partsOf).map(concernOfTargets);
  const names = new Set([
    ...[...linked.keys()].flatMap((variable) => concerns.flatMap(({ named }) => named[variable]?.values ?? [])),
    ...(linked.has('name') ? listObjectNames(model, goals) : []),
  ]);
  return [...names].filter(isDnsSubdomain);
}

/** The names that a right to impersonate, or to mint a token, lists. */
function listBorrowed({ sources }: Model): string[] {
  return [...new Set(sources.all.flatMap(({ rights }) => rights.sets))].flatMap(
    ({ verbs = ['*'], resources = [], resourceNames = [] }) =>
      verbs.some((verb) => verb === '*' || verb.startsWith('impersonate')) ||
      resources.some((resource) => /^(\*|serviceaccounts|.*\/token)$/.test(resource))
        ? resourceNames
        : [],
  );
}

/** The namespaces that a policy could tell from the rest by comparing them with something, such as who asks. */
export function nameComparedNamespaces(model: Model, who: readonly Listed[]): Named | undefined {
  const { linked, chain } = model.space;
  const shared = linked.get('namespace') ?? linked.get('principal.namespace');
  if (!shared) return undefined;
  const users = who.flatMap(({ users = [] }) => users);
  const homes = [
    ...users.flatMap((name) => parseServiceAccount(name)?.namespace ?? []),
    ...accountNamespacesOf(who.flatMap(({ groups = [] }) => groups)),
  ];
  // A policy may give everyone the namespace of their own name.
  const ofPeople = linked.has('principal.name')
    ? [
        exactly(users),
        exactly(model.cluster.rbac.subjects.flatMap(({ kind, name }) => (kind === 'Group' ? [] : name))),
        exactly(listBorrowed(model)),
        chain.named('name'),
      ]
    : [];
  const { values, patterns } = joinNamed([exactly(homes), ...ofPeople, shared]);
  const short = values.map((name) => parseServiceAccount(name)?.name ?? name.replace(NODE_PREFIX, ''));
  const hasNoColon = (text: string): boolean => !text.includes(':');
  return {
    values: short.filter(isDnsSubdomain),
    patterns: patterns
      .map(([first = '', ...rest]) => [first.replace(NODE_PREFIX, ''), ...rest])
      .filter((pattern) => pattern.every(hasNoColon)),
  };
}

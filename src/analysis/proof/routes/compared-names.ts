import { isDnsSubdomain } from '../../../kubernetes/model/selectors.js';
import type { Model } from '../model/model.js';
import { DEFAULT_ROLES, type Opening, type OpeningName } from './table.js';

/**
 * The names that the steps of routes ask about, if a policy compares a request's name with this part of a service
 * account's. An account that nothing names could then get further than the rest, just by what it is called.
 */
export function listComparedNames(
  { space, cluster, sources }: Model,
  openings: ReadonlyMap<OpeningName, Opening>,
  part: 'principal.name' | 'principal.namespace',
): string[] {
  if (!space.linked.has('name') || !space.linked.has(part)) return [];
  const { roles, serviceAccounts, namespaces } = cluster.objects;
  const names = new Set([
    ...DEFAULT_ROLES,
    ...namespaces.keys(),
    ...[...roles.values()].map(({ metadata }) => metadata.name),
    ...[...serviceAccounts.values()].map(({ name }) => name),
    ...cluster.rbac.subjects.map(({ name }) => name.replace(/^system:serviceaccount:[^:]+:/, '')),
    ...sources.all.flatMap(({ rights }) => [...rights.names]),
    ...[...openings.values()].flatMap(({ sets }) => sets.flatMap(({ resourceNames = [] }) => resourceNames)),
  ]);
  return [...names].filter(isDnsSubdomain);
}

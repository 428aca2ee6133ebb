/**
 * Kubernetes' own resources differ in ways that no rule spells out: some have no namespace, and reviews store nothing.
 * One of each sort stands for those that no rule names.
 */
import { isReview } from '../../../kubernetes/model/actions.js';
import { AUTHENTICATION } from '../../../kubernetes/model/impersonation.js';
import { KNOWN, type KnownResource, subresourcesOf } from '../../../kubernetes/model/known-resources.js';
import { groupBy } from '../../../support/groups.js';
import type { Named } from './values.js';

export const IDENTITIES = ['users', 'groups', 'serviceaccounts', 'uids', 'userextras', 'nodes'];
/** Each of these is a sort of its own, to a front or in the table of actions. */
const SINGULAR = new Map([
  ['', ['pods', 'namespaces']],
  [AUTHENTICATION, IDENTITIES],
]);
const BY_GROUP = groupBy(KNOWN, ({ apiGroup }) => apiGroup);

const sortOf = (known: KnownResource): string => `${known.namespaced} ${isReview(known)}`;

function oneOfEachSort(candidates: readonly KnownResource[]): KnownResource[] {
  return [...groupBy(candidates, sortOf).values()].flatMap((alike) => alike.slice(0, 1));
}

/** A pattern could pick out any of them. */
export function sampleApiGroups(groups: Named, resources: Named): string[] {
  if (groups.patterns.length + resources.patterns.length > 0) return [...BY_GROUP.keys()];
  const ofNamed = KNOWN.filter(({ resource }) => resources.values.includes(resource));
  const taken = [...SINGULAR.keys(), ...groups.values];
  const others = KNOWN.filter(
    ({ apiGroup, resource }) => !taken.includes(apiGroup) && !resources.values.includes(resource),
  );
  return [...SINGULAR.keys(), ...[...ofNamed, ...oneOfEachSort(others)].map(({ apiGroup }) => apiGroup)];
}

export function sampleResources(apiGroup: string, { values, patterns }: Named): string[] {
  const singular = SINGULAR.get(apiGroup) ?? [];
  const others = (BY_GROUP.get(apiGroup) ?? []).filter(
    ({ resource }) => !singular.includes(resource) && !values.includes(resource),
  );
  const identities = apiGroup === '' ? ['users', 'groups', 'serviceaccounts'] : [];
  return [
    ...singular,
    ...(patterns.length > 0 ? others : oneOfEachSort(others)).map(({ resource }) => resource),
    ...identities,
  ];
}

/** Only a rule that names a resource tells its subresources apart without naming them. */
export function sampleSubresources(resource: string, resources: Named, subresources: Named): string[] {
  const served = subresourcesOf(resource);
  if (resources.values.includes(resource) || subresources.patterns.length > 0) return served;
  const isWayIn = (name: string): boolean => /^(exec|attach|portforward|proxy|token)$/.test(name);
  const unnamed = served.filter((name) => !subresources.values.includes(name));
  return [...unnamed.filter(isWayIn), ...unnamed.filter((name) => !isWayIn(name)).slice(-1)];
}

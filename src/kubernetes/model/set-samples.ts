/** Compares sets of requests by trying one request for each combination of a set's values. */
import type { AuthorizeRequest } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import { withImplicitGroups } from './impersonation.js';
import { type covers, fitsAny, namesUser, partsOf, reaches, type RequestSet } from './request-set.js';
import { hasResources, hasUrls, type TargetSet } from './target-set.js';
import { type Attributes, resourceAttributes } from './target.js';

/** Stands for every value that no set names. */
export const OTHER = '\0';
const MAX_SAMPLES = 20_000;

function valuesOf(values: readonly string[] | undefined): readonly string[] {
  return (values ?? ['*']).map((value) => (value === '*' ? OTHER : value));
}

/** Actions tell these verbs apart, whether or not a set lists them. */
const TELLING_VERBS = [OTHER, 'get', 'create'];

function* attributeSamples(set: TargetSet): Generator<Attributes> {
  const resources = [
    ...valuesOf(set.resources).flatMap((name) => (name === OTHER ? [OTHER, `${OTHER}/${OTHER}`] : [name])),
    ...(set.subresourcesOf ?? []).map((name) => `${name}/${OTHER}`),
  ];
  const name = set.resourceNames?.[0] ?? OTHER;
  for (const verb of valuesOf(set.verbs).flatMap((verb) => (verb === OTHER ? TELLING_VERBS : [verb]))) {
    for (const url of hasUrls(set) ? (set.nonResourceURLs ?? ['*']) : []) {
      yield { nonResource: { verb, path: url.replace(/\*$/, OTHER) } };
    }
    for (const apiGroup of hasResources(set) ? valuesOf(set.apiGroups) : []) {
      for (const [resource, subresource] of resources.map((listed) => listed.replace(/^\*/, OTHER).split('/'))) {
        for (const namespace of valuesOf(set.namespaces)) {
          yield { resource: resourceAttributes({ verb, apiGroup, resource, subresource, namespace, name }) };
        }
      }
    }
  }
}

/** Each person whom the set names: alone, and as each of those whom one of `others` excepts. */
function peopleOf(set: RequestSet, others: readonly RequestSet[]): UserInfo[] {
  const named = [
    ...(set.users ?? (set.groups ? [] : [OTHER])).map((username) => ({ username, groups: Array<string>() })),
    ...(set.groups ?? []).map((group) => ({ username: OTHER, groups: [group] })),
  ];
  const exceptedUsers = others.flatMap(({ except }) => except?.users ?? []);
  const exceptedGroups = others.flatMap(({ except }) => except?.groups ?? []);
  const people = named.flatMap(({ username, groups }) => [
    { username, groups },
    ...exceptedGroups.map((group) => ({ username, groups: [...groups, group] })),
    ...(username === OTHER ? exceptedUsers.map((user) => ({ username: user, groups })) : []),
  ]);
  return people.map((person) => {
    const bare = { ...person, uid: '', extra: new Map() };
    // A set that names nobody also holds for those who have not logged in.
    return set.users || set.groups ? withImplicitGroups(bare) : bare;
  });
}

function* samplesOf(set: RequestSet, others: readonly RequestSet[]): Generator<AuthorizeRequest> {
  for (const user of peopleOf(set, others).filter((person) => namesUser(set, person))) {
    for (const part of partsOf(set)) {
      for (const attributes of attributeSamples(part)) {
        if (reaches(set, attributes)) yield { requestId: '', user, ...attributes };
      }
    }
  }
}

/** How much of `inner` lies in the `outer` sets. A set with too many combinations to try is never "all". */
export function containment(
  inner: RequestSet,
  outer: readonly RequestSet[],
  fits: typeof covers,
): 'all' | 'some' | 'none' {
  const key = JSON.stringify(inner);
  if (outer.some((set) => JSON.stringify(set) === key)) return 'all';
  let inside = 0;
  let outside = 0;
  for (const request of samplesOf(inner, outer)) {
    if (fitsAny(outer, request, fits)) inside++;
    else outside++;
    if ((inside > 0 && outside > 0) || inside + outside > MAX_SAMPLES) return 'some';
  }
  return outside === 0 ? 'all' : 'none';
}

/** Compares sets of requests by trying one request for each combination of a set's values. */
import type { AuthorizeRequest } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import { withImplicitGroups } from './impersonation.js';
import { fitsAny, hasResources, hasUrls, type covers, type RequestSet } from './request-set.js';
import { resourceAttributes, type Attributes } from './target.js';

/** Stands for every value that no set names. */
export const OTHER = '\0';
const MAX_SAMPLES = 20_000;

function valuesOf(values: readonly string[] | undefined): readonly string[] {
  return (values ?? ['*']).map((value) => (value === '*' ? OTHER : value));
}

function* attributeSamples(set: RequestSet): Generator<Attributes> {
  const resources = valuesOf(set.resources).flatMap((name) => (name === OTHER ? [OTHER, `${OTHER}/${OTHER}`] : [name]));
  for (const verb of valuesOf(set.verbs)) {
    for (const url of hasUrls(set) ? (set.nonResourceURLs ?? ['*']) : []) {
      yield { nonResource: { verb, path: url.replace(/\*$/, OTHER) } };
    }
    for (const apiGroup of hasResources(set) ? valuesOf(set.apiGroups) : []) {
      for (const [resource, subresource] of resources.map((name) => name.replace(/^\*/, OTHER).split('/'))) {
        for (const namespace of valuesOf(set.namespaces)) {
          yield { resource: resourceAttributes({ verb, apiGroup, resource, subresource, namespace, name: OTHER }) };
        }
      }
    }
  }
}

function* samplesOf(set: RequestSet): Generator<AuthorizeRequest> {
  const people = [
    ...(set.users ?? (set.groups ? [] : [OTHER])).map((username) => ({ username, groups: [] })),
    ...(set.groups ?? []).map((group) => ({ username: OTHER, groups: [group] })),
  ];
  for (const person of people) {
    // A set that names nobody also holds for those who have not logged in.
    const bare = { ...person, uid: '', extra: new Map() };
    const user = set.users || set.groups ? withImplicitGroups(bare) : bare;
    for (const attributes of attributeSamples(set)) yield { requestId: '', user, ...attributes };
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
  let [inside, outside] = [0, 0];
  for (const request of samplesOf(inner)) {
    if (fitsAny(outer, request, fits)) inside++;
    else outside++;
    if ((inside > 0 && outside > 0) || inside + outside > MAX_SAMPLES) return 'some';
  }
  return outside === 0 ? 'all' : 'none';
}

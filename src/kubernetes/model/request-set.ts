/** A set of requests in RBAC's words, as a `static` rule or an entry's `match` writes one. */
import type {
  AuthorizeRequest,
  NonResourceAttributes,
  ResourceAttributes,
} from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import { matchesPattern } from '../../support/text.js';
import type { Attributes } from './target.js';

type List = readonly string[] | undefined;

/** A key that is absent does not restrict. Either `users` or `groups` may fit. */
export interface RequestSet {
  users?: List;
  groups?: List;
  verbs?: List;
  apiGroups?: List;
  resources?: List;
  namespaces?: List;
  resourceNames?: List;
  nonResourceURLs?: List;
}

export const COLLECTION_VERBS = ['list', 'watch', 'deletecollection', '*'];

const groupSets = new WeakMap<readonly string[], Set<string>>();

function admits(values: List, value: string): boolean {
  return values === undefined || values.includes(value) || values.includes('*');
}

/** It joins no strings, which would copy a long name for every rule. */
function admitsResource({ resources }: RequestSet, { resource, subresource }: ResourceAttributes): boolean {
  if (subresource === '' || !resources) return admits(resources, resource);
  return resources.some((listed) => {
    const slash = listed.length - subresource.length - 1;
    if (listed[slash] !== '/' || !listed.endsWith(subresource)) return listed === '*';
    const parent = listed.slice(0, slash);
    return parent === '*' || parent === resource;
  });
}

function namesResources(set: RequestSet): boolean {
  return (set.apiGroups ?? set.resources ?? set.namespaces ?? set.resourceNames) !== undefined;
}

/** A set that names neither resources nor URLs has both. */
export function hasResources(set: RequestSet): boolean {
  return namesResources(set) || !set.nonResourceURLs;
}

export function hasUrls(set: RequestSet): boolean {
  return set.nonResourceURLs !== undefined || !namesResources(set);
}

function coversResource(set: RequestSet, request: ResourceAttributes): boolean {
  return (
    admits(set.verbs, request.verb) &&
    admits(set.apiGroups, request.apiGroup) &&
    admitsResource(set, request) &&
    (!set.namespaces || set.namespaces.includes(request.namespace)) &&
    (!set.resourceNames || set.resourceNames.includes(request.name))
  );
}

function reachesResource(set: RequestSet, request: ResourceAttributes): boolean {
  const { verb, apiGroup, resource, namespace, name } = request;
  const spansObjects = COLLECTION_VERBS.includes(verb);
  const spansNamespaces = namespace === '*' || (namespace === '' && spansObjects);
  const spansNames = name === '*' || (name === '' && (spansObjects || verb === 'create'));
  return (
    (verb === '*' || admits(set.verbs, verb)) &&
    (apiGroup === '*' || admits(set.apiGroups, apiGroup)) &&
    (resource === '*' || admitsResource(set, request)) &&
    (!set.namespaces || spansNamespaces || set.namespaces.includes(namespace)) &&
    (!set.resourceNames || spansNames || set.resourceNames.includes(name))
  );
}

function coversUrl(set: RequestSet, { verb, path }: NonResourceAttributes): boolean {
  return admits(set.verbs, verb) && (set.nonResourceURLs?.some((url) => matchesPattern(url, path)) ?? true);
}

function reachesUrl(set: RequestSet, { verb, path }: NonResourceAttributes): boolean {
  const overlaps = (url: string): boolean => matchesPattern(url, path) || matchesPattern(path, url);
  return (verb === '*' || admits(set.verbs, verb)) && (set.nonResourceURLs?.some(overlaps) ?? true);
}

/** Whether all that the request could touch is within the set, whoever asks. An allow needs this. */
export function covers(set: RequestSet, { resource, nonResource }: Attributes): boolean {
  if (resource) return hasResources(set) && coversResource(set, resource);
  return nonResource !== undefined && hasUrls(set) && coversUrl(set, nonResource);
}

/** Whether any of what the request could touch is within the set, whoever asks. That is enough for a deny. */
export function reaches(set: RequestSet, { resource, nonResource }: Attributes): boolean {
  if (resource) return hasResources(set) && reachesResource(set, resource);
  return nonResource !== undefined && hasUrls(set) && reachesUrl(set, nonResource);
}

export function namesUser(
  { users, groups }: RequestSet,
  user: Pick<UserInfo, 'username' | 'groups'> | undefined,
): boolean {
  if (!users && !groups) return true;
  if (!user) return false;
  if (users?.includes(user.username)) return true;
  // A user can have thousands of groups, and so can a set.
  const named = groups && (groupSets.get(groups) ?? groupSets.set(groups, new Set(groups)).get(groups));
  return named !== undefined && user.groups.some((group) => named.has(group));
}

/** Whether the request fits any of the sets, by `covers` or by `reaches`. */
export function fitsAny(sets: readonly RequestSet[], request: AuthorizeRequest, fits: typeof covers): boolean {
  return sets.some((set) => fits(set, request) && namesUser(set, request.user));
}

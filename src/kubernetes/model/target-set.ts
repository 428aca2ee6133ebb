/** What a set of requests is about, whoever asks, in RBAC's words. */
import type { NonResourceAttributes, ResourceAttributes } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import { matchesPattern } from '../../support/text.js';
import { parseProxyName, type Attributes } from './target.js';

export type List = readonly string[] | undefined;

/** A key that is absent does not restrict. */
export interface TargetSet {
  verbs?: List;
  apiGroups?: List;
  resources?: List;
  namespaces?: List;
  resourceNames?: List;
  nonResourceURLs?: List;
  /** Adds every subresource of these to `resources`, which RBAC has no word for. */
  subresourcesOf?: List;
}

export const COLLECTION_VERBS = ['list', 'watch', 'deletecollection', '*'];

export function admits(values: List, value: string): boolean {
  return values === undefined || values.includes(value) || values.includes('*');
}

/** It joins no strings, which would copy a long name for every rule. */
function admitsResource(
  { resources, subresourcesOf }: TargetSet,
  { resource, subresource }: ResourceAttributes,
): boolean {
  if (subresource === '' || !resources) return admits(resources, resource);
  if (subresourcesOf?.includes(resource)) return true;
  return resources.some((listed) => {
    const slash = listed.length - subresource.length - 1;
    if (listed[slash] !== '/' || !listed.endsWith(subresource)) return listed === '*';
    const parent = listed.slice(0, slash);
    return parent === '*' || parent === resource;
  });
}

function namesResources(set: TargetSet): boolean {
  return (set.apiGroups ?? set.resources ?? set.namespaces ?? set.resourceNames) !== undefined;
}

/** A set that names neither resources nor URLs has both. */
export function hasResources(set: TargetSet): boolean {
  return namesResources(set) || !set.nonResourceURLs;
}

export function hasUrls(set: TargetSet): boolean {
  return set.nonResourceURLs !== undefined || !namesResources(set);
}

function coversResource(set: TargetSet, request: ResourceAttributes): boolean {
  return (
    admits(set.verbs, request.verb) &&
    admits(set.apiGroups, request.apiGroup) &&
    admitsResource(set, request) &&
    (!set.namespaces || set.namespaces.includes(request.namespace)) &&
    (!set.resourceNames || set.resourceNames.includes(request.name))
  );
}

/** A port that is named, or left out, could be any. */
function mayBeOneBackEnd(listed: string, asked: string): boolean {
  const one = parseProxyName(listed);
  const other = parseProxyName(asked);
  return one.name === other.name && (one.port === undefined || other.port === undefined || one.port === other.port);
}

function reachesName(names: readonly string[], { verb, subresource, name }: ResourceAttributes): boolean {
  if (name === '*' || (name === '' && (verb === 'create' || COLLECTION_VERBS.includes(verb)))) return true;
  return subresource === 'proxy' ? names.some((listed) => mayBeOneBackEnd(listed, name)) : names.includes(name);
}

/** To save checks, the apiserver first asks whether the caller may impersonate every extra. */
function reachesSomeExtra({ resources }: TargetSet, { resource, subresource }: ResourceAttributes): boolean {
  return (
    resource === 'userextras' &&
    subresource === '*' &&
    (resources ?? []).some((listed) => /^(userextras|\*)\//.test(listed))
  );
}

function reachesResource(set: TargetSet, request: ResourceAttributes): boolean {
  const { verb, apiGroup, resource, namespace } = request;
  const spansNamespaces = namespace === '*' || (namespace === '' && COLLECTION_VERBS.includes(verb));
  return (
    (verb === '*' || admits(set.verbs, verb)) &&
    (apiGroup === '*' || admits(set.apiGroups, apiGroup)) &&
    (resource === '*' || admitsResource(set, request) || reachesSomeExtra(set, request)) &&
    (!set.namespaces || spansNamespaces || set.namespaces.includes(namespace)) &&
    (!set.resourceNames || reachesName(set.resourceNames, request))
  );
}

function coversUrl(set: TargetSet, { verb, path }: NonResourceAttributes): boolean {
  return admits(set.verbs, verb) && (set.nonResourceURLs?.some((url) => matchesPattern(url, path)) ?? true);
}

function reachesUrl(set: TargetSet, { verb, path }: NonResourceAttributes): boolean {
  const overlaps = (url: string): boolean => matchesPattern(url, path) || matchesPattern(path, url);
  return (verb === '*' || admits(set.verbs, verb)) && (set.nonResourceURLs?.some(overlaps) ?? true);
}

/** Whether all that the request could touch is within the set. */
export function coversTarget(set: TargetSet, { resource, nonResource }: Attributes): boolean {
  if (resource) return hasResources(set) && coversResource(set, resource);
  return nonResource !== undefined && hasUrls(set) && coversUrl(set, nonResource);
}

/** Whether any of what the request could touch is within the set. */
export function reachesTarget(set: TargetSet, { resource, nonResource }: Attributes): boolean {
  if (resource) return hasResources(set) && reachesResource(set, resource);
  return nonResource !== undefined && hasUrls(set) && reachesUrl(set, nonResource);
}

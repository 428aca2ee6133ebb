import type { NonResourceAttributes, ResourceAttributes } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import type { AuthorizeRequest } from '../../sdk/plugin.js';
import { matchesPattern } from '../../support/text.js';
import type { Rule } from './rule-file.js';
import { SubjectIndex, type RuleList } from './subject-index.js';

const COLLECTION_VERBS = ['list', 'watch', 'deletecollection', '*'];
const FEW_GROUPS = 8;

function lists(values: readonly string[] | undefined, value: string): boolean {
  return values !== undefined && (values.includes(value) || values.includes('*'));
}

/** It joins no strings, which would copy a long name for every rule. */
function listsResource({ resources = [] }: Rule, { resource, subresource }: ResourceAttributes): boolean {
  if (subresource === '') return lists(resources, resource);
  return resources.some((listed) => {
    const slash = listed.length - subresource.length - 1;
    if (listed[slash] !== '/' || !listed.endsWith(subresource)) return listed === '*';
    const parent = listed.slice(0, slash);
    return parent === '*' || parent === resource;
  });
}

/** Whether all that the request could touch is within the rule. */
function covers(rule: Rule, request: ResourceAttributes): boolean {
  return (
    lists(rule.verbs, request.verb) &&
    lists(rule.apiGroups, request.apiGroup) &&
    listsResource(rule, request) &&
    (!rule.namespaces || rule.namespaces.includes(request.namespace)) &&
    (!rule.resourceNames || rule.resourceNames.includes(request.name))
  );
}

/** Whether any of what the request could touch is within the rule. */
function reaches(rule: Rule, request: ResourceAttributes): boolean {
  const { verb, apiGroup, resource, namespace, name } = request;
  if (!rule.resources) return false;
  const spansObjects = COLLECTION_VERBS.includes(verb);
  const spansNamespaces = namespace === '*' || (namespace === '' && spansObjects);
  const spansNames = name === '*' || (name === '' && (spansObjects || verb === 'create'));
  return (
    (verb === '*' || lists(rule.verbs, verb)) &&
    (apiGroup === '*' || lists(rule.apiGroups, apiGroup)) &&
    (resource === '*' || listsResource(rule, request)) &&
    (!rule.namespaces || spansNamespaces || rule.namespaces.includes(namespace)) &&
    (!rule.resourceNames || spansNames || rule.resourceNames.includes(name))
  );
}

function matchesPath(rule: Rule, { verb, path }: NonResourceAttributes): boolean {
  const isDeny = rule.effect === 'deny';
  return (
    (lists(rule.verbs, verb) || (isDeny && verb === '*')) &&
    (rule.nonResourceURLs?.some((url) => matchesPattern(url, path) || (isDeny && matchesPattern(path, url))) ?? false)
  );
}

function applies(rule: Rule, { resource, nonResource }: AuthorizeRequest): boolean {
  if (resource) return rule.effect === 'deny' ? reaches(rule, resource) : covers(rule, resource);
  return nonResource !== undefined && matchesPath(rule, nonResource);
}

export class RuleSet {
  private readonly byUser = new SubjectIndex('users');
  private readonly byGroup = new SubjectIndex('groups');
  /** Most rules repeat some lists. With one copy of each, thousands of rules still fit the processor's cache. */
  private readonly lists = new Map<string, string[]>();

  add(parsed: Rule): void {
    // Spelt out so that all rules have one shape: V8 gives each spread copy its own, which makes matching far slower.
    const rule = {
      effect: parsed.effect === 'deny' ? 'deny' : 'allow',
      users: parsed.users,
      groups: parsed.groups,
      verbs: this.shared(parsed.verbs),
      apiGroups: parsed.apiGroups && this.shared(parsed.apiGroups),
      resources: parsed.resources && this.shared(parsed.resources),
      nonResourceURLs: parsed.nonResourceURLs,
      namespaces: parsed.namespaces,
      resourceNames: parsed.resourceNames,
      reason: parsed.reason,
    } satisfies Rule;
    this.byUser.add(rule);
    this.byGroup.add(rule);
  }

  /** The rule that decides: a deny if any applies, else an allow. */
  decide(request: AuthorizeRequest): Rule | undefined {
    const { user, resource } = request;
    // With many groups, repeats are skipped. Otherwise the cost would be the groups times the rules that name them.
    const tried = user.groups.length > FEW_GROUPS ? new Set<Rule>() : undefined;
    const candidates: RuleList[] = [];
    this.byUser.collect(user.username, resource, candidates);
    for (const group of tried ? new Set(user.groups) : user.groups) this.byGroup.collect(group, resource, candidates);
    let allow: Rule | undefined;
    for (const rules of candidates) {
      for (const rule of rules) {
        if ((allow && rule.effect === 'allow') || tried?.has(rule)) continue;
        if (rule.groups && rule.groups.length > 1) tried?.add(rule);
        if (!applies(rule, request)) continue;
        if (rule.effect === 'deny') return rule;
        allow = rule;
      }
    }
    return allow;
  }

  private shared(list: string[]): string[] {
    const key = list.join();
    if (!this.lists.has(key)) this.lists.set(key, list);
    return this.lists.get(key) ?? list;
  }
}

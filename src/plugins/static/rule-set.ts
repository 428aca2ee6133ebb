import type { NonResourceAttributes, ResourceAttributes } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import type { AuthorizeRequest } from '../../sdk/plugin.js';
import { matchesPattern } from '../../support/text.js';
import type { Rule } from './rule-file.js';
import { SubjectIndex, type RuleList } from './subject-index.js';

const COLLECTION_VERBS = ['list', 'watch', 'deletecollection', '*'];

function lists(values: readonly string[] | undefined, value: string): boolean {
  return values !== undefined && (values.includes(value) || values.includes('*'));
}

function listsResource({ resources }: Rule, { resource, subresource }: ResourceAttributes): boolean {
  if (subresource === '') return lists(resources, resource);
  return lists(resources, `${resource}/${subresource}`) || lists(resources, `*/${subresource}`);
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
  private readonly byUser: SubjectIndex;
  private readonly byGroup: SubjectIndex;

  constructor(rules: readonly Rule[]) {
    this.byUser = new SubjectIndex(rules, 'users');
    this.byGroup = new SubjectIndex(rules, 'groups');
  }

  /** The rule that decides: a deny if any applies, else an allow. */
  decide(request: AuthorizeRequest): Rule | undefined {
    const { user, resource } = request;
    const candidates: RuleList[] = [];
    this.byUser.collect(user.username, resource, candidates);
    for (const group of user.groups) this.byGroup.collect(group, resource, candidates);
    let allow: Rule | undefined;
    for (const rules of candidates) {
      for (const rule of rules) {
        if (!applies(rule, request)) continue;
        if (rule.effect === 'deny') return rule;
        allow ??= rule;
      }
    }
    return allow;
  }
}

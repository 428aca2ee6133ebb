import type { NonResourceAttributes, ResourceAttributes } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import type { AuthorizeRequest } from '../../sdk/plugin.js';
import { matchesPattern } from '../../support/text.js';
import type { Rule } from './rule-file.js';

const COLLECTION_VERBS = ['list', 'watch', 'deletecollection', '*'];
const MANY_RULES = 8;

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

function append<Key>(lists: Map<Key, Rule[]>, key: Key, rule: Rule): void {
  const list = lists.get(key);
  if (list) list.push(rule);
  else lists.set(key, [rule]);
}

/** Rules by subject, and each subject's by namespace, so that a request meets few rules that cannot apply. */
class SubjectIndex {
  private readonly all = new Map<string, Rule[]>();
  /** Made for a subject at its first request, and only where it has many rules. Undefined stands for any namespace. */
  private readonly byNamespace = new Map<string, Map<string | undefined, Rule[]>>();

  constructor(rules: readonly Rule[], key: 'users' | 'groups') {
    for (const rule of rules) for (const subject of rule[key] ?? []) append(this.all, subject, rule);
  }

  /** Adds to `found` the lists that hold every rule of the subject that could apply in the namespace. */
  collect(subject: string, namespace: string, found: Rule[][]): void {
    const rules = this.all.get(subject);
    if (!rules) return;
    if (rules.length < MANY_RULES || namespace === '' || namespace === '*') return void found.push(rules);
    let lists = this.byNamespace.get(subject);
    if (!lists) {
      this.byNamespace.set(subject, (lists = new Map<string | undefined, Rule[]>()));
      for (const rule of rules) for (const name of rule.namespaces ?? [undefined]) append(lists, name, rule);
    }
    found.push(lists.get(namespace) ?? [], lists.get(undefined) ?? []);
  }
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
    const namespace = request.resource?.namespace ?? '';
    const candidates: Rule[][] = [];
    this.byUser.collect(request.user.username, namespace, candidates);
    for (const group of request.user.groups) this.byGroup.collect(group, namespace, candidates);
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

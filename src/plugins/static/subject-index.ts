import type { ResourceAttributes } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import { isReachedFromElsewhere } from '../../kubernetes/model/request-set.js';
import type { Rule } from './rule-file.js';

const MANY_RULES = 8;
/** A rule is indexed once for each pair of a subject and a value, so one with many of both is left unindexed. */
const MAX_PAIRS_PER_NAME = 8;

export type RuleList = readonly Rule[];

function append<Key>(lists: Map<Key, Rule[]>, key: Key, rule: Rule): Rule[] {
  const list = lists.get(key);
  if (list) {
    if (list.at(-1) !== rule) list.push(rule);
    return list;
  }
  const started = [rule];
  lists.set(key, started);
  return started;
}

class KeyIndex {
  private readonly byValue = new Map<string, Rule[]>();
  private readonly namingDenies: Rule[] = [];
  private readonly unindexed: Rule[] = [];

  constructor(private readonly key: 'namespaces' | 'resourceNames') {}

  add(rule: Rule): void {
    const values = rule[this.key];
    const subjects = (rule.users?.length ?? 0) + (rule.groups?.length ?? 0);
    if (!values || subjects * values.length > MAX_PAIRS_PER_NAME * (subjects + values.length)) {
      this.unindexed.push(rule);
      return;
    }
    for (const value of values) append(this.byValue, value, rule);
    if (rule.effect === 'deny') this.namingDenies.push(rule);
  }

  /** A request with no value, or with `*`, could reach what any deny names, and no allow that names values covers it. */
  narrow(value: string): [RuleList, RuleList] {
    const naming = value === '' || value === '*' ? this.namingDenies : this.byValue.get(value);
    return [naming ?? [], this.unindexed];
  }
}

/** Rules by subject, and each subject's by namespace and by name, so that a request meets few that cannot apply. */
export class SubjectIndex {
  private readonly bySubject = new Map<string, Rule[]>();
  /** For subjects with many rules. They are not nested, which would hold every pair of a namespace and a name. */
  private readonly within = new Map<string, { byNamespace: KeyIndex; byName: KeyIndex }>();

  constructor(private readonly key: 'users' | 'groups') {}

  add(rule: Rule): void {
    for (const subject of rule[this.key] ?? []) {
      const known = this.bySubject.get(subject)?.length;
      const rules = append(this.bySubject, subject, rule);
      if (rules.length < MANY_RULES || rules.length === known) continue;
      let index = this.within.get(subject);
      const added = index ? [rule] : rules;
      if (!index) {
        index = { byNamespace: new KeyIndex('namespaces'), byName: new KeyIndex('resourceNames') };
        this.within.set(subject, index);
      }
      for (const each of added) {
        index.byNamespace.add(each);
        index.byName.add(each);
      }
    }
  }

  /** Adds to `found` lists that hold every rule of the subject that could apply. */
  collect(subject: string, resource: ResourceAttributes | undefined, found: RuleList[]): void {
    const rules = this.bySubject.get(subject);
    if (!rules) return;
    const index = rules.length < MANY_RULES ? undefined : this.within.get(subject);
    if (!index || !resource) {
      found.push(rules);
      return;
    }
    // Each deny is in one of these two lists.
    if (isReachedFromElsewhere(resource)) found.push(...index.byNamespace.narrow('*'));
    const [inNamespace, anyNamespace] = index.byNamespace.narrow(resource.namespace);
    const [named, anyName] = index.byName.narrow(resource.name);
    if (named.length + anyName.length < inNamespace.length + anyNamespace.length) found.push(named, anyName);
    else found.push(inNamespace, anyNamespace);
  }
}

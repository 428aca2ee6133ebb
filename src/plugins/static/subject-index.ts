import type { ResourceAttributes } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import type { Rule } from './rule-file.js';

const MANY_RULES = 8;

export type RuleList = readonly Rule[];

/** Undefined holds the rules that leave the key out. */
type Grouped = ReadonlyMap<string | undefined, RuleList>;

function groupBy(rules: RuleList, key: 'users' | 'groups' | 'namespaces' | 'resourceNames'): Grouped {
  const grouped = new Map<string | undefined, Rule[]>();
  for (const rule of rules) {
    for (const value of rule[key] ?? [undefined]) {
      const list = grouped.get(value);
      if (list) list.push(rule);
      else grouped.set(value, [rule]);
    }
  }
  return grouped;
}

class KeyIndex {
  private readonly grouped: Grouped;
  private readonly namingDenies: RuleList;

  constructor(rules: RuleList, key: 'namespaces' | 'resourceNames') {
    this.grouped = groupBy(rules, key);
    this.namingDenies = rules.filter((rule) => rule.effect === 'deny' && rule[key]);
  }

  /** A request with no value, or with `*`, could reach what any deny names, and no allow that names values covers it. */
  narrow(value: string): [RuleList, RuleList] {
    const naming = value === '' || value === '*' ? this.namingDenies : this.grouped.get(value);
    return [naming ?? [], this.grouped.get(undefined) ?? []];
  }
}

/** Rules by subject, and each subject's by namespace and by name, so that a request meets few that cannot apply. */
export class SubjectIndex {
  private readonly bySubject: Grouped;
  /** Made at a subject's first request. They are not nested, which would hold every pair of a namespace and a name. */
  private readonly within = new Map<string, { byNamespace: KeyIndex; byName: KeyIndex }>();

  constructor(rules: RuleList, key: 'users' | 'groups') {
    this.bySubject = groupBy(rules, key);
  }

  /** Adds to `found` lists that hold every rule of the subject that could apply. */
  collect(subject: string, resource: ResourceAttributes | undefined, found: RuleList[]): void {
    const rules = this.bySubject.get(subject);
    if (!rules) return;
    if (rules.length < MANY_RULES || !resource) return void found.push(rules);
    let index = this.within.get(subject);
    if (!index) {
      index = { byNamespace: new KeyIndex(rules, 'namespaces'), byName: new KeyIndex(rules, 'resourceNames') };
      this.within.set(subject, index);
    }
    const [inNamespace, anyNamespace] = index.byNamespace.narrow(resource.namespace);
    const [named, anyName] = index.byName.narrow(resource.name);
    if (named.length + anyName.length < inNamespace.length + anyNamespace.length) found.push(named, anyName);
    else found.push(inNamespace, anyNamespace);
  }
}

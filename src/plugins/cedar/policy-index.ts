import { FACETS, valuesOf, type Constraints, type Facet } from './constraints.js';
import type { Access } from './entities.js';

interface Branches<Item> {
  /** By the whole list of values, so that a policy is stored once however many it lists. */
  byList: Map<string, PolicyIndex<Item>>;
  byValue: Map<string, PolicyIndex<Item>[]>;
}

/** A tree with one step for each constraint. A search walks only the branches that the request's values name. */
export class PolicyIndex<Item> {
  private readonly items: Item[] = [];
  private readonly branches = new Map<Facet, Branches<Item>>();

  add(constraints: Constraints, item: Item): void {
    const leaf = FACETS.reduce<PolicyIndex<Item>>((node, facet) => {
      const values = constraints.get(facet);
      return values ? node.branch(facet, values) : node;
    }, this);
    leaf.items.push(item);
  }

  /** The items whose every constraint the request meets. */
  find(access: Access): Item[] {
    const found: Item[] = [];
    const values = new Map<Facet, Iterable<string>>();
    const visit = (node: PolicyIndex<Item>): void => {
      for (const item of node.items) found.push(item);
      for (const [facet, { byValue }] of node.branches) {
        // Made once, since a long name would otherwise be copied at every node.
        if (!values.has(facet)) values.set(facet, valuesOf(access, facet));
        const next = new Set<PolicyIndex<Item>>();
        for (const value of values.get(facet) ?? []) for (const child of byValue.get(value) ?? []) next.add(child);
        next.forEach(visit);
      }
    };
    visit(this);
    return found;
  }

  private branch(facet: Facet, values: readonly string[]): PolicyIndex<Item> {
    const branches: Branches<Item> = this.branches.get(facet) ?? { byList: new Map(), byValue: new Map() };
    this.branches.set(facet, branches);
    const list = JSON.stringify(values);
    const known = branches.byList.get(list);
    if (known) return known;
    const node = new PolicyIndex<Item>();
    branches.byList.set(list, node);
    for (const value of values) {
      const nodes = branches.byValue.get(value);
      if (nodes) nodes.push(node);
      else branches.byValue.set(value, [node]);
    }
    return node;
  }
}

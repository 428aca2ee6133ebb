import { type Constraints, type Facet, FACETS, valuesOf } from './constraints.js';
import type { CedarRequest } from './entities.js';

interface Branches<Item> {
  /** By the whole list of values, so that a policy is stored once however many it lists. */
  byList: Map<string, PolicyIndex<Item>>;
  byValue: Map<string, PolicyIndex<Item>[]>;
}

interface Indexed<Item> {
  constraints: Constraints;
  item: Item;
}

/** A tree with one step for each constraint. A search walks only the branches that the request's values name. */
export class PolicyIndex<Item> {
  /** A node's only entry is not given further steps, which would take several times the memory of its policy. */
  private only: Indexed<Item> | undefined;
  private split: { items: Item[]; branches: Map<Facet, Branches<Item>> } | undefined;

  /** `depth` is the number of FACETS that the steps to this node have dealt with. */
  constructor(private readonly depth: number = 0) {}

  add(constraints: Constraints, item: Item): void {
    if (!this.only && !this.split) {
      this.only = { constraints, item };
      return;
    }
    if (this.only) this.passOn(this.only);
    this.only = undefined;
    this.passOn({ constraints, item });
  }

  /** The items whose every constraint the request meets, those on the `ignored` facets aside. */
  find(access: CedarRequest, ignored: readonly Facet[] = []): Item[] {
    const found: Item[] = [];
    // Made once, since a long name would otherwise be copied at every node.
    const known = new Map<Facet, ReadonlySet<string>>();
    const values = (facet: Facet): ReadonlySet<string> => {
      const set = known.get(facet) ?? (facet === 'principal in' ? access.groups : new Set(valuesOf(access, facet)));
      known.set(facet, set);
      return set;
    };
    const meets = (constraints: Constraints, facet: Facet): boolean =>
      ignored.includes(facet) || (constraints.get(facet)?.some((value) => values(facet).has(value)) ?? true);
    const visit = ({ only, split, depth }: PolicyIndex<Item>): void => {
      if (only && FACETS.every((facet, index) => index < depth || meets(only.constraints, facet)))
        found.push(only.item);
      if (!split) return;
      for (const item of split.items) found.push(item);
      for (const [facet, { byValue }] of split.branches) {
        const next = new Set<PolicyIndex<Item>>();
        for (const value of ignored.includes(facet) ? byValue.keys() : values(facet))
          for (const child of byValue.get(value) ?? []) next.add(child);
        next.forEach(visit);
      }
    };
    visit(this);
    return found;
  }

  private passOn({ constraints, item }: Indexed<Item>): void {
    const split = (this.split ??= { items: [], branches: new Map<Facet, Branches<Item>>() });
    const facet = FACETS.find((candidate, index) => index >= this.depth && constraints.has(candidate));
    if (!facet) {
      split.items.push(item);
      return;
    }
    const branches: Branches<Item> = split.branches.get(facet) ?? { byList: new Map(), byValue: new Map() };
    split.branches.set(facet, branches);
    childOf(branches, facet, constraints.get(facet) ?? []).add(constraints, item);
  }
}

function childOf<Item>(branches: Branches<Item>, facet: Facet, values: readonly string[]): PolicyIndex<Item> {
  const list = JSON.stringify(values);
  const known = branches.byList.get(list);
  if (known) return known;
  const node = new PolicyIndex<Item>(FACETS.indexOf(facet) + 1);
  branches.byList.set(list, node);
  for (const value of values) {
    const nodes = branches.byValue.get(value);
    if (nodes) nodes.push(node);
    else branches.byValue.set(value, [node]);
  }
  return node;
}

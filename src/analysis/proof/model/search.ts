/** Finds the requests of a set that some people could make by one source. */
import { NODE_PREFIX, parseServiceAccount } from '../../../kubernetes/model/impersonation.js';
import { usernameOf } from '../../../kubernetes/model/rbac.js';
import { partsOf, reaches, type RequestSet } from '../../../kubernetes/model/request-set.js';
import { isServed } from '../../../kubernetes/model/sent-requests.js';
import { admits, coversTarget, type TargetSet } from '../../../kubernetes/model/target-set.js';
import type { Attributes } from '../../../kubernetes/model/target.js';
import { remember } from '../../../support/remember.js';
import { accountNamespacesOf, type Concern, concernOfTargets, Slice } from './concerns.js';
import type { Doubt } from './formula.js';
import type { Model } from './model.js';
import { SOMEONE } from './names.js';
import type { People } from './people.js';
import { Cell, type Search } from './request-classes.js';
import type { Rights, Source } from './sources.js';
import { joinNamed } from './values.js';

export interface Finding {
  request: Attributes;
  /** Whether it has no name, or one that stands for those which no rule names. */
  isWide: boolean;
  doubts: readonly Doubt[];
}

const concerns = new WeakMap<TargetSet, Concern>();
export const concernOf = (set: TargetSet): Concern => remember(concerns, set, () => concernOfTargets(set));

export const parentOf = (resource: string): string => resource.split('/')[0] ?? '';

/** A quick look at two sets, which errs towards yes. */
export function mayOverlap(one: TargetSet, other: TargetSet): boolean {
  if (!one.resources || !other.resources) return true;
  // Constrained impersonation asks about a node where rules name a user or a group.
  if (one.resources.includes('nodes') || other.resources.includes('nodes')) return true;
  const parents = other.resources.map(parentOf);
  return one.resources.map(parentOf).some((parent) => parent === '*' || admits(parents, parent));
}

/** Whether the set is only about other namespaces than this one. */
export function isElsewhere(set: RequestSet, namespace: string): boolean {
  return namespace !== '' && partsOf(set).every(({ namespaces }) => namespaces?.includes(namespace) === false);
}

/** An action is about what a request does, so it leaves out those that do nothing, unless it names their subresource. */
export function isMeant({ actions, resources }: RequestSet, { resource }: Attributes): boolean {
  if (!actions || !resource) return true;
  // A service account is asked about by its short name, and never by its username.
  if (isServed(resource)) return resource.resource !== 'serviceaccounts' || !resource.name.includes(':');
  const isNamed = resources?.includes(`${resource.resource}/${resource.subresource}`) ?? false;
  return isNamed && isServed({ ...resource, subresource: '' });
}

/** The parts of the person's identity that a policy could compare with the request. */
export function personalValuesOf(people: People, { holder }: Pick<Source, 'holder'>): string[] {
  const name = usernameOf(holder) ?? people.name;
  const groups = holder?.kind === 'Group' ? [holder.name, ...people.groups] : people.groups;
  const names = name === undefined ? (people.named.username?.values ?? []) : [name];
  const parts = names.flatMap((text) =>
    Object.values(parseServiceAccount(text) ?? { name: text.replace(NODE_PREFIX, '') }),
  );
  const ofAccounts = names
    .flatMap((text) => parseServiceAccount(text) ?? [])
    .map(({ namespace }) => `system:serviceaccounts:${namespace}`);
  // Some requests are also judged as those of the caller who impersonates them.
  const ofCaller = people.acting?.admits ? personalValuesOf(people.acting.caller, { holder: undefined }) : [];
  return [...parts, ...accountNamespacesOf(groups), ...groups, ...ofAccounts, ...(people.alsoIn ?? []), ...ofCaller];
}

/** The parts of the names that an impersonator can choose from, with one for each pattern. */
function listBorrowable({ space }: Model, people: People, { holder }: Source): string[] {
  if (!people.acting || (usernameOf(holder) ?? people.name) !== undefined) return [];
  return (['principal.name', 'principal.namespace'] as const).flatMap((part) => {
    const shared = space.linked.get(part);
    if (!shared) return [];
    const named = joinNamed([people.named[part], shared]);
    return [...named.values, ...space.standIns.find(named, SOMEONE).slice(1)];
  });
}

/** Searches one set. It keeps the kinds of request that each rule shares with the set, since many sources have that rule. */
export class SetSearch {
  private readonly kindsByRule = new Map<TargetSet, Cell[]>();
  private readonly rbacKindsByRule = new Map<TargetSet, Cell[]>();
  /** Whether a policy compares a kind of request with the person, so that each person has kinds of their own. */
  private readonly areKindsLinked: boolean;
  private readonly slices = new Map<Rights, Slice>();

  constructor(
    private readonly model: Model,
    readonly set: RequestSet,
  ) {
    this.areKindsLinked = [...model.space.linked.keys()].some((variable) =>
      /^(apiGroup|(sub)?resource|path)$/.test(variable),
    );
  }

  /** With `namespace` undefined, it tries all that the source covers. */
  *find(people: People, source: Source, namespace: string | undefined): Generator<Finding> {
    const { model, set } = this;
    const isLinked = model.space.linked.size > 0;
    const personal = isLinked ? [...personalValuesOf(people, source), ...listBorrowable(model, people, source)] : [];
    const more = people.acting?.concerns ?? [];
    const isRbac = source.rights.rules !== undefined;
    const areKindsPersonal = more.length > 0 || this.areKindsLinked;
    for (const rule of source.rights.sets) {
      const kinds = areKindsPersonal
        ? this.listKinds(rule, isRbac, { concerns: more, personal })
        : this.kindsOf(rule, isRbac);
      for (const kind of kinds) {
        if (namespace && kind.request.nonResource) continue;
        for (const cell of kind.next ? kind.with({ namespace, personal }).cut() : [kind]) {
          const { request } = cell;
          const example = reaches(set, request) && model.tryBy(people, source, request, cell.slice);
          if (example) yield { request, isWide: cell.isStandIn || !request.resource?.name, doubts: example.doubts };
        }
      }
    }
  }

  /** False if these rights have no request of the set, whoever holds them. */
  mayFind({ sets, rules }: Rights): boolean {
    if (!this.areKindsLinked) return sets.some((rule) => this.kindsOf(rule, rules !== undefined).length > 0);
    return sets.some((rule) => partsOf(this.set).some((part) => mayOverlap(part, rule)));
  }

  /** The chain's concerns that could apply to a request of the set which these rights allow. */
  sliceOf(rights: Rights): Slice {
    return remember(this.slices, rights, () => {
      const kinds = rights.sets.flatMap((rule) => this.kindsOf(rule, rights.rules !== undefined));
      const slices = [...new Set(kinds.map(({ slice }) => slice))];
      return new Slice([...new Set(slices.flatMap((slice) => slice.concerns))], this.model.work);
    });
  }

  private kindsOf(rule: TargetSet, isRbac: boolean): Cell[] {
    return remember(isRbac ? this.rbacKindsByRule : this.kindsByRule, rule, () =>
      this.listKinds(rule, isRbac, { concerns: [], personal: [] }),
    );
  }

  private listKinds(rule: TargetSet, isRbac: boolean, more: Pick<Search, 'concerns' | 'personal'>): Cell[] {
    const { set, model } = this;
    const isWanted = ({ request }: Cell): boolean => {
      if (!request.resource) return true;
      const anyOfKind = { resource: { ...request.resource, namespace: '*', name: '*' } };
      return (
        (!isRbac || coversTarget({ ...rule, resourceNames: undefined }, request)) &&
        reaches(set, anyOfKind) &&
        isMeant(set, request)
      );
    };
    model.work.spend();
    const parts = partsOf(set);
    return parts
      .filter((part) => mayOverlap(part, rule))
      .flatMap((part) =>
        Cell.roots(model.space, {
          ...more,
          bounds: [part, rule],
          concerns: [...parts.map(concernOf), concernOf(rule), ...more.concerns],
        }),
      )
      .flatMap((root) => [...root.cut('namespace')].filter(isWanted));
  }
}

/** The first sure finding, or else the first. */
export function bestOf(findings: Iterable<Finding>): Finding | undefined {
  let first: Finding | undefined;
  for (const finding of findings) {
    if (finding.doubts.length === 0) return finding;
    first ??= finding;
  }
  return first;
}

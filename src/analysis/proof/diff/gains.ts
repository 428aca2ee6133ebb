/** What one model allows and another does not. Losses are the gains of the other way round. */
import { AUTHENTICATED } from '../../../kubernetes/model/impersonation.js';
import { type Subject, usernameOf } from '../../../kubernetes/model/rbac.js';
import { coversTarget, type TargetSet } from '../../../kubernetes/model/target-set.js';
import type { Attributes } from '../../../kubernetes/model/target.js';
import { listSome } from '../../../support/groups.js';
import { remember } from '../../../support/remember.js';
import { type ChainModel, type ModelledRule, questionOf } from '../model/chain-model.js';
import type { Slice } from '../model/concerns.js';
import { all, and, atom, type Formula, groupOf, inGroup, not, TIME, UID } from '../model/formula.js';
import type { Example, Model } from '../model/model.js';
import { SOMEONE } from '../model/names.js';
import { ANYONE, evidentGroupsOf, membershipOf } from '../model/people.js';
import { Cell, linkedValuesOf, sliceOf } from '../model/request-classes.js';
import { concernOf, mayOverlap, personalValuesOf } from '../model/search.js';
import type { Source } from '../model/sources.js';
import { findRegions, type Region } from './regions.js';

export interface Outcome {
  /** Set where it takes a certain name. Otherwise it is for the source's holder. */
  named: Subject | undefined;
  /** Whether someone of that name has to be in the holder's group as well. Holders share outcomes, so it names none. */
  needsHolder?: boolean;
  alsoIn: string[];
  uid: string | undefined;
  /** As `Date.now()` counts; absent means from the start. */
  from: number | undefined;
  /** The rules that differ, where the source itself is on both sides. */
  rules: string | undefined;
  doubt: string | undefined;
}

export interface Gain extends Region<Outcome> {
  source: Source;
}

/** Whether RBAC gives the right only afterwards, or on both sides, or the chain gives it. */
type Kind = 'new' | 'kept' | 'chain';

interface Asked {
  request: Attributes;
  slice: Slice;
  /** The usernames that are worth trying. */
  names: readonly string[];
}

const ROOT = { nonResource: { verb: 'get', path: '/' } };

function describeChain({ entries, front }: ChainModel): string {
  const { exemptGroups, exemptNames, narrowedTo, unread, passesOver } = front.reach;
  const settings = entries.map(({ entry: { may, match, onFailure }, isComplete, identity }) => [
    may,
    match,
    onFailure,
    isComplete || identity,
  ]);
  return JSON.stringify([
    front.name,
    front.canGrant,
    exemptGroups,
    exemptNames,
    narrowedTo,
    unread?.conditions,
    !passesOver,
    settings,
  ]);
}

function describeRule({ entries }: ChainModel, { rule, entry }: ModelledRule): string {
  const meaning = rule.cedar
    ? [rule.cedar.tier, rule.cedar.text]
    : { ...rule, place: undefined, line: undefined, reason: undefined };
  return JSON.stringify([entries.indexOf(entry), meaning]);
}

/** The places of the rules that only one of the chains has, by their numbers. */
function findChangedRules(chains: readonly ChainModel[]): Map<number, string> {
  const texts = chains.map((chain) => chain.rules.map((rule) => describeRule(chain, rule)));
  const sets = texts.map((own) => new Set(own));
  return new Map(
    chains.flatMap((chain, side) =>
      chain.rules.flatMap(({ rule }, index): [number, string][] =>
        sets.every((set) => set.has(texts[side]?.[index] ?? '')) ? [] : [[chain.firstNumber + index, rule.place]],
      ),
    ),
  );
}

/** What the files do not show of the source. It leaves out the binding, since a new name for that changes nothing. */
function gapOf({ doubt, from, grant }: Source): string | undefined {
  return doubt && `${from} ${grant?.missingRole ?? doubt.cause}`;
}

function isSetAsIn({ solution }: Example, variable: string): Formula {
  const value = solution.get(variable);
  return value === undefined || atom(variable, value);
}

export class Gains {
  private readonly changedRules: Map<number, string>;
  private readonly isChainRebuilt: boolean;
  private readonly changesBySlice = new WeakMap<Slice, string[]>();
  private readonly changedSets: TargetSet[];
  private readonly touched = new Map<TargetSet, Set<string>>();
  private readonly numbers = new Map<Source, number>();
  private readonly exempt = new Map<string, boolean>();
  private readonly known = new Map<TargetSet, Map<string, Region<Outcome>[]>>();

  constructor(
    private readonly after: Model,
    private readonly before: Model,
  ) {
    this.changedRules = findChangedRules([after.chain, before.chain]);
    this.changedSets = after.space.chain.concerns.flatMap(({ set, rule = -1 }) =>
      this.changedRules.has(rule) ? set : [],
    );
    this.isChainRebuilt = describeChain(after.chain) !== describeChain(before.chain);
  }

  *list(): Generator<Gain> {
    for (const own of this.after.sources.byHolder.values()) {
      const holder = own[0]?.holder;
      const isExempt =
        holder?.kind === 'Group' &&
        this.after.front.reach.exemptGroups.includes(holder.name) &&
        this.isExemptInBoth(SOMEONE, holder.name);
      for (const source of own) {
        const hasChainChanged = !isExempt && source.rights.sets.some((set) => this.mayDiffer(set, source.namespace));
        if (!hasChainChanged && this.after.cluster === this.before.cluster) continue;
        const held = this.listEarlier(source);
        const isSame = (other: Source): boolean =>
          (other.namespace === '' || other.namespace === source.namespace) &&
          other.rights.rules !== undefined &&
          gapOf(other) === gapOf(source);
        const isWhole = held.some((other) => other.rights === source.rights && isSame(other));
        if (isWhole && !hasChainChanged) continue;
        for (const set of source.rights.sets) {
          const wasHeld = isWhole || held.some((other) => isSame(other) && other.rights.sets.includes(set));
          const isOfChain = source.rights.rules === undefined;
          if ((wasHeld || isOfChain) && !hasChainChanged) continue;
          const regions =
            wasHeld && !isOfChain
              ? this.findKept(source, set)
              : this.find(source, set, isOfChain ? 'chain' : 'new', held);
          for (const region of regions) yield { ...region, source };
        }
      }
    }
  }

  /** What the holder had before, by itself and as everyone does. */
  private listEarlier({ holder, namespace }: Source): Source[] {
    const name =
      usernameOf(holder) ??
      this.after
        .listNames(ANYONE, holder, ROOT, sliceOf(this.after.space, ROOT))
        .find((each) => this.canHold(each, holder));
    const groups = holder && name !== undefined ? evidentGroupsOf(name) : [];
    const holders = [holder, ...groups.map((group): Subject => ({ kind: 'Group', name: group, namespace: '' }))];
    const { sources } = this.before;
    return holders.flatMap((each) =>
      namespace ? [...sources.inNamespace(each, ''), ...sources.inNamespace(each, namespace)] : sources.of(each),
    );
  }

  /** With RBAC the same on both sides, holders and namespaces that no rule names all fare alike. */
  private findKept(source: Source, set: TargetSet): Region<Outcome>[] {
    const { after } = this;
    const { holder, namespace } = source;
    if (!this.mayDiffer(set, namespace)) return [];
    const isNamed = namespace === '' || set.resourceNames?.includes(namespace);
    const place = isNamed
      ? `=${namespace}`
      : `${after.names.classOf('namespace', namespace)} ${after.names.classOf('name', namespace)}`;
    const key = `${after.keyOf(ANYONE, holder)} ${place} ${source.doubt?.cause}`;
    return remember(
      remember(this.known, set, () => new Map<string, Region<Outcome>[]>()),
      key,
      () => this.find(source, set, 'kept', []),
    );
  }

  /** A quick look at whether a changed rule could apply to the set there. */
  private mayDiffer(set: TargetSet, namespace: string): boolean {
    const places = remember(this.touched, set, () => {
      const overlapping = this.changedSets.filter((changed) => mayOverlap(changed, set));
      return new Set(overlapping.flatMap(({ namespaces = ['*'] }) => [...namespaces, '']));
    });
    return this.isChainRebuilt || places.has('*') || places.has(namespace);
  }

  private isUnchangedIn(slice: Slice): boolean {
    if (!this.isChainRebuilt) return this.changesIn(slice).length === 0;
    const areRead = [this.after, this.before].every(({ chain }) => chain.entries.every(({ isComplete }) => isComplete));
    return areRead && slice.concerns.every(({ rule }) => rule === undefined);
  }

  private changesIn(slice: Slice): string[] {
    return remember(this.changesBySlice, slice, () => [
      ...new Set(slice.concerns.flatMap(({ rule = -1 }) => this.changedRules.get(rule) ?? [])),
    ]);
  }

  private find(source: Source, set: TargetSet, kind: Kind, held: readonly Source[]): Region<Outcome>[] {
    const { space } = this.after;
    const places = concernOf({ namespaces: held.flatMap(({ namespace }) => namespace || []) });
    const concerns = [...new Set([set, ...held.flatMap(({ rights }) => rights.sets)])].map(concernOf);
    const search = {
      bounds: [set],
      concerns: [...concerns, { set: {}, named: places.named }],
      personal: personalValuesOf(ANYONE, source),
      namespace: source.namespace || undefined,
    };
    const known = new Map<Slice, Map<string, Outcome[]>>();
    const judge = {
      isSettled: ({ slice }: Cell) => kind !== 'new' && this.isUnchangedIn(slice),
      decide: ({ request, slice }: Cell) => {
        if (kind !== 'chain' && !coversTarget(set, request)) return undefined;
        const names = this.after.listNames(ANYONE, source.holder, request, slice);
        const asked = { request, slice, names };
        return remember(
          remember(known, slice, () => new Map<string, Outcome[]>()),
          this.viewOf(asked, kind),
          () => this.decide(source, asked, kind),
        );
      },
    };
    return Cell.roots(space, search).flatMap((root) => findRegions(root, judge) ?? []);
  }

  /** Requests of one slice with equal views have equal outcomes. Most of a wide rule's requests are alike. */
  private viewOf({ request, slice, names }: Asked, kind: Kind): string {
    const { after, before } = this;
    const allowing = kind === 'kept' ? [] : before.listAllowing(names, request);
    const compared = slice.hasLinks && linkedValuesOf(after.space, request.resource ?? request.nonResource ?? {});
    const numbers = allowing.map((each) => remember(this.numbers, each, () => this.numbers.size));
    return `${numbers.join()} ${JSON.stringify([names, compared])} ${after.viewOf(request, slice)} ${before.viewOf(request, slice)}`;
  }

  private decide(source: Source, { request, slice, names: tried }: Asked, kind: Kind): Outcome[] {
    const { after, before } = this;
    const { holder } = source;
    const isGained = (name: string): Formula => {
      const byRbac = kind === 'kept' || before.byRbac(ANYONE, name, request);
      return and(
        after.succeedsBy(ANYONE, name, source, request, slice),
        not(before.succeeds(ANYONE, name, request, slice, byRbac)),
      );
    };
    const outcomes: Outcome[] = [];
    const covered: Formula[] = [];
    const names = tried.filter((name) => this.canHold(name, holder) && (kind === 'new' || !this.isExemptInBoth(name)));
    for (const [index, name] of names.entries()) {
      // Each further example must need something that the earlier ones do not.
      const excluded = [...covered];
      for (;;) {
        const example = after.findExample(ANYONE, [name], () => and(isGained(name), all(excluded.map(not))));
        if (!example) break;
        const alsoIn = [...example.solution.keys()]
          .flatMap((variable) => groupOf(variable) ?? [])
          .filter((group) => holder?.kind !== 'Group' || group !== holder.name);
        const outcome = this.toOutcome(source, example, alsoIn.sort(), kind === 'new' ? undefined : slice);
        if (index > 0) {
          outcome.named = after.names.describe(name, slice, request);
          outcome.needsHolder = holder !== undefined && !evidentGroupsOf(name).includes(holder.name);
        }
        outcomes.push(outcome);
        const needs = and(all(alsoIn.map(inGroup)), all([TIME, UID].map((variable) => isSetAsIn(example, variable))));
        excluded.push(needs);
        if (index === 0) covered.push(needs);
      }
      if (covered.includes(true)) break;
    }
    return [...new Map(outcomes.map((outcome) => [JSON.stringify(outcome), outcome])).values()];
  }

  private isExemptInBoth(name: string, group?: string): boolean {
    const isExempt = ({ front }: Model): boolean => front.reach.exempts(questionOf(name, ROOT, group ? [group] : []));
    return remember(this.exempt, `${name}\0${group}`, () => isExempt(this.after) && isExempt(this.before));
  }

  private canHold(name: string, holder: Subject | undefined): boolean {
    const membership = membershipOf(ANYONE, name);
    return holder?.kind !== 'Group' || (membership && membership(holder.name)) !== false;
  }

  private toOutcome(
    source: Source,
    { solution, doubts }: Example,
    alsoIn: string[],
    slice: Slice | undefined,
  ): Outcome {
    const causes = [...new Set([source.doubt ?? [], doubts].flat().map(({ cause }) => cause))];
    const from = solution.get(TIME);
    return {
      named: undefined,
      alsoIn,
      uid: solution.get(UID)?.toString(),
      from: typeof from === 'number' ? from : undefined,
      rules: slice && (this.isChainRebuilt ? 'the chain' : listSome(this.changesIn(slice))),
      doubt: causes.length > 0 ? causes.join('; and ') : undefined,
    };
  }
}

/** Whom a gain is for, and the further groups that it takes. */
export function whoGains({ source: { holder }, outcome: { named, needsHolder, alsoIn } }: Gain): {
  subject: Subject;
  alsoIn: string[];
} {
  const asGroup = (group: string): Subject => ({ kind: 'Group', name: group, namespace: '' });
  if (named) return { subject: named, alsoIn: holder && needsHolder ? [holder.name, ...alsoIn] : alsoIn };
  const [first, ...others] = alsoIn;
  if (holder && (holder.name !== AUTHENTICATED || first === undefined)) return { subject: holder, alsoIn };
  return { subject: asGroup(first ?? AUTHENTICATED), alsoIn: others };
}

/** Answers "could any of these people make this request?" for a cluster, a front and a chain. */
import type { FrontModel } from '../../../fronts/front.js';
import { keyOf, type Subject, usernameOf } from '../../../kubernetes/model/rbac.js';
import { isInnerCheck } from '../../../kubernetes/model/sent-requests.js';
import { coversTarget } from '../../../kubernetes/model/target-set.js';
import type { Attributes } from '../../../kubernetes/model/target.js';
import { remember } from '../../../support/remember.js';
import type { ClusterModel } from '../../cluster/cluster-model.js';
import { type ChainModel, type ModelledRule, namesPerson, questionOf } from './chain-model.js';
import { accountNamespacesOf, Slice, VARIABLES } from './concerns.js';
import {
  and,
  any,
  type Doubt,
  doubtful,
  doubtsBehind,
  fill,
  type Formula,
  groupOf,
  hasDoubts,
  inGroup,
  not,
  or,
  type Solution,
  solve,
  surely,
} from './formula.js';
import { Names } from './names.js';
import { evidentGroupsOf, membershipOf, type People } from './people.js';
import { sliceOf, type Space } from './request-classes.js';
import type { Rights, Source, Sources } from './sources.js';
import { joinNamed, StandIns } from './values.js';
import type { Work } from './work.js';

/** A person for whom a formula holds. With no doubts, it surely does. */
export interface Example {
  name: string;
  solution: Solution;
  doubts: Doubt[];
}

/** What the chain comes to for a request, once the front has asked all its questions. */
interface Hearing {
  passes: Formula;
  grants: Formula;
}

interface Prepared {
  questions: Attributes[];
  view: string;
  byName: Map<string, Hearing>;
}

const MAX_VIEWS = 20_000;
/** So that a step of any kind takes about as long. */
const STEPS_PER_NAME = 10;
const STEPS_PER_HEARING = 40;
const UNHEARD: Hearing = { passes: true, grants: false };
/** Stands for a doubt that simplifying has hidden. */
const UNNAMED_DOUBT: Doubt = { cause: 'a condition that the model cannot decide' };

function listTakenNames({ rbac }: ClusterModel): string[] {
  const rules = [...new Set(rbac.grants.map((grant) => grant.rules))].flat();
  return [
    ...rbac.subjects.flatMap((subject) => [usernameOf(subject) ?? '', subject.namespace]),
    ...accountNamespacesOf(rbac.subjects.map(({ name }) => name)),
    ...rbac.grants.map(({ namespace }) => namespace),
    ...rules.flatMap(({ verbs, apiGroups, resources, resourceNames, nonResourceURLs }) => [
      ...verbs,
      ...apiGroups,
      ...resources.flatMap((text) => text.split('/')),
      ...resourceNames,
      ...nonResourceURLs,
    ]),
  ];
}

/**
 * The classes of requests that are fine enough for all these chains and clusters. The first cluster names the resources.
 * `usernames` are treated in a way of their own by something else.
 */
export function createSpace(
  chains: readonly ChainModel[],
  clusters: readonly [ClusterModel, ...ClusterModel[]],
  work: Work,
  usernames: readonly string[] = [],
): Space {
  const chain = new Slice(
    chains.flatMap(({ concerns }) => concerns),
    work,
  );
  const linked = VARIABLES.filter((variable) => chains.some((each) => each.linked.has(variable)));
  const isAboutPeople = linked.includes('principal.name');
  // No policy sees a person whom every chain exempts, so no request needs to be tried under such a name.
  const areExemptAlike = new Set(chains.map(({ ofExemptions }) => JSON.stringify(ofExemptions))).size === 1;
  const heard = chains.flatMap(({ concerns, ofExemptions }) =>
    concerns.filter((concern) => !areExemptAlike || concern !== ofExemptions),
  );
  const variables = [...linked, ...(isAboutPeople ? (['username'] as const) : [])];
  const shared = joinNamed(variables.flatMap((variable) => heard.map(({ named }) => named[variable])));
  return {
    chain,
    linked: new Map(linked.map((variable) => [variable, shared])),
    standIns: new StandIns(new Set([...clusters.flatMap(listTakenNames), ...usernames]), work),
    resources: clusters[0].resources,
    work,
  };
}

export function allowsRequest({ sets }: Rights, request: Attributes): boolean {
  return sets.some((set) => coversTarget(set, request));
}

export class Model {
  readonly front: FrontModel;
  readonly work: Work;
  readonly names: Names;
  private readonly holding = new Map<string, boolean>();
  private readonly neverStopped = new Map<string, boolean>();
  private readonly prepared = new WeakMap<Attributes, Prepared>();
  private readonly hearings = new Map<string, Map<string, Hearing>>();

  constructor(
    readonly cluster: ClusterModel,
    readonly chain: ChainModel,
    readonly sources: Sources,
    readonly space: Space,
  ) {
    this.front = chain.front;
    this.work = space.work;
    this.names = new Names(space);
  }

  /** Whether one of the people could hold what is given to the holder. */
  mayHold(people: People, holder: Subject | undefined): boolean {
    return remember(this.holding, this.keyOf(people, holder), () => {
      const names = this.listNames(
        people,
        holder,
        { nonResource: { verb: 'get', path: '/' } },
        this.space.chain.narrow({ path: '' }),
      );
      return this.findExample(people, names, () => holder?.kind !== 'Group' || inGroup(holder.name)) !== undefined;
    });
  }

  sourcesOf(people: People): Source[] {
    const { name, groups } = people;
    if (name === undefined) {
      return [...this.sources.byHolder.values()].flatMap((own) => {
        const holder = own[0]?.holder;
        const username = usernameOf(holder);
        const hasBindings = username === undefined || people.hasBindingsOf(username);
        const counted = hasBindings ? own : own.filter(({ rights }) => !rights.rules);
        return counted.length > 0 && this.mayHold(people, holder) ? counted : [];
      });
    }
    const ofGroups = groups.flatMap((group) => this.sources.of({ kind: 'Group', name: group, namespace: '' }));
    return [...this.sources.ofUser(name), ...ofGroups, ...this.sources.of(undefined)];
  }

  /** The same for all holders whose requests the rules of the slice treat alike among these people. */
  keyOf(people: People, holder: Subject | undefined, slice: Slice = this.space.chain): string {
    if (!holder || people.name !== undefined) return people.key;
    const name = usernameOf(holder);
    const isApart =
      people.tellsApart(name ?? holder.name) ||
      (name === undefined && (slice.namesGroup(holder.name) || this.space.linked.size > 0));
    if (isApart) return `${people.key} ${keyOf(holder)}`;
    return `${people.key} ${name === undefined ? 'group' : this.names.classOfUsername(name, slice)}`;
  }

  /** Whether the question never comes through the front. */
  goesRound(people: People, name: string, { resource }: Attributes): boolean {
    const { unboundNamespaces, hearsInnerChecks } = this.front;
    return (
      (unboundNamespaces === 'all' && people.logsInDirectly(name)) || (!hearsInnerChecks && isInnerCheck(resource))
    );
  }

  /** Whether the request succeeds for one with this name. `byRbac` says whether RBAC allows it. */
  succeeds(people: People, name: string, request: Attributes, slice: Slice, byRbac: Formula): Formula {
    const { passes, grants } = this.goesRound(people, name, request) ? UNHEARD : this.hear(name, request, slice);
    return and(passes, or(byRbac, grants));
  }

  /** As `succeeds`, by this source. The request must be within it. */
  succeedsBy(people: People, name: string, { holder, rights }: Source, request: Attributes, slice: Slice): Formula {
    return and(
      holder?.kind !== 'Group' || inGroup(holder.name),
      this.succeeds(people, name, request, slice, rights.rules !== undefined),
    );
  }

  /** The bindings that allow the request to a group, or to one of these usernames. */
  listAllowing(names: readonly string[], request: Attributes): Source[] {
    const places = new Set(['', request.resource?.namespace ?? '']);
    const own = names.flatMap((name) => this.sources.ofUser(name));
    const ofGroups = [...places].flatMap((place) => this.sources.ofGroupsByNamespace.get(place) ?? []);
    const verdicts = new Map<Rights, boolean>();
    this.work.spend(own.length + ofGroups.length);
    return [...own, ...ofGroups].filter(
      ({ namespace, rights }) =>
        rights.rules && places.has(namespace) && remember(verdicts, rights, () => allowsRequest(rights, request)),
    );
  }

  /** Whether any binding allows the request. */
  byRbac(people: People, name: string, request: Attributes): Formula {
    const membership = membershipOf(people, name);
    return any(
      this.listAllowing(people.hasBindingsOf(name) ? [name] : [], request).map(({ holder, doubt, grant }) =>
        and(
          holder?.kind !== 'Group' || (membership && (membership(holder.name) ?? inGroup(holder.name))),
          !doubt || doubtful(`${grant?.source.roleRef.name} ${JSON.stringify(request)}`, doubt),
        ),
      ),
    );
  }

  listNames(people: People, holder: Subject | undefined, request: Attributes, slice: Slice): readonly string[] {
    const name = usernameOf(holder);
    return name === undefined ? this.names.list(people, holder?.name, slice, request) : [name];
  }

  /** The formula, for one of the people who has this name. */
  narrowTo(people: People, name: string, formula: Formula): Formula {
    const membership = membershipOf(people, name);
    if (!membership || formula === false) return false;
    return fill(
      and(people.given(name), formula),
      ({ variable }) => {
        const group = groupOf(variable);
        return group === undefined ? undefined : membership(group);
      },
      this.work,
    );
  }

  /** One of the people for whom the formula holds: a sure one if there is any. */
  findExample(people: People, names: Iterable<string>, formulaFor: (name: string) => Formula): Example | undefined {
    const { work } = this;
    let unsure: Example | undefined;
    for (const name of names) {
      work.spend(STEPS_PER_NAME);
      if (!membershipOf(people, name)) continue;
      const formula = this.narrowTo(people, name, formulaFor(name));
      if (formula === false) continue;
      const possible = solve(formula, work);
      if (!possible) continue;
      const sure = hasDoubts(formula) ? solve(surely(formula, work), work) : possible;
      if (sure) return { name, solution: sure, doubts: [] };
      const doubts = doubtsBehind(formula, possible, work);
      unsure ??= { name, solution: possible, doubts: doubts.length > 0 ? doubts : [UNNAMED_DOUBT] };
    }
    return unsure;
  }

  /** Whether one of the people could make this very request by the source. */
  tryBy(
    people: People,
    source: Source,
    request: Attributes,
    slice: Slice = sliceOf(this.space, request),
  ): Example | undefined {
    if (source.namespace !== '' && source.namespace !== request.resource?.namespace) return undefined;
    if (source.rights.rules && !allowsRequest(source.rights, request)) return undefined;
    if (!isInnerCheck(request.resource) && people.acting?.admits?.(request) === false) return undefined;
    const names = this.listNames(people, source.holder, request, slice);
    return this.findExample(people, names, (name) => this.succeedsBy(people, name, source, request, slice));
  }

  /** Whether the front would let one of the people make this request, if RBAC did. */
  tryPassing(people: People, request: Attributes): Example | undefined {
    const slice = sliceOf(this.space, request);
    return this.findExample(people, this.listNames(people, undefined, request, slice), (name) =>
      this.succeeds(people, name, request, slice, true),
    );
  }

  /** Whether no deny could apply to this one person, whatever they ask. */
  isNeverStopped(people: People): boolean {
    const { name = '', key } = people;
    if (this.front.unboundNamespaces === 'all' && people.logsInDirectly(name)) return true;
    const couldStop = ({ rule }: ModelledRule): boolean =>
      rule.effect === 'deny' &&
      this.narrowTo(people, name, rule.cedar !== undefined || namesPerson(rule, name)) !== false;
    return remember(
      this.neverStopped,
      key,
      () => this.chain.entries.every(({ isComplete }) => isComplete) && !this.chain.rules.some(couldStop),
    );
  }

  /** The groups of the person in an example. */
  groupsIn(people: People, { name, solution }: Example): string[] {
    const certain = [...people.groups, ...evidentGroupsOf(name)].filter((group) => people.groupsOf(name)?.(group));
    return [...new Set([...[...solution.keys()].flatMap((variable) => groupOf(variable) ?? []), ...certain])];
  }

  /** Requests of one slice with equal views fare alike at the front and in the chain, whoever makes them. */
  viewOf(request: Attributes, slice: Slice): string {
    return `${isInnerCheck(request.resource)} ${this.prepare(request, slice).view}`;
  }

  /** The front's questions for a request, with what the chain can see of them. Many names are tried on one request. */
  private prepare(request: Attributes, slice: Slice): Prepared {
    return remember(this.prepared, request, () => {
      const asked = this.front.questionsFor(questionOf('', request)).flat();
      const questions = asked.map(({ resource, nonResource }) => (resource ? { resource } : { nonResource }));
      const view = questions.map((question) => this.chain.viewOf(question, slice.concerns)).join();
      if (this.hearings.size > MAX_VIEWS) this.hearings.clear();
      return { questions, view, byName: remember(this.hearings, view, () => new Map<string, Hearing>()) };
    });
  }

  private hear(name: string, request: Attributes, slice: Slice): Hearing {
    const { questions, byName } = this.prepare(request, slice);
    const known = byName.get(name);
    if (known) return known;
    this.work.spend(STEPS_PER_HEARING);
    const verdicts = questions.map((question) => this.chain.decide(name, question, slice.concerns));
    const passes = not(any(verdicts.map(({ stops }) => stops)));
    const hearing = { passes, grants: this.front.canGrant && (verdicts[0]?.allows ?? false) };
    // A doubt belongs to one request.
    if (!hasDoubts(passes) && !hasDoubts(hearing.grants)) byName.set(name, hearing);
    return hearing;
  }
}

/** Judges guarantees for one cluster and one policy. */
import { covers, partsOf, type People as Listed, type RequestSet } from '../../kubernetes/model/request-set.js';
import { type Subject, subjectOfUsername } from '../../kubernetes/model/rbac.js';
import { AUTHENTICATED } from '../../kubernetes/model/impersonation.js';
import { groupBy } from '../../support/groups.js';
import type { ClusterModel } from '../cluster/cluster-model.js';
import type { Progress } from '../input-files.js';
import type { Simulation } from '../simulation.js';
import type { Accepted } from './accepted.js';
import { ChainModel } from './model/chain-model.js';
import { concernOfTargets } from './model/concerns.js';
import { type Doubt, not } from './model/formula.js';
import { createIsOpen } from './model/loose-equality.js';
import { createSpace, Model } from './model/model.js';
import { type People, peopleOf, type Who } from './model/people.js';
import { Cell } from './model/request-classes.js';
import { concernOf, isMeant, personalValuesOf } from './model/search.js';
import { RightsTable, type Source, Sources } from './model/sources.js';
import { OutOfWork, Work, WORK_LIMIT } from './model/work.js';
import { type Policy, setupOf } from './policy.js';
import { Abilities, type Ability } from './routes/abilities.js';
import { type Aim, Exploration, Terrain } from './routes/explore.js';
import { type Actor, lengthOf, type Path } from './routes/steps.js';
import type { Workload } from './routes/table.js';
import { type Confirmed, Confirmer } from './witness.js';

const MAX_WITNESSES = 100;
const MAX_ROUNDS = 50;
/** The paths of one search that are tried, where the real engine does not confirm the first. */
const MAX_TRIES = 20;

export interface Judgement {
  result: 'holds' | 'broken' | 'unknown';
  reason: string;
  witnesses: Confirmed[];
}

export interface ProverOptions {
  cluster: ClusterModel;
  policy: Policy;
  simulation: Simulation;
  accepted: Accepted;
  workloads: readonly Workload[];
  /** The namespaces that the questions are about. */
  namespaces: readonly string[];
  /** The sets of requests that `never` will be asked about. */
  goals?: readonly RequestSet[];
  /** Whom the questions are about. */
  who?: readonly Listed[];
  /** As `Date.now()` counts. */
  at: number;
  workLimit?: number | undefined;
  onProgress?: Progress | undefined;
}

export interface Manner {
  isDirect?: boolean | undefined;
  /** Leaves out what the people can do directly. */
  needsRoute?: boolean;
  /** How many witnesses are wanted. */
  most?: number;
}

const holds = (reason: string): Judgement => ({ result: 'holds', reason, witnesses: [] });
const unknown = (reason: string): Judgement => ({ result: 'unknown', reason, witnesses: [] });

function describeDoubts(doubts: readonly Doubt[]): string {
  return [...new Set(doubts.map(({ cause }) => cause))].join('; and ');
}

/** Whose right, or whose identity, a step uses. */
function subjectsBehind({ people, source }: Pick<Actor, 'people'> & Partial<Actor>): Subject[] {
  const own = people.name === undefined ? [] : [subjectOfUsername(people.name)];
  return source?.holder ? [source.holder, ...own] : own;
}

/** The namespaces that a set is about, also by the names of their Namespace objects. */
export function namespacesOf(set: RequestSet): string[] {
  return partsOf(set).flatMap(({ namespaces = [], resources = [], resourceNames = [] }) => {
    const hasObjects = resources.some((resource) => /^(namespaces|\*)(\/|$)/.test(resource));
    return [...namespaces, ...(hasObjects ? resourceNames.filter((name) => /^[a-z0-9-]+$/.test(name)) : [])];
  });
}

export class Prover {
  readonly model: Model;
  private surveyed: Terrain | undefined;
  private looselySurveyed: Terrain | undefined;
  private readonly confirmer: Confirmer;
  private readonly allowReserved: string[];

  constructor(private readonly options: ProverOptions) {
    const { cluster, policy, accepted, at } = options;
    const work = new Work(options.workLimit ?? WORK_LIMIT);
    const chain = new ChainModel(policy.entries, policy.front, at, work);
    const sources = new Sources(cluster, chain, new RightsTable(), (subject) =>
      accepted.has('code', 'missing-role', () => (subject ? [subject] : [])),
    );
    this.model = new Model(cluster, chain, sources, createSpace([chain], [cluster], work, accepted.usernames));
    this.confirmer = new Confirmer(this.model, options.simulation, at);
    this.allowReserved = (policy.config?.authentication ?? []).flatMap(({ allowReserved }) => allowReserved);
  }

  /** Made on first use, since that takes work, and only a question can report that the work ran out. */
  private get terrain(): Terrain {
    return (this.surveyed ??= this.survey(this.model));
  }

  private survey(model: Model): Terrain {
    const { cluster, policy, accepted, workloads, namespaces, goals = [], who = [] } = this.options;
    return new Terrain(
      new Abilities(model, setupOf(policy, cluster, workloads), goals, namespaces, who),
      (route, actor) => accepted.has('route', route, () => subjectsBehind(actor)),
      (actor) => accepted.singlesOut(() => subjectsBehind(actor)),
    );
  }

  /** The names that routes try give witnesses. This search is there so that `holds` does not rest on that list. */
  private findByOtherNames(people: People, sources: readonly Source[], goal: RequestSet): Path | undefined {
    const { cluster, chain, space } = this.model;
    if (space.linked.size === 0) return undefined;
    if (!this.looselySurveyed) {
      const { namespaces, unnamedNamespaces } = this.terrain.abilities;
      const isOpen = createIsOpen(space, new Set(namespaces.filter((name) => !unnamedNamespaces.has(name))));
      this.looselySurveyed = this.survey(new Model(cluster, chain.loosen(isOpen), this.model.sources, space));
    }
    const aim = { goal, isDirect: false, needsRoute: true, isSure: false };
    const [path] = new Exploration(this.looselySurveyed, aim).from(people, sources, true);
    return path;
  }

  peopleOf(who: Who): People {
    return peopleOf(who, this.allowReserved);
  }

  /** The first step of each route that the source opens for the people. */
  listAbilities(people: People, source: Source): Ability[] {
    return [...this.terrain.abilities.of(people, source, () => false)];
  }

  never(
    people: People,
    goal: RequestSet,
    { isDirect = false, needsRoute = false, most = MAX_WITNESSES }: Manner,
  ): Promise<Judgement> {
    return this.withinLimit(people, async (witnesses) => {
      const sources = this.model.sourcesOf(people);
      // This treats the people as a gang who share all that any of them can do. If even they fail, each does.
      const [possible] = new Exploration(this.terrain, { goal, isDirect, needsRoute, isSure: false }).from(
        people,
        sources,
        true,
      );
      if (!possible) {
        const byOtherNames = isDirect ? undefined : this.findByOtherNames(people, sources, goal);
        if (byOtherNames) return unknown(explainUnconfirmed(byOtherNames));
        const { allowsMore } = this.model.front.reach;
        return allowsMore
          ? unknown(allowsMore)
          : holds(isDirect ? 'nobody can make such a request directly' : 'nobody can get there by any route');
      }
      const aim = { goal, isDirect, needsRoute, isSure: true };
      const mayBeMore = await this.collectWitnesses(people, sources, aim, most, witnesses);
      const confirmed = witnesses.length > 0 ? undefined : await this.confirmPossible(people, possible);
      if (confirmed) witnesses.push(confirmed);
      return witnesses.length > 0 ? broken(witnesses, mayBeMore) : unknown(explainUnconfirmed(possible));
    });
  }

  always(people: People, goal: RequestSet): Promise<Judgement> {
    return this.withinLimit(people, async (witnesses) => {
      const { model } = this;
      const parts = partsOf(goal);
      // RBAC treats a name that it lacks no better than any other, so only its patterns need classes of their own.
      const urls = concernOfTargets({
        nonResourceURLs: [...new Set(model.sources.all.map(({ rights }) => rights))].flatMap(({ sets }) =>
          sets.flatMap(({ nonResourceURLs = [] }) => nonResourceURLs),
        ),
      });
      const search = {
        concerns: [...parts.map(concernOf), urls],
        personal: personalValuesOf(people, { holder: undefined }),
      };
      let doubts: readonly Doubt[] | undefined;
      let isEmpty = true;
      for (const root of parts.flatMap((part) => Cell.roots(model.space, { ...search, bounds: [part] }))) {
        for (const { request, slice } of root.cut()) {
          if (!covers(goal, request) || !isMeant(goal, request)) continue;
          isEmpty = false;
          const names = model.listNames(people, undefined, request, slice);
          const example = model.findExample(people, names, (name) =>
            not(model.succeeds(people, name, request, slice, model.byRbac(people, name, request))),
          );
          if (example?.doubts.length !== 0) doubts ??= example?.doubts;
          const witness =
            example?.doubts.length === 0 && (await this.confirmer.confirmRefusal(people, example, request));
          if (witness) return broken([...witnesses, witness], false);
          if (witness === undefined) doubts ??= [{ cause: DISAGREEMENT }];
        }
      }
      if (isEmpty) return unknown('no apiserver sends such a request; check its verbs, resources and namespaces');
      return doubts ? unknown(describeDoubts(doubts)) : holds('each such request is allowed');
    });
  }

  private async withinLimit(people: People, judge: (witnesses: Confirmed[]) => Promise<Judgement>): Promise<Judgement> {
    const witnesses: Confirmed[] = [];
    try {
      if (!this.model.mayHold(people, undefined)) return unknown('it is about nobody; check its who and its except');
      return await judge(witnesses);
    } catch (error) {
      if (!(error instanceof OutOfWork)) throw error;
      return witnesses.length > 0
        ? broken(witnesses, true)
        : unknown(`${error.message}; narrow it, for instance with alsoIn, namespaces or direct: true`);
    }
  }

  /**
   * Finds a witness that needs nothing further, and one for each further group or name. Each round takes those whom the
   * gang's shortest paths start from out of the gang. It returns whether it stopped early.
   */
  private async collectWitnesses(
    people: People,
    sources: readonly Source[],
    aim: Aim,
    most: number,
    witnesses: Confirmed[],
  ): Promise<boolean> {
    const given = new Set([...people.groups, AUTHENTICATED]);
    const isOwn = ({ holder }: Source): boolean =>
      people.name !== undefined || (holder?.kind === 'Group' && given.has(holder.name));
    const further = groupBy(
      sources.filter((source) => !isOwn(source)),
      ({ holder }) => holder,
    );
    const ofOwn = await this.findWitness(people, sources.filter(isOwn), aim, true);
    if (ofOwn) witnesses.push(ofOwn);
    const own = ofOwn ? [] : sources.filter(isOwn);
    for (let round = 0; round < MAX_ROUNDS; round++) {
      this.options.onProgress?.(() => `${witnesses.length} witnesses found`);
      const before = further.size;
      let shortest = Infinity;
      // Those who get there directly are found first, and at little cost.
      const ofRound = round === 0 ? { ...aim, isDirect: true } : aim;
      const ofGang = [...own, ...[...further.values()].flat()];
      for (const path of before > 0 ? new Exploration(this.terrain, ofRound).from(people, ofGang, !ofOwn) : []) {
        if (witnesses.length >= most) return true;
        if (lengthOf(path) > shortest) break;
        const holders = path.flatMap((step) =>
          step.people === people && step.source && !step.source.isNew && !isOwn(step.source)
            ? [step.source.holder]
            : [],
        );
        if (holders.length === 0 || !holders.every((holder) => further.has(holder))) continue;
        shortest = lengthOf(path);
        const theirs = holders.flatMap((holder) => further.get(holder) ?? []);
        const witness =
          (await this.confirmer.confirmPath(people, path)) ?? (await this.findWitness(people, theirs, aim, false));
        if (witness) witnesses.push(witness);
        further.delete(holders[0]);
      }
      if (further.size === before && round > 0) return false;
    }
    return true;
  }

  private async findWitness(
    people: People,
    sources: readonly Source[],
    aim: Aim,
    mayHideName: boolean,
  ): Promise<Confirmed | undefined> {
    let tries = 0;
    for (const path of new Exploration(this.terrain, aim).from(people, sources, mayHideName)) {
      const confirmed = await this.confirmer.confirmPath(people, path);
      if (confirmed || ++tries >= MAX_TRIES) return confirmed;
    }
    return undefined;
  }

  /** The real engine can settle a condition that the model cannot, though not what the files lack. */
  private async confirmPossible(people: People, path: Path): Promise<Confirmed | undefined> {
    const isForEngine = path.every(({ doubts }) => doubts.every(({ isForEngine: canSettle }) => canSettle));
    return isForEngine ? this.confirmer.confirmPath(people, path) : undefined;
  }
}

const DISAGREEMENT = 'the real engine did not confirm what the model found';

function broken(witnesses: Confirmed[], mayBeMore: boolean): Judgement {
  return { result: 'broken', reason: mayBeMore ? 'there may be more witnesses than these' : '', witnesses };
}

function explainUnconfirmed(path: Path): string {
  const doubts = path.flatMap((step) => step.doubts);
  if (doubts.length > 0) return describeDoubts(doubts);
  const routes = [...new Set(path.flatMap(({ route }) => (route === 'direct' ? [] : route)))].join(', then ');
  if (!routes) return DISAGREEMENT;
  return `the route ${routes} may be open, but no one person was found who can take all its steps at one time`;
}

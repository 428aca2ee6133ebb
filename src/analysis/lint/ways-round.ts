/** Whether the people whom a deny names can get to what it denies by a route. */
import type { Config } from '../../config/load.js';
import type { AuthenticationEntry } from '../../config/schema.js';
import type { FrontModel } from '../../fronts/front.js';
import { describeSubject, keyOf, type Subject, userOf } from '../../kubernetes/model/rbac.js';
import { type People as Listed, reaches } from '../../kubernetes/model/request-set.js';
import { OTHER } from '../../kubernetes/model/set-samples.js';
import type { Attributes } from '../../kubernetes/model/target.js';
import { groupBy, listSome } from '../../support/groups.js';
import { counted } from '../../support/text.js';
import type { ClusterModel } from '../cluster/cluster-model.js';
import type { People } from '../proof/model/people.js';
import { OutOfWork } from '../proof/model/work.js';
import { type Policy, readPolicy, startSimulation } from '../proof/policy.js';
import { Prover, type ProverOptions } from '../proof/prover.js';
import { personOf } from '../proof/who-can-by-routes.js';
import type { Confirmed } from '../proof/witness.js';
import type { Simulation } from '../simulation.js';
import type { Collector } from './collector.js';
import { type DeniedGoal, listDeniedGoals } from './denied-goals.js';
import { describeRequest, listKinds, usualRequest } from './rule-reach.js';

/** Each costs a search and a confirmation, and the first few show what to mend. */
const MAX_WARNINGS = 20;
/** Each period takes a model of its own. Beyond these, denies are judged for all times from now on. */
const MAX_PERIODS = 5;
/** The work for all the denies of a period together, so that many of them never make a check take minutes. */
const MAX_WORK = 20_000_000;

/** The policy as if nothing changed from this time on, so that no route counts which opens after the deny ends. */
function frozenAt(policy: Policy, end: number): Policy {
  if (end === Infinity) return policy;
  const entries = policy.entries.map((own) => ({
    ...own,
    rules: own.rules
      .filter(({ notBefore = -Infinity }) => notBefore < end)
      .map((rule) => ((rule.expires ?? -Infinity) >= end ? { ...rule, expires: undefined } : rule)),
  }));
  return { ...policy, entries };
}

function peopleFor(prover: Prover, subject: Subject | undefined, except: Listed): People {
  if (!subject) return prover.peopleOf({ except });
  // A service account is in no further group, and each has bindings of its own.
  const isOfAccounts = subject.kind === 'Group' && subject.name.startsWith('system:serviceaccounts');
  return isOfAccounts ? prover.peopleOf({ who: { groups: [subject.name] }, except }) : personOf(prover.model, subject);
}

function withExcepted({ users = [], groups = [] }: Listed, subject: Subject): Listed {
  const name = nameOf(subject);
  return subject.kind === 'Group' ? { users, groups: [...groups, name] } : { users: [...users, name], groups };
}

/** A route that ends with a node or a pod gets the content without asking, so the deny's own requests stand for it. */
function listFinalRequests({ steps }: Confirmed, { goal, denies }: DeniedGoal): Attributes[] {
  const last = steps.at(-1);
  if (last && reaches(goal, last.request)) return [last.request];
  const namespace = last?.mounts?.resource?.namespace ?? goal.namespaces?.[0] ?? 'default';
  const name = goal.resourceNames?.[0] ?? 'any';
  const kinds = last?.mounts?.resource ? [last.mounts.resource] : denies.flatMap(({ rule }) => listKinds(rule));
  return kinds
    .filter(({ resource }) => resource !== OTHER)
    .flatMap((kind) =>
      (goal.verbs ?? ['get']).map((verb) => ({ resource: usualRequest(verb, kind, namespace, name) })),
    );
}

function describeWay({ routes, steps: [first] }: Confirmed): string {
  const route = `the route ${routes.join(', then ')}`;
  if (!first) return route;
  const { resource, nonResource } = first.request;
  const where = resource?.namespace ? ` in ${resource.namespace}` : '';
  const request = resource ? `${describeRequest(resource)}${where}` : `${nonResource?.verb} ${nonResource?.path}`;
  return `${route} (first ${request}; ${first.by})`;
}

function describeDenies(denies: DeniedGoal['denies']): string {
  return listSome([...new Set(denies.map(({ rule }) => rule.place))], 2);
}

/** What came of one question: a way round in words, or why it is not known. */
interface Outcome {
  code: 'way-round' | 'way-round-unknown';
  subject: Subject | undefined;
  text: string;
  denies: DeniedGoal['denies'];
}

class Search {
  readonly outcomes: Outcome[] = [];
  /** The denies whose search ended early, as at a request that a forbid's conditions let through. */
  readonly unsettled: DeniedGoal['denies'] = [];
  private readonly reported = new Set<string>();

  constructor(
    private readonly simulation: Simulation,
    private readonly collector: Collector,
  ) {}

  get isFull(): boolean {
    return this.outcomes.length >= MAX_WARNINGS;
  }

  async judgeAll(options: ProverOptions, goals: readonly DeniedGoal[]): Promise<void> {
    // A deny on everyone takes a search of the whole cluster, so those come last.
    const ordered = goals.toSorted((one, other) => Number(!one.subject) - Number(!other.subject));
    let done = 0;
    try {
      const prover = new Prover({ ...options, goals: goals.map(({ goal }) => goal) });
      for (const goal of ordered) {
        if (this.isFull) return;
        await this.judge(prover, goal);
        done++;
      }
    } catch (error) {
      if (!(error instanceof OutOfWork)) throw error;
      const code = 'way-round-unknown';
      const text = `${error.message}; state what matters as a guarantee for "prove", which may work for longer`;
      const denies = ordered.slice(done).flatMap((goal) => goal.denies);
      if (this.collector.accepted.has('code', code)) this.unsettled.push(...denies);
      else this.outcomes.push({ code, subject: undefined, text, denies });
    }
  }

  private async judge(prover: Prover, denied: DeniedGoal, except: Listed = denied.except): Promise<void> {
    const { subject, goal, denies } = denied;
    const key = `${subject && keyOf(subject)} ${describeDenies(denies)}`;
    if (this.reported.has(key)) return;
    const people = peopleFor(prover, subject, except);
    const { result, reason, witnesses } = await prover.never(people, goal, { needsRoute: true, most: 1 });
    if (result === 'holds') return;
    const [witness] = witnesses;
    // This throws if the work has run out, which the prover reports as it does any other unknown.
    if (!witness) prover.model.work.spend(0);
    if (witness && !(await this.isDenied(witness, denied))) {
      this.unsettled.push(...denies);
      return;
    }
    const code = witness ? 'way-round' : 'way-round-unknown';
    const holder = subject ?? witness?.steps[0]?.source?.holder;
    const subjects = holder ? [holder] : [];
    if (!this.collector.accepted.has('code', code, () => subjects)) {
      this.reported.add(key);
      this.outcomes.push({ code, subject: holder, text: witness ? describeWay(witness) : reason, denies });
      return;
    }
    // An entry for one subject must not hide the others whom a deny on everyone binds.
    if (subject || !holder || this.collector.accepted.has('code', code)) return;
    const isExcepted = [...(except.groups ?? []), ...(except.users ?? [])].includes(nameOf(holder));
    if (!isExcepted) return this.judge(prover, denied, withExcepted(except, holder));
    this.unsettled.push(...denies);
  }

  /** A conditional forbid's summary is wider than the policy, so the engine has the last word. */
  private async isDenied(witness: Confirmed, denied: DeniedGoal): Promise<boolean> {
    if (!denied.denies.some(({ rule }) => rule.isConditional)) return true;
    this.simulation.clock.at = witness.at;
    for (const request of listFinalRequests(witness, denied)) {
      const { result } = await this.simulation.decide({ requestId: 'check', user: witness.start, ...request });
      if (result === 'deny') return true;
    }
    return false;
  }
}

function nameOf(subject: Subject): string {
  return subject.kind === 'Group' ? subject.name : userOf(subject).username;
}

function report(outcomes: readonly Outcome[], collector: Collector): void {
  for (const alike of groupBy(outcomes, ({ subject, text }) => `${subject && keyOf(subject)} ${text}`).values()) {
    const [first] = alike;
    if (!first) continue;
    const { code, subject, text } = first;
    const denies = alike.flatMap((each) => each.denies);
    const who = subject ? describeSubject(subject) : 'anyone';
    const what = describeDenies(denies);
    const isUnjudged = code === 'way-round-unknown';
    const message = isUnjudged
      ? `whether ${who} can get round ${what} could not be judged: ${text}`
      : `${who} can get round ${what} by ${text}; deny that step, take the right away, or accept the route`;
    collector.warn({ code, message, place: denies[0]?.rule.place ?? '', isUnjudged });
  }
}

const withoutEnrichers = (entry: AuthenticationEntry): AuthenticationEntry => ({ ...entry, enrich: [] });

export async function findWaysRound(
  config: Config,
  front: FrontModel,
  cluster: ClusterModel,
  collector: Collector,
): Promise<void> {
  const { at: now, accepted, file } = collector;
  // Asking for a grant is the intended way past a deny, and another part of the check judges where that can lead.
  const policy = await readPolicy(
    { ...config, authentication: config.authentication?.map(withoutEnrichers) },
    front,
    cluster,
  );
  for (const { entry } of policy.entries.filter((own) => !own.isComplete && own.entry.may.includes('deny')))
    collector.leftOut.push(`ways round the denies of plugin "${entry.plugin}", whose rules cannot be read from here`);
  const withoutLocks = policy.entries.filter(({ entry }) => !config.plugins.get(entry.plugin)?.configured?.isLock);
  const goals = listDeniedGoals(withoutLocks, front, now);
  const periods = [...new Set(goals.map(({ period }) => period.join()))].slice(0, MAX_PERIODS);
  const periodOf = ({ period }: DeniedGoal): DeniedGoal['period'] =>
    periods.includes(period.join()) ? period : [now, Infinity];
  const simulation = await startSimulation(policy, cluster);
  const search = new Search(simulation, collector);
  const shared = { cluster, simulation, accepted, workloads: file.workloads, workLimit: MAX_WORK };
  try {
    for (const own of groupBy(goals, (goal) => periodOf(goal).join()).values()) {
      if (search.isFull) break;
      const [at = now, end = Infinity] = own.flatMap(periodOf);
      const namespaces = own.flatMap(({ goal }) => goal.namespaces ?? []);
      await search.judgeAll({ ...shared, policy: frozenAt(policy, end), namespaces, at }, own);
    }
  } finally {
    simulation.close();
  }
  report(search.outcomes, collector);
  if (search.isFull) collector.stopShort('ways round denies');
  const unsettled = search.unsettled.filter((deny) => !search.outcomes.some(({ denies }) => denies.includes(deny)));
  if (unsettled.length > 0)
    collector.leftOut.push(`some ways round ${describeDenies(unsettled)}, which only a guarantee can settle`);
  // A search that ends at a witness has not tried every route.
  collector.hasTriedRoutes = search.outcomes.length === 0 && unsettled.length === 0;
  const rules = new Set(goals.flatMap(({ denies }) => denies.map(({ rule }) => rule)));
  collector.covered.push(`ways round ${counted(rules.size, 'deny rule')}, taking each subject alone`);
}

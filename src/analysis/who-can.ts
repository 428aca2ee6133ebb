import type { FrontModel } from '../fronts/front.js';
import { describeAttributes, type TargetOptions } from '../kubernetes/model/can-i.js';
import { MASTERS, type Outcome } from '../kubernetes/model/cluster-request.js';
import { AUTHENTICATED } from '../kubernetes/model/impersonation.js';
import { describeSubject, findAmong, keyOf, type Rbac, type Subject, userOf } from '../kubernetes/model/rbac.js';
import type { Attributes } from '../kubernetes/model/target.js';
import { type EntryRules, mayReach } from './chain-rules.js';
import { type ClusterModel, type ClusterOptions, loadCluster } from './cluster/cluster-model.js';
import { readKnownTarget } from './cluster/known-target.js';
import { subjectsOf } from './lint/rule-lint.js';
import { explainUnsent } from './lint/unsent.js';
import type { Witness } from './proof/prove.js';
import { findByRoutes } from './proof/who-can-by-routes.js';
import { type PolicyOptions, Simulation } from './simulation.js';

export interface WhoCanOptions extends PolicyOptions, ClusterOptions, TargetOptions {
  rbac: readonly string[];
  routes?: boolean | undefined;
}

export interface WhoCanReport {
  question: string;
  /** One who needs a route has the result `allow` and a `witness`, or the result `unknown`. */
  subjects: (Subject & Omit<Outcome, 'result'> & { result: Outcome['result'] | 'unknown'; witness?: Witness })[];
  /** Who else may be let in or kept out, without this report knowing. */
  notes: string[];
}

const group = (name: string): Subject => ({ kind: 'Group', name, namespace: '' });

function findCandidates(
  front: FrontModel,
  chain: readonly EntryRules[],
  rbac: Rbac,
  attributes: Attributes,
  notes: Set<string>,
): Subject[] {
  const candidates = [
    group(MASTERS),
    ...rbac.subjects.filter((subject) => findAmong(rbac.grantsOf(subject), attributes)),
  ];
  for (const { entry, rules, isComplete } of chain) {
    const mayAllow = front.canGrant && entry.may.includes('allow');
    if (!isComplete && mayAllow)
      notes.add(
        `the rules of plugin "${entry.plugin}" cannot be read from here, so whom else it allows cannot be listed`,
      );
    for (const rule of rules) {
      if (!mayReach(rule, attributes)) continue;
      if (rule.effect === 'allow' && !mayAllow) continue;
      const named = subjectsOf(rule);
      if (rule.effect === 'allow') candidates.push(...(named.length > 0 ? named : [group(AUTHENTICATED)]));
      if (rule.except) {
        const outcome =
          rule.effect === 'deny' ? 'so they may get in where a row says deny' : 'so it lets none of them in';
        notes.add(`${rule.place} leaves out ${subjectsOf(rule.except).map(describeSubject).join(', ')}, ${outcome}`);
      }
      if (rule.isConditional)
        notes.add(
          `${rule.place} has conditions, so whom it ${rule.effect === 'allow' ? 'allows' : 'denies'} cannot be listed`,
        );
    }
  }
  return [...new Map(candidates.map((subject) => [keyOf(subject), subject])).values()];
}

async function withRoutes(
  direct: WhoCanReport['subjects'],
  attributes: Attributes,
  cluster: ClusterModel,
  options: WhoCanOptions,
): Promise<WhoCanReport['subjects']> {
  const allowed = direct.filter(({ result }) => result === 'allow');
  const found = (await findByRoutes(attributes, allowed, cluster, options)).map(
    ({ witness, reason, ...subject }): WhoCanReport['subjects'][number] => {
      if (!witness) return { ...subject, result: 'unknown', by: '', reason };
      return {
        ...subject,
        result: 'allow',
        by: `route ${witness.routes.join(', ')}`,
        reason: witness.steps[0]?.by ?? '',
        witness,
      };
    },
  );
  return [...new Map([...direct, ...found].map((subject) => [keyOf(subject), subject])).values()];
}

async function listSubjects(
  verb: string,
  target: string,
  options: WhoCanOptions,
  cluster: ClusterModel,
  simulation: Simulation,
): Promise<WhoCanReport> {
  const chain = await simulation.readRules();
  const names = cluster.resources.withRules(chain.flatMap(({ rules }) => rules));
  const { attributes, notes: assumed } = readKnownTarget(verb, target, options, names);
  const notes = new Set([...assumed, ...cluster.notes, ...simulation.notes]);
  let subjects: WhoCanReport['subjects'] = [];
  for (const subject of findCandidates(simulation.front, chain, cluster.rbac, attributes, notes)) {
    const { result, by, reason } = await simulation.decide({
      requestId: 'who-can',
      user: userOf(subject),
      ...attributes,
    });
    // The candidates from rules are a wide guess. Nothing lets in one for whom nobody decides.
    if (result !== 'no_opinion') subjects.push({ ...subject, result, by, reason });
  }
  if (options.routes) subjects = await withRoutes(subjects, attributes, cluster, options);
  else notes.add('these are direct requests; --routes adds those who can get there by a token, a pod or a binding');
  const { resource } = attributes;
  const unsent = explainUnsent(attributes, names);
  if (unsent) notes.add(unsent);
  if (resource && !resource.name && ['get', 'update', 'patch', 'delete'].includes(verb)) {
    notes.add(`rules for single objects are left out; ask about ${resource.resource}/NAME to include them`);
  }
  notes.add(
    "each subject is judged alone: a user's other groups can add an allow or a deny, and other authorizers, such as Node, can allow more",
  );
  subjects.sort((a, b) => a.result.localeCompare(b.result) || keyOf(a).localeCompare(keyOf(b)));
  return {
    question: describeAttributes(attributes),
    subjects,
    notes: [...notes, ...simulation.front.unjudged],
  };
}

/** The subjects that RBAC or a built-in's rules would let in, each with what becomes of its request. */
export async function whoCan(verb: string, target: string, options: WhoCanOptions): Promise<WhoCanReport> {
  const cluster = await loadCluster(options.rbac, options);
  const simulation = await Simulation.start(options, cluster);
  return listSubjects(verb, target, options, cluster, simulation).finally(() => simulation.close());
}

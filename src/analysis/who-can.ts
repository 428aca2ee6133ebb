import type { FrontOptions } from '../fronts/front.js';
import { describeAttributes, hintOnSubresource, type TargetOptions, toAttributes } from '../kubernetes/model/can-i.js';
import { MASTERS, type Outcome } from '../kubernetes/model/cluster-request.js';
import { AUTHENTICATED } from '../kubernetes/model/impersonation.js';
import { describeSubject, findAmong, keyOf, Rbac, type Subject, userOf } from '../kubernetes/model/rbac.js';
import { reaches } from '../kubernetes/model/request-set.js';
import type { Attributes } from '../kubernetes/model/target.js';
import { readChainRules } from './chain-rules.js';
import { FALSE_VERBS, subjectsOf } from './lint/rule-lint.js';
import { loadRbac } from './rbac-file.js';
import { Simulation } from './simulation.js';

export interface WhoCanOptions extends FrontOptions, TargetOptions {
  rbac: string;
  at?: number | undefined;
}

export interface WhoCanReport {
  question: string;
  subjects: (Subject & Outcome)[];
  /** Who else may be let in or kept out, without this report knowing. */
  notes: string[];
}

const group = (name: string): Subject => ({ kind: 'Group', name, namespace: '' });

async function findCandidates(
  { engine, front }: Simulation,
  rbac: Rbac,
  attributes: Attributes,
  notes: Set<string>,
): Promise<Subject[]> {
  const { resource } = attributes;
  const candidates = [
    group(MASTERS),
    ...rbac.subjects.filter((subject) => findAmong(rbac.grantsOf(subject), attributes)),
  ];
  for (const { entry, rules, isComplete } of await readChainRules(engine.config)) {
    const mayAllow = front.canGrant && entry.may.includes('allow');
    if (!isComplete && mayAllow)
      notes.add(
        `the rules of plugin "${entry.plugin}" cannot be read from here, so whom else it allows cannot be listed`,
      );
    for (const rule of rules) {
      // A Cedar policy on a resource holds for its subresources too.
      if (!reaches(rule, attributes) && !(resource && reaches(rule, { resource: { ...resource, subresource: '' } })))
        continue;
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

/** The subjects that RBAC or a built-in's rules would let in, each with what becomes of its request. */
export async function whoCan(verb: string, target: string, options: WhoCanOptions): Promise<WhoCanReport> {
  const attributes = toAttributes(verb, target, options);
  const rbac = await loadRbac(options.rbac);
  const simulation = await Simulation.start(options, rbac);
  simulation.clock.at = options.at;
  const notes = new Set([hintOnSubresource(attributes) ?? [], rbac.warnings].flat());
  const subjects: WhoCanReport['subjects'] = [];
  try {
    for (const subject of await findCandidates(simulation, rbac, attributes, notes)) {
      const { result, by, reason } = await simulation.decide({
        requestId: 'who-can',
        user: userOf(subject),
        ...attributes,
      });
      // The candidates from rules are a wide guess. Nothing lets in one for whom nobody decides.
      if (result !== 'no_opinion') subjects.push({ ...subject, result, by, reason });
    }
  } finally {
    simulation.engine.close();
  }
  const { resource } = attributes;
  if (resource && FALSE_VERBS.includes(verb)) {
    notes.add(
      `no request for a resource has the verb "${verb}"; ask about get, list, watch, create, update, patch or delete`,
    );
  }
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

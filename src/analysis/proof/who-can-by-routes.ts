/** For `who-can --routes`: the subjects who can get to a request by way of another identity, more rights or a pod. */
import { parseServiceAccount } from '../../kubernetes/model/impersonation.js';
import { keyOf, memberOf, type Subject, userOf } from '../../kubernetes/model/rbac.js';
import type { RequestSet } from '../../kubernetes/model/request-set.js';
import type { Attributes } from '../../kubernetes/model/target.js';
import type { ClusterModel, ClusterOptions } from '../cluster/cluster-model.js';
import type { PolicyOptions } from '../simulation.js';
import { Accepted } from './accepted.js';
import type { Model } from './model/model.js';
import { SOMEONE } from './model/names.js';
import { onePerson, type People } from './model/people.js';
import { loadPolicy, startSimulation } from './policy.js';
import { toWitness, type Witness } from './prove.js';
import { namespacesOf, Prover } from './prover.js';

export interface Reached extends Subject {
  /** Absent if the answer is unknown. */
  witness?: Witness;
  reason: string;
}

/** Someone who is this subject and nothing more. */
export function personOf({ chain, names, space }: Model, subject: Subject): People {
  const member = subject.kind === 'Group' ? memberOf(subject.name, SOMEONE) : userOf(subject);
  const account = subject.kind === 'Group' ? parseServiceAccount(member.username) : undefined;
  const name = account ? names.plainAccountIn(account.namespace) : member.username;
  const { groups } = member;
  const isAlone = parseServiceAccount(name) !== undefined || chain.linked.size === 0;
  return onePerson(
    name,
    `one ${names.classOfUsername(name)} ${groups.filter((each) => !isAlone || space.chain.namesGroup(each)).join()}`,
    groups,
  );
}

function setOf({ resource: asked, nonResource }: Attributes): RequestSet {
  if (!asked) return { verbs: [nonResource?.verb ?? ''], nonResourceURLs: [nonResource?.path ?? ''] };
  const { verb, apiGroup, resource, subresource, namespace, name } = asked;
  return {
    verbs: [verb],
    apiGroups: [apiGroup],
    resources: [subresource ? `${resource}/${subresource}` : resource],
    namespaces: namespace ? [namespace] : undefined,
    resourceNames: name ? [name] : undefined,
  };
}

/** `allowed` are left out, since they need no route. */
export async function findByRoutes(
  request: Attributes,
  allowed: readonly Subject[],
  cluster: ClusterModel,
  options: PolicyOptions & ClusterOptions,
): Promise<Reached[]> {
  const { at = Date.now(), onProgress } = options;
  const goal = setOf(request);
  const policy = await loadPolicy(options, cluster);
  const simulation = await startSimulation(policy, cluster);
  try {
    const prover = new Prover({
      cluster,
      policy,
      simulation,
      accepted: new Accepted([], at),
      workloads: [],
      namespaces: namespacesOf(goal),
      goals: [goal],
      at,
    });
    const leftOut = new Set(allowed.map(keyOf));
    const subjects = [...prover.model.sources.byHolder].flatMap(([key, own]) =>
      leftOut.has(key) ? [] : (own[0]?.holder ?? []),
    );
    const found: Reached[] = [];
    for (const [index, subject] of subjects.entries()) {
      onProgress?.(() => `${index} of ${subjects.length} subjects tried`);
      const { result, reason, witnesses } = await prover.never(personOf(prover.model, subject), goal, {
        most: 1,
        needsRoute: true,
      });
      const [first] = witnesses;
      if (result !== 'holds')
        found.push({ ...subject, reason, ...(first && { witness: toWitness(first, {}, cluster) }) });
    }
    return found;
  } finally {
    simulation.close();
  }
}

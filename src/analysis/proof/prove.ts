/** The command `prove`. */
import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import { subjectOfUsername } from '../../kubernetes/model/rbac.js';
import { UserError } from '../../support/errors.js';
import { type ClusterModel, type ClusterOptions, loadCluster } from '../cluster/cluster-model.js';
import type { PolicyOptions, Simulation } from '../simulation.js';
import { Accepted } from './accepted.js';
import { listAssumptions } from './assumptions.js';
import { commandsOf } from './commands.js';
import { findSlip } from './guarantee-slips.js';
import { type Guarantee, type GuaranteeFile, loadGuarantees } from './guarantees.js';
import { SOMEONE } from './model/names.js';
import { evidentGroupsOf } from './model/people.js';
import { loadPolicy, type Policy, startSimulation } from './policy.js';
import { type Judgement, namespacesOf, Prover } from './prover.js';
import type { Confirmed, ConfirmedStep } from './witness.js';

export interface ProveOptions extends PolicyOptions, ClusterOptions {
  rbac: readonly string[];
  workLimit?: number | undefined;
}

export interface WitnessStep {
  route: ConfirmedStep['route'];
  as: string;
  verb: string;
  apiGroup: string;
  resource: string;
  subresource: string;
  namespace: string;
  name: string;
  /** Set in place of the resource. */
  path?: string;
  by: string;
}

export interface Witness {
  user: string;
  groups: string[];
  uid?: string;
  at: string;
  /** The name and the groups that it takes beyond the guarantee's `who`. */
  needs: { users: string[]; groups: string[] };
  /** Every route that it takes, including those that need no request. */
  routes: string[];
  steps: WitnessStep[];
  commands: string[];
}

export interface GuaranteeReport extends Omit<Judgement, 'witnesses'> {
  name: string;
  kind: 'never' | 'always';
  witnesses: Witness[];
}

export interface ProofReport {
  /** The earliest time that was judged. */
  at: string;
  guarantees: GuaranteeReport[];
  accepted: string[];
  /** The entries of `accept` that no longer apply. */
  stale: string[];
  assumptions: string[];
  notes: string[];
}

/** The name that stands for those which nothing names. */
const ANY_NAME = new RegExp(`^${SOMEONE}(-\\d+)?$`);

function toStep({ route, people, request, by }: ConfirmedStep, cast: Confirmed['cast']): WitnessStep {
  const { resource: asked, nonResource } = request;
  const {
    verb = nonResource?.verb ?? '',
    apiGroup = '',
    resource = '',
    subresource = '',
    namespace = '',
    name = '',
  } = asked ?? {};
  return {
    route,
    as: cast.get(people)?.username ?? '',
    verb,
    apiGroup,
    resource,
    subresource,
    namespace,
    name,
    ...(nonResource && { path: nonResource.path }),
    by,
  };
}

function needsOf(
  { username, groups }: UserInfo,
  { who }: Pick<Guarantee, 'who'>,
  { rbac }: ClusterModel,
): Witness['needs'] {
  const given = [...(who?.groups ?? []), ...evidentGroupsOf(username)];
  const isMadeUp = ANY_NAME.test(username) && rbac.grantsOf(subjectOfUsername(username)).length === 0;
  const isAnyName = isMadeUp || who?.users?.includes(username);
  return { users: isAnyName ? [] : [username], groups: groups.filter((group) => !given.includes(group)) };
}

export function toWitness(confirmed: Confirmed, guarantee: Pick<Guarantee, 'who'>, cluster: ClusterModel): Witness {
  const { start, at, steps, cast, routes } = confirmed;
  return {
    user: start.username,
    groups: start.groups,
    ...(start.uid && { uid: start.uid }),
    at: new Date(at).toISOString(),
    needs: needsOf(start, guarantee, cluster),
    routes,
    steps: steps.map((step) => toStep(step, cast)),
    commands: commandsOf(confirmed, cluster),
  };
}

const countNeeds = ({ needs }: Witness): number => needs.users.length + needs.groups.length;

async function judge(guarantee: Guarantee, prover: Prover): Promise<GuaranteeReport> {
  const { name, never, always = {}, direct = false } = guarantee;
  const people = prover.peopleOf(guarantee);
  prover.model.work.renew();
  const judgement = await (never ? prover.never(people, never, { isDirect: direct }) : prover.always(people, always));
  const witnesses = judgement.witnesses.map((confirmed) => toWitness(confirmed, guarantee, prover.model.cluster));
  const slip = judgement.result === 'holds' ? findSlip(guarantee, prover.model) : undefined;
  return {
    name,
    kind: never ? 'never' : 'always',
    ...judgement,
    ...(slip && { result: 'unknown', reason: `${guarantee.place}: ${slip}` }),
    witnesses: witnesses.sort(
      (one, other) => countNeeds(one) - countNeeds(other) || one.steps.length - other.steps.length,
    ),
  };
}

export async function proveFor(
  file: GuaranteeFile,
  cluster: ClusterModel,
  policy: Policy,
  simulation: Simulation,
  options: Omit<ProveOptions, 'rbac'>,
): Promise<ProofReport> {
  const { at = Date.now(), workLimit, onProgress } = options;
  const accepted = new Accepted(file.accept, at);
  const namespaces = file.guarantees.flatMap(({ never }) => (never ? namespacesOf(never) : []));
  const prover = new Prover({
    who: file.guarantees.flatMap(({ who }) => who ?? []),
    goals: file.guarantees.flatMap(({ never }) => never ?? []),
    cluster,
    policy,
    simulation,
    accepted,
    workloads: file.workloads,
    namespaces,
    at,
    workLimit,
    onProgress,
  });
  const guarantees: GuaranteeReport[] = [];
  for (const guarantee of file.guarantees) guarantees.push(await judge(guarantee, prover));
  // A search that ends at a witness has not tried every route.
  const isComplete = guarantees.every(({ result }) => result === 'holds');
  return {
    at: new Date(at).toISOString(),
    guarantees,
    accepted: accepted.applied,
    stale: accepted.listStale(({ route, code }) => (route ? isComplete : code === 'missing-role')),
    assumptions: listAssumptions(file, policy, at),
    notes: [...cluster.notes, ...policy.notes],
  };
}

export async function prove(path: string, options: ProveOptions): Promise<ProofReport> {
  const file = await loadGuarantees(path);
  if (file.guarantees.length === 0) throw new UserError(`${path}: has no guarantees; list them under "guarantees"`);
  const cluster = await loadCluster(options.rbac, options);
  const policy = await loadPolicy(options, cluster);
  const simulation = await startSimulation(policy, cluster);
  return proveFor(file, cluster, policy, simulation, options).finally(() => simulation.close());
}

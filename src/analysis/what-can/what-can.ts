/** What one person may do: all that RBAC and the chain's allows give, less what the chain denies. */
import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import { toUser, type UserOptions } from '../../kubernetes/model/can-i.js';
import { listGrantUses } from '../../config/access-plugins.js';
import { loadConfig } from '../../config/load.js';
import { MASTERS } from '../../kubernetes/model/cluster-request.js';
import type { PolicyRule } from '../../kubernetes/model/rbac-objects.js';
import type { Grant } from '../../kubernetes/model/rbac.js';
import { OTHER } from '../../kubernetes/model/set-samples.js';
import { hasResources, hasUrls, type TargetSet } from '../../kubernetes/model/target-set.js';
import type { OpenGrant } from '../../plugins/builtin.js';
import { groupBy, listSome } from '../../support/groups.js';
import { counted } from '../../support/text.js';
import { type ClusterModel, type ClusterOptions, loadCluster } from '../cluster/cluster-model.js';
import { withObjectsOf } from '../cluster/given-objects.js';
import { mergeSets } from '../merge-sets.js';
import { type PolicyOptions, Simulation } from '../simulation.js';
import { PersonJudge, type Verdict } from './person-judge.js';
import { type Dimension, findRegions, type Region } from './regions.js';

export interface WhatCanOptions extends PolicyOptions, ClusterOptions, Partial<UserOptions> {
  rbac: readonly string[];
  namespace?: string | undefined;
}

/** As in RBAC, empty `resourceNames` are every name. `namespaces` is `["*"]` for the whole cluster. */
export interface RightsRow extends Record<Dimension, readonly string[]> {
  /** The values that a wildcard, or empty `resourceNames`, does not stand for. */
  except: Region<Verdict>['except'];
  /** The role or the rule that gives it. */
  source: string;
  by: string;
  reason: string;
}

export interface WhatCanReport extends Record<Verdict['list'], RightsRow[]> {
  question: string;
  notes: string[];
}

/** Requests that something gives. The first of `namespaces` is judged for them all. */
interface Source {
  set: TargetSet;
  namespaces?: readonly string[] | undefined;
  source: string;
}

const MERGE_ORDER = ['verbs', 'resourceNames', 'resources', 'nonResourceURLs', 'apiGroups', 'namespaces'] as const;

function splitByKind(set: TargetSet, source: string): Source[] {
  const { verbs, nonResourceURLs = ['*'] } = set;
  return [
    ...(hasResources(set) ? [{ set: { ...set, nonResourceURLs: undefined }, source }] : []),
    ...(hasUrls(set) ? [{ set: { verbs, nonResourceURLs }, source }] : []),
  ];
}

function toSet({ verbs, apiGroups, resources, resourceNames, nonResourceURLs }: PolicyRule): TargetSet {
  if (nonResourceURLs.length > 0) return { verbs, nonResourceURLs };
  return { verbs, apiGroups, resources, resourceNames: resourceNames.length > 0 ? resourceNames : undefined };
}

function namesNamespace(rules: readonly PolicyRule[], namespace: string): boolean {
  return rules.some(({ resourceNames }) => resourceNames.includes(namespace));
}

/** Namespaces that bind the same role, and that no rule of it or of the chain names, are judged together. */
function sourcesOfGrants(grants: readonly Grant[], { namedSets }: PersonJudge): Source[] {
  const named = new Set([
    '',
    ...namedSets.flatMap(({ namespaces = [], resourceNames = [] }) => [...namespaces, ...resourceNames]),
  ]);
  const texts = new Map([...new Set(grants.map(({ rules }) => rules))].map((rules) => [rules, JSON.stringify(rules)]));
  const numbers = new Map([...texts.values()].map((text, number) => [text, number]));
  const alike = groupBy(grants, ({ namespace, rules, source: { roleRef } }) =>
    JSON.stringify([
      roleRef.kind,
      roleRef.name,
      numbers.get(texts.get(rules) ?? ''),
      (named.has(namespace) || namesNamespace(rules, namespace)) && namespace,
    ]),
  );
  return [...alike.values()].flatMap(([first, ...others]) => {
    if (!first) return [];
    const { namespace, rules } = first;
    const { roleRef } = first.source;
    const source = `${roleRef.kind} ${roleRef.name}`;
    if (namespace === '') return rules.map((rule) => ({ set: toSet(rule), source }));
    const namespaces = [namespace, ...others.map((grant) => grant.namespace)];
    return rules
      .filter(({ nonResourceURLs }) => nonResourceURLs.length === 0)
      .map((rule) => ({ set: { ...toSet(rule), namespaces: [namespace] }, namespaces, source }));
  });
}

function sourcesOfChain({ chain }: PersonJudge): Source[] {
  return chain
    .filter(({ entry }) => entry.may.includes('allow'))
    .flatMap(({ entry, rules, isComplete }) => [
      ...rules.filter(({ effect }) => effect === 'allow').flatMap((rule) => splitByKind(rule, rule.place)),
      ...(isComplete ? [] : splitByKind({}, `plugin "${entry.plugin}"`)),
    ]);
}

function toRow({ point, except, verdict: { by, reason } }: Region<Verdict>, source: string): RightsRow {
  const listOf = (dimension: Dimension): string[] => [point[dimension] ?? []].flat();
  return {
    verbs: listOf('verbs'),
    apiGroups: listOf('apiGroups'),
    resources: listOf('resources'),
    namespaces: listOf('namespaces'),
    resourceNames: point.resourceNames === '*' ? [] : listOf('resourceNames'),
    nonResourceURLs: listOf('nonResourceURLs'),
    except,
    source,
    by,
    reason,
  };
}

async function listRights(
  user: UserInfo,
  options: WhatCanOptions,
  cluster: ClusterModel,
  simulation: Simulation,
): Promise<WhatCanReport> {
  const judge = new PersonJudge(user, simulation, cluster.resources, await simulation.readRules());
  const grants = [...new Set([...cluster.rbac.heldBy(user, options.namespace)].map(([, grant]) => grant))];
  const sources = [
    ...(user.groups.includes(MASTERS) ? splitByKind({}, MASTERS) : []),
    ...sourcesOfGrants(grants, judge),
    ...(simulation.front.canGrant ? sourcesOfChain(judge) : []),
  ];
  const rows: Record<Verdict['list'], RightsRow[][]> = { allowed: [], denied: [], unknown: [] };
  for (const [index, { set, namespaces, source }] of sources.entries()) {
    options.onProgress?.(() => `${index} of ${counted(sources.length, 'rule')} judged`);
    for (const [list, regions] of groupBy(
      await findRegions(set, judge.namedSets, judge),
      ({ verdict }) => verdict.list,
    )) {
      const merged = mergeSets(
        regions.map((region) => toRow(region, source)),
        MERGE_ORDER,
      );
      rows[list].push(merged.map((row) => ({ ...row, namespaces: namespaces ?? row.namespaces })));
    }
  }
  const [allowed = [], denied = [], unknown = []] = Object.values(rows).map((own) =>
    mergeSets(own.flat(), MERGE_ORDER),
  );
  const missing = [...new Set(grants.flatMap(({ missingRole }) => missingRole ?? []))];
  const notes = [
    ...(missing.length > 0 ? [`this person may do more, by ${listSome(missing)}, which the files lack`] : []),
    ...cluster.notes,
    ...simulation.notes,
    ...(allowed.some(({ except }) => except.namespaces ?? except.resourceNames)
      ? ['a list or watch of all namespaces, or of all names, is denied where one of them is']
      : []),
    'these are direct requests, in the groups that were given; a right such as creating pods can lead to more, and other authorizers can allow more',
    ...simulation.front.unjudged,
  ];
  const who = options.as ? JSON.stringify(options.as) : 'someone';
  return { question: `${who} in groups ${JSON.stringify(user.groups)}`, allowed, denied, unknown, notes };
}

async function listActiveGrants(
  { config, as, at = Date.now() }: WhatCanOptions,
  cluster: ClusterModel,
): Promise<OpenGrant[]> {
  if (config === undefined) return [];
  const uses = listGrantUses(await withObjectsOf(cluster, await loadConfig(config)));
  return uses.flatMap((use) => use.listOpen(at)).filter(({ user, isActive }) => isActive && user === as);
}

export async function whatCan(options: WhatCanOptions): Promise<WhatCanReport> {
  const cluster = await loadCluster(options.rbac, options);
  const simulation = await Simulation.start(options, cluster);
  try {
    const grants = await listActiveGrants(options, cluster);
    const user = toUser({ ...options, as: options.as ?? OTHER });
    const groups = [...new Set([...user.groups, ...grants.map(({ group }) => group)])];
    const report = await listRights({ ...user, groups }, options, cluster, simulation);
    report.notes.unshift(...grants.map(({ name, group }) => `the group "${group}" comes from the request ${name}`));
    return report;
  } finally {
    simulation.close();
  }
}

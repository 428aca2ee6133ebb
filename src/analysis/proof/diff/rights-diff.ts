/** The command `diff` with no log: who gains or loses what, among all requests. */
import { createHash } from 'node:crypto';
import { BRIDGE_NAMESPACE } from '../../../kubernetes/model/exemptions.js';
import { keyOf, type Subject } from '../../../kubernetes/model/rbac.js';
import { coversTarget, type TargetSet } from '../../../kubernetes/model/target-set.js';
import { resourceAttributes } from '../../../kubernetes/model/target.js';
import { readChainRules } from '../../chain-rules.js';
import { type ClusterModel, type ClusterOptions, loadCluster } from '../../cluster/cluster-model.js';
import { mergeSets } from '../../merge-sets.js';
import type { PolicyOptions } from '../../simulation.js';
import { ChainModel } from '../model/chain-model.js';
import { createSpace, Model } from '../model/model.js';
import { RightsTable, Sources } from '../model/sources.js';
import { OutOfWork, Work, WORK_LIMIT } from '../model/work.js';
import { loadPolicy, type Policy, setupOf } from '../policy.js';
import { listOpenings, type Opening, type Route } from '../routes/table.js';
import { type Gain, Gains, whoGains } from './gains.js';

export interface RightsDiffOptions extends PolicyOptions, ClusterOptions {
  rbac: readonly string[];
  against?: string | undefined;
  againstRbac?: readonly string[] | undefined;
  workLimit?: number | undefined;
}

const LISTS = ['verbs', 'resourceNames', 'resources', 'nonResourceURLs', 'apiGroups', 'namespaces'] as const;
type ListName = (typeof LISTS)[number];

/** As in RBAC, empty `resourceNames` are every name. `namespaces` is `["*"]` for the whole cluster. */
export interface RightsChange extends Record<ListName, readonly string[]> {
  subject: Subject;
  alsoIn: string[];
  /** Set where a policy goes by the uid. */
  uid?: string | undefined;
  /** The values that a wildcard, or empty `resourceNames`, does not stand for. */
  except: Partial<Record<ListName | 'subresources', string[]>>;
  /** The first moment at which the two sides differ. */
  from: string;
  /** The binding or the rules that make the difference. */
  by: string;
  routes: Route[];
}

export interface RightsDiffReport {
  /** The earliest time that was compared. */
  at: string;
  gained: RightsChange[];
  lost: RightsChange[];
  unknown: (RightsChange & { change: 'gained' | 'lost'; reason: string })[];
  notes: string[];
}

export interface Side {
  cluster: ClusterModel;
  policy: Policy;
}

function toChange(gain: Gain, at: number): RightsChange & { reason: string } {
  const { values, except, outcome, source } = gain;
  const { verb = '*', apiGroup, resource, subresource, namespace = '*', name = '*', path } = values;
  const isWhole = subresource === '' || (subresource === '*' && resource === '*' && !except.subresource?.includes(''));
  const exceptions = {
    verbs: except.verb,
    apiGroups: except.apiGroup,
    resources: except.resource,
    subresources: except.subresource,
    namespaces: except.namespace,
    resourceNames: except.name,
    nonResourceURLs: except.path,
  };
  const binding = source.grant?.source;
  return {
    ...whoGains(gain),
    uid: outcome.uid,
    verbs: [verb],
    apiGroups: apiGroup === undefined ? [] : [apiGroup],
    resources: resource === undefined ? [] : [isWhole ? resource : `${resource}/${subresource}`],
    namespaces: path === undefined ? [source.namespace || namespace] : [],
    resourceNames: name === '*' ? [] : [name],
    nonResourceURLs: path === undefined ? [] : [path],
    except: Object.fromEntries(Object.entries(exceptions).filter(([, listed]) => listed)),
    from: new Date(outcome.from ?? at).toISOString(),
    by: outcome.rules ?? (binding ? `${binding.kind} ${binding.metadata.name} (${source.from})` : source.from),
    routes: [],
    reason: outcome.doubt ?? '',
  };
}

function opens({ route, scope, sets }: Opening, change: RightsChange): boolean {
  const { verbs, apiGroups, resources, namespaces, resourceNames, except } = change;
  if (scope === 'cluster' && !namespaces.includes('*')) return false;
  const hasPartOf = (set: TargetSet): boolean =>
    (set.verbs ?? []).some((verb) =>
      (set.resources ?? []).some((listed) => {
        const [resource = '', subresource] = listed.split('/');
        const apiGroup = set.apiGroups?.[0] ?? '';
        if (
          except.verbs?.includes(verb) ||
          except.resources?.includes(resource) ||
          except.apiGroups?.includes(apiGroup)
        )
          return false;
        if (resource === 'secrets' && (resourceNames.length > 0 || verb === 'create' || verb === 'update'))
          return false;
        return coversTarget(
          { verbs, apiGroups, resources },
          { resource: resourceAttributes({ verb, apiGroup, resource, subresource }) },
        );
      }),
    );
  const isInBridge =
    route === 'bridge' &&
    namespaces.includes(BRIDGE_NAMESPACE) &&
    verbs.some((verb) => !/^(get|list|watch)$/.test(verb));
  const isIn = (set: TargetSet): boolean =>
    set.namespaces?.some((namespace) => namespaces.includes(namespace) || namespaces.includes('*')) ?? true;
  return isInBridge || sets.some((set) => isIn(set) && hasPartOf(set));
}

export function compareSides(now: Side, earlier: Side, at: number, workLimit: number = WORK_LIMIT): RightsDiffReport {
  const work = new Work(workLimit);
  const table = new RightsTable();
  const newChain = new ChainModel(now.policy.entries, now.policy.front, at, work);
  const oldChain = new ChainModel(earlier.policy.entries, earlier.policy.front, at, work, newChain.rules.length);
  const space = createSpace([newChain, oldChain], [now.cluster, earlier.cluster], work);
  const modelOf = ({ cluster }: Side, chain: ChainModel): Model =>
    new Model(cluster, chain, new Sources(cluster, chain, table, () => false), space);
  const after = modelOf(now, newChain);
  const before = modelOf(earlier, oldChain);
  const openings = [...listOpenings(setupOf(now.policy, now.cluster, [])).values()];
  const report: RightsDiffReport = { at: new Date(at).toISOString(), gained: [], lost: [], unknown: [], notes: [] };
  for (const [change, wider, narrower] of [
    ['gained', after, before],
    ['lost', before, after],
  ] as const) {
    const found: ReturnType<typeof toChange>[] = [];
    const giveUp = (reason: string): number => found.push({ ...toChange(everythingElse(table), at), by: '', reason });
    const { allowsMore } = wider.front.reach;
    if (allowsMore) giveUp(allowsMore);
    work.renew();
    try {
      for (const gain of new Gains(wider, narrower).list()) found.push(toChange(gain, at));
    } catch (error) {
      if (!(error instanceof OutOfWork)) throw error;
      giveUp(`${error.message}; compare a smaller change`);
    }
    const rows = mergeSets(found, LISTS).sort(
      (one, other) => one.alsoIn.length - other.alsoIn.length || keyOf(one.subject).localeCompare(keyOf(other.subject)),
    );
    for (const { reason, ...row } of rows) {
      if (change === 'gained' && row.by)
        row.routes = [...new Set(openings.flatMap((opening) => (opens(opening, row) ? opening.route : [])))];
      if (reason) report.unknown.push({ ...row, change, reason });
      else report[change].push(row);
    }
  }
  return report;
}

/** Stands for whatever was not compared. */
function everythingElse(table: RightsTable): Gain {
  return {
    values: { apiGroup: '*', resource: '*', subresource: '*' },
    except: {},
    outcome: { named: undefined, alsoIn: [], uid: undefined, from: undefined, rules: undefined, doubt: undefined },
    source: { holder: undefined, namespace: '', rights: table.ofSets([]), from: '' },
  };
}

/** The model leaves out the stores behind one that it cannot read, so a change to those has to make it another plugin. */
async function loadComparable(options: PolicyOptions, cluster: ClusterModel): Promise<Policy> {
  const policy = await loadPolicy(options, cluster);
  if (!policy.config || policy.entries.every(({ isComplete }) => isComplete)) return policy;
  const read = await readChainRules(policy.config);
  const entries = policy.entries.map((entry, index) => {
    const leftOut = read[index]?.rules.filter(
      ({ cedar }) => !entry.rules.some((own) => own.cedar?.tier === cedar?.tier),
    );
    const texts = leftOut?.map(({ cedar }) => [cedar?.tier, cedar?.text]);
    return {
      ...entry,
      identity: `${entry.identity} ${createHash('sha256')
        .update(JSON.stringify(texts ?? []))
        .digest('hex')}`,
    };
  });
  return { ...policy, entries };
}

export async function diffRights(options: RightsDiffOptions): Promise<RightsDiffReport> {
  const cluster = await loadCluster(options.rbac, options);
  const oldCluster = options.againstRbac ? await loadCluster(options.againstRbac, options) : cluster;
  const now = { cluster, policy: await loadComparable(options, cluster) };
  const earlier = {
    cluster: oldCluster,
    policy: await loadComparable({ ...options, config: options.against ?? options.config }, oldCluster),
  };
  const report = compareSides(now, earlier, options.at ?? Date.now(), options.workLimit);
  const oldNotes = oldCluster.notes
    .filter((note) => !cluster.notes.includes(note))
    .map((note) => `before the change: ${note}`);
  const covered =
    'this covers every direct request by anyone; it does not follow routes, or compare logins and Pod Security labels, so run prove too';
  return { ...report, notes: [...cluster.notes, ...oldNotes, ...now.policy.notes, covered] };
}

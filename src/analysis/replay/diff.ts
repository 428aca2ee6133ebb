import { loadConfig } from '../../config/load.js';
import { UserError } from '../../support/errors.js';
import { listSome } from '../../support/groups.js';
import { type ClusterOptions, loadCluster } from '../cluster/cluster-model.js';
import { readsObjects } from '../cluster/given-objects.js';
import { type PolicyOptions, Simulation } from '../simulation.js';
import { Comparison, type Difference } from './compare.js';
import type { Recorded } from './recorded.js';
import { findChangedGroupBindings, RuleCoverage, type UntriedRules } from './rule-coverage.js';
import { describePeriod, type Finding, skipped, Traffic } from './traffic.js';
import type { Unjudged } from './unjudged.js';

const RULES_NAMED = 20;

export interface DiffOptions extends PolicyOptions, ClusterOptions {
  log: readonly string[];
  against?: string | undefined;
  againstRbac?: readonly string[] | undefined;
}

export interface Change extends Omit<Difference, 'check'> {
  user: string;
  verb: string;
  apiGroup: string;
  /** Empty for a request that is for a `path`. */
  resource: string;
  subresource: string;
  namespace: string;
  path?: string | undefined;
  count: number;
}

export interface DiffReport {
  requests: number;
  /** The times of the first and the last of them, or null if the log has none. */
  from: string | null;
  to: string | null;
  /** Requests, where `changes` groups them. */
  changed: number;
  changes: Change[];
  /** How many lines were not judged, or not wholly, by cause. */
  unjudged: Partial<Record<Unjudged, number>>;
  rules: UntriedRules;
  /** All that limits the report, in words. */
  notes: string[];
}

/** Those that let more through come first. */
export const GROUPS: { title: string; has(change: Change): boolean }[] = [
  { title: 'NEWLY ALLOWED', has: ({ after }) => after === 'allow' },
  {
    title: 'NO LONGER DENIED, so RBAC decides',
    has: ({ before, after, dependsOnRbac }) => dependsOnRbac && before === 'deny' && after === 'no_opinion',
  },
  { title: 'FAILING', has: ({ after }) => after === 'failure' },
  {
    title: 'NEWLY DENIED',
    has: ({ before, after, dependsOnRbac }) => after === 'deny' && (before === 'allow' || dependsOnRbac),
  },
  { title: 'NO LONGER ALLOWED', has: ({ before }) => before === 'allow' },
  { title: 'REFUSED AS BEFORE, on other grounds', has: () => true },
];

export function groupOf(change: Change): number {
  return GROUPS.findIndex((group) => group.has(change));
}

/** The one change that stands for all requests which differ only in their object's name. */
function findChange(changes: Map<string, Change>, { check, ...difference }: Difference): Change {
  const { user, resource, nonResource } = check;
  const { verb = nonResource?.verb ?? '', apiGroup = '', subresource = '', namespace = '' } = resource ?? {};
  const what = { verb, apiGroup, resource: resource?.resource ?? '', subresource, namespace, path: nonResource?.path };
  const fresh = { user: user.username, ...what, ...difference, count: 0 };
  const key = JSON.stringify(fresh);
  const change = changes.get(key) ?? fresh;
  changes.set(key, change);
  return change;
}

function describeUntried({ neverInForce, neverMatched, notJudged }: UntriedRules, { at }: DiffOptions): string[] {
  const when = at === undefined ? 'during the log; try them with --at' : 'at the time of --at';
  const causes: [string[], string][] = [
    [notJudged, 'could not be judged without groups, uid, extras and selectors, so they may change more or less'],
    [neverInForce, `were never in force ${when}`],
    [neverMatched, 'never matched a request, so the log says nothing of them'],
  ];
  return causes.flatMap(([places, cause]) =>
    places.length > 0 ? `these rules ${cause}: ${listSome(places, RULES_NAMED)}` : [],
  );
}

async function describeLimits(
  traffic: Traffic,
  { front, engine }: Simulation,
  options: DiffOptions,
): Promise<string[]> {
  const notes: string[] = [];
  const { loggedResults, origins } = traffic;
  const hasOnlyRefusals = !loggedResults.has('allow') && !loggedResults.has('no_opinion');
  if (loggedResults.size > 0 && (hasOnlyRefusals || engine?.config.decisionLog?.include === 'refusals')) {
    notes.push(
      'a decision log with "include: refusals" lacks the requests that were let through, so new denies of those do not show',
    );
  }
  if (origins.has('proxy')) notes.push("the proxy's audit log lacks every request that went round the proxy");
  if (origins.has('proxy') && (origins.size > 1 || loggedResults.size > 0))
    notes.push("a request that is in the proxy's audit log and in another log is counted for each");
  const isProxyOnly = origins.has('proxy') && origins.size === 1;
  if (loggedResults.size > 0 || !isProxyOnly)
    notes.push(...front.describeGaps(loggedResults.size > 0 ? 'decision' : 'audit'));
  const entries = options.config === undefined ? [] : (await loadConfig(options.config)).authorization;
  if (entries?.some(({ mode }) => mode === 'shadow')) {
    notes.push(
      'shadow entries change no result, so they were left out; remove "mode: shadow" in a copy to see what they would do',
    );
  }
  return [...notes, ...front.unjudged];
}

async function replay(
  simulation: Simulation,
  against: Simulation | undefined,
  options: DiffOptions,
): Promise<DiffReport> {
  const { front, clock } = simulation;
  const chain = await simulation.readRules();
  const coverage = new RuleCoverage(chain);
  const kubernetesMinor = options.kubernetesVersion ?? front.kubernetesMinor;
  const comparison = new Comparison({
    simulation,
    against,
    chain,
    kubernetesMinor,
    observe: (decision) => coverage.observe(decision, clock.read),
  });
  const found = new Map<string, Change>();
  const judge = async (recorded: Recorded): Promise<Finding> => {
    const { baseline, gaps } = recorded;
    if (!against && baseline.log === 'audit' && baseline.isAllowed === undefined) return skipped('noBaseline');
    if (baseline.log === 'proxy' && baseline.isDenied && !simulation.engine) return skipped('deniedByProxy');
    if (!against && baseline.log === 'decision') {
      if (!simulation.engine)
        throw new UserError('a decision log does not say what RBAC did; give --config or --against-rbac');
      if (baseline.result === 'failure') return skipped('recordedFailure');
    }
    const { difference, unjudged } = await comparison.compare(recorded);
    return { isReplayed: true, tally: difference && findChange(found, difference), unjudged: [...gaps, ...unjudged] };
  };
  const { hearsInnerChecks } = front;
  const reading = { kubernetesMinor, hearsInnerChecks, isOwnAccount: (name: string) => front.isOwnAccount(name) };
  const traffic = new Traffic({ reading, judge, clock });
  await traffic.read(options.log, options.onProgress);

  const changes = [...found.values()].sort((a, b) => groupOf(a) - groupOf(b) || b.count - a.count);
  const moment = options.at ?? Date.now();
  const judgedPeriod = (options.at === undefined && traffic.period) || { from: moment, to: moment };
  const lacksGroups = traffic.origins.has('gke');
  const rules = coverage.report(judgedPeriod, lacksGroups);
  // The loss of a rule about groups cannot be judged either.
  const oldRules = new RuleCoverage((await against?.readRules()) ?? []).report(judgedPeriod, lacksGroups);
  const bindings =
    lacksGroups && against?.rbac && simulation.rbac ? findChangedGroupBindings(against.rbac, simulation.rbac) : [];
  rules.notJudged = [...new Set([...rules.notJudged, ...oldRules.notJudged, ...bindings])];
  const notes = [
    ...traffic.notes,
    ...describeUntried(rules, options),
    ...(await describeLimits(traffic, simulation, options)),
  ];
  if (changes.some(({ dependsOnRbac }) => dependsOnRbac))
    notes.push('whether a change to or from no_opinion reaches a user depends on RBAC; pass --rbac to find out');
  return {
    requests: traffic.requests,
    ...describePeriod(traffic),
    changed: changes.reduce((sum, { count }) => sum + count, 0),
    changes,
    unjudged: Object.fromEntries(traffic.unjudged),
    rules,
    notes,
  };
}

/** Replays recorded requests, and reports those whose result changes. An input with no old version is shared by both sides. */
export async function diff(options: DiffOptions): Promise<DiffReport> {
  const cluster = options.rbac && (await loadCluster(options.rbac, options));
  const oldCluster = options.againstRbac && (await loadCluster(options.againstRbac, options));
  const simulation = await Simulation.start(options, cluster);
  const { engine, fronts, clock } = simulation;
  let against = oldCluster && new Simulation(engine, fronts, oldCluster.rbac, clock);
  try {
    // The old files have their own Policy objects, and so need an engine of their own.
    const hasOldObjects = oldCluster && [...(engine?.config.plugins.values() ?? [])].some(readsObjects);
    if (options.against !== undefined || hasOldObjects) {
      const config = options.against ?? options.config;
      against = await Simulation.start({ ...options, config }, oldCluster ?? cluster, clock);
    }
    const report = await replay(simulation, against, options);
    const period = report.from === null ? '' : `, from ${report.from} to ${report.to}`;
    const notes = new Set([
      `this covers only the traffic in the log${period}; a request that nobody made then may change too`,
      ...report.notes,
      ...simulation.notes,
      ...(against?.notes ?? []),
      ...(cluster?.notes ?? []),
      ...(oldCluster?.notes ?? []).map((note) => (cluster?.notes.includes(note) ? note : `in --against-rbac, ${note}`)),
    ]);
    return { ...report, notes: [...notes] };
  } finally {
    simulation.close();
    if (against?.engine !== engine) against?.close();
  }
}

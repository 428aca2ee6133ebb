/** The part of `check` that starts the plugins, runs the cases and judges the rules. */
import { existsSync } from 'node:fs';
import { DeferredPlugin } from '../../client/deferred.js';
import { findLockGaps } from '../../config/access-plugins.js';
import { loadCases } from '../../config/cases.js';
import type { Config } from '../../config/load.js';
import type { Engine } from '../../engine/engine.js';
import type { FrontModel } from '../../fronts/front.js';
import { subjectsOfBinding } from '../../kubernetes/model/rbac.js';
import { buildEngine } from '../../runtime/build-engine.js';
import { PluginPool } from '../../runtime/plugin-pool.js';
import { isOptional } from '../../setup/needed-files.js';
import { groupBy } from '../../support/groups.js';
import { createLog } from '../../support/log.js';
import { counted } from '../../support/text.js';
import { readChainRules } from '../chain-rules.js';
import { type ClusterModel, type ClusterOptions, loadCluster } from '../cluster/cluster-model.js';
import { describeAccessObjects, withObjectsOf } from '../cluster/given-objects.js';
import { Clock, Simulation, waitForPlugins } from '../simulation.js';
import { lintGrants } from './access-lint.js';
import type { Warning } from './codes.js';
import { Collector, toWarning } from './collector.js';
import { checkGrantRights } from './grant-rights.js';
import { findOptionalGroups } from './optional-groups.js';
import { findOpenBindings } from './overreach.js';
import { lintPolicy } from './policy-lint.js';
import { parsePresentFiles } from './present-files.js';
import { type CaseResult, runCases } from './run-cases.js';
import { findWaysRound } from './ways-round.js';

export interface PolicyOptions extends ClusterOptions {
  cases?: string;
  offline?: boolean;
  /** As `Date.now()` counts. */
  at?: number;
}

/** Whether a file of policy is in a volume that the check cannot see into. */
export type IsOpaque = (path: string) => boolean;

/** With `--offline`, a plugin that needs a key, a network or an endpoint is not started, and fails whatever it is asked. */
function startEngine(
  config: Config,
  options: PolicyOptions,
  leftOut: ReadonlySet<string>,
  clock: Clock,
): Promise<Engine> {
  const log = createLog('silent');
  const asksPlugins = options.cases !== undefined || options.rbac !== undefined;
  const pool = new PluginPool(log, { offline: options.offline || !asksPlugins, clock: clock.read });
  return buildEngine(config, {
    lease(name, ...rest) {
      if (!leftOut.has(name)) return pool.lease(name, ...rest);
      const client = new DeferredPlugin(() => new Promise(() => undefined), 'left out by --offline', log);
      return Promise.resolve({ client, release: () => client.close() });
    },
  });
}

/** The cluster's warnings are plain texts, and one about a missing role starts with that role. */
function* listClusterWarnings({ warnings, rbac }: ClusterModel): Generator<Warning> {
  const dangling = rbac.grants.filter(({ missingRole }) => missingRole).map(({ source }) => source);
  const byRole = groupBy(dangling, ({ roleRef }) => `${roleRef.kind} ${JSON.stringify(roleRef.name)}`);
  for (const message of warnings) {
    const [role = ''] = message.split(' is not in the files');
    const subjects = byRole.get(role)?.flatMap(subjectsOfBinding);
    yield subjects ? { code: 'missing-role', message, place: role, subjects } : toWarning('rbac-files', message);
  }
}

async function checkRules(
  config: Config,
  front: FrontModel,
  cluster: ClusterModel | undefined,
  { offline = false }: PolicyOptions,
  collector: Collector,
): Promise<void> {
  // A lock denies everything on purpose, and comes and goes with no check.
  const chain = (await readChainRules(config)).filter(
    ({ entry }) => !config.plugins.get(entry.plugin)?.configured?.isLock,
  );
  const rules = new Set(chain.flatMap((own) => own.rules));
  // A repository of policy lacks the file in which init keeps the version.
  const ignoresSelectors = offline && front.kubernetesMinor === undefined;
  if (ignoresSelectors && front.selectorDoubt && [...rules].some(({ readsSelectors }) => readsSelectors))
    collector.leftOut.push(
      'whether the cluster sends the selectors that a policy reads; run check in the folder that init --kubernetes-version wrote',
    );
  collector.warnOfSome(lintPolicy(chain, { front, cluster, now: collector.at, ignoresSelectors }), 'rules');
  collector.warnOfSome(await findOptionalGroups(config, chain, collector.at), 'groups');
  collector.warnOfSome(await lintGrants(config, chain, collector.at), 'grants');
  if (rules.size > 0) collector.covered.push(`known mistakes in ${counted(rules.size, 'rule')}`);
  if (!cluster) return;
  collector.warnOfSome(findOpenBindings(cluster.rbac), 'bindings');
  await findWaysRound(config, front, cluster, collector);
  await checkGrantRights(config, front, cluster, collector);
}

/** A plugin whose rules are in such a volume counts as one whose rules cannot be read, like a remote one. */
function withoutUnseenRules(config: Config, isOpaque: IsOpaque): Config {
  const plugins = new Map(config.plugins);
  for (const [name, plugin] of plugins) {
    const { configured } = plugin;
    if (configured?.files.some((file) => !isOptional(file) && isOpaque(file.path) && !existsSync(file.path)))
      plugins.set(name, { ...plugin, configured: { ...configured, rules: undefined } });
  }
  return { ...config, plugins };
}

export async function checkPolicy(
  loaded: Config,
  fronts: Simulation['fronts'],
  options: PolicyOptions,
  collector: Collector,
  isOpaque: IsOpaque | undefined,
): Promise<CaseResult[]> {
  const cases = options.cases === undefined ? undefined : await loadCases(options.cases);
  const cluster = options.rbac && (await loadCluster(options.rbac, options));
  const rbac = cluster?.rbac;
  const config = await withObjectsOf(cluster, isOpaque ? withoutUnseenRules(loaded, isOpaque) : loaded);
  collector.errors.push(...findLockGaps(config));
  if (describeAccessObjects(config).length > 0)
    collector.leftOut.push(
      "the cluster's locks and requests, and whether deploy/access is installed, which status shows",
    );
  const leftOut = new Set(
    [...config.plugins].flatMap(([name, { configured }]) =>
      options.offline && !configured?.rules?.areComplete && !configured?.grants ? [name] : [],
    ),
  );
  if (options.offline) await collector.gather('plugin', (findings) => parsePresentFiles(config, leftOut, findings));
  const absentTokens = new Map<string, string>();
  for (const [name, { configured }] of options.offline ? config.plugins : []) {
    const file = configured?.files.find(isOptional);
    if (file && !existsSync(file.path) && (isOpaque?.(file.path) ?? true)) absentTokens.set(name, file.path);
  }
  collector.leftOut.push(
    ...[...absentTokens].map(([name, file]) => `plugin "${name}"'s tokens, since there is no ${file}`),
  );
  const clock = new Clock();
  clock.at = options.at;
  const engine = await startEngine(config, options, leftOut, clock);
  try {
    const simulation = new Simulation(engine, fronts, rbac, clock);
    const waiting = cases || rbac ? await waitForPlugins(engine, leftOut) : [];
    collector.errors.push(...waiting.map((plugin) => `not ready, so its answers say little: ${plugin}`));
    const absent = { authorize: leftOut, authenticate: new Set([...leftOut, ...absentTokens.keys()]) };
    const results = cases ? await runCases(simulation, engine, cases, absent, collector, cluster?.resources) : [];
    const problems = engine.plugins.all
      .filter(({ name }) => !leftOut.has(name))
      .flatMap(({ client }) => client.status().problems);
    collector.errors.push(...problems);
    const isOfAbsentFile = (warning: string): boolean =>
      [...absentTokens.values()].some((file) => warning.includes(file));
    for (const message of engine.plugins.warnings) {
      if (!isOfAbsentFile(message)) collector.warn(toWarning('plugin', message));
    }
    if (cluster) collector.warnOfSome(listClusterWarnings(cluster), "RBAC's files");
    if (problems.length === 0)
      await collector.gather('plugin', () => checkRules(config, simulation.front, cluster, options, collector));
    return results;
  } finally {
    engine.close();
  }
}

import { existsSync } from 'node:fs';
import { DeferredPlugin } from '../../client/deferred.js';
import { loadCases } from '../../config/cases.js';
import { type Config, loadConfig } from '../../config/load.js';
import type { Engine } from '../../engine/engine.js';
import { loadFronts, type Section } from '../../fronts/catalog.js';
import type { FrontModel, FrontOptions } from '../../fronts/front.js';
import { subjectsOfBinding } from '../../kubernetes/model/rbac.js';
import { buildEngine } from '../../runtime/build-engine.js';
import { PluginPool } from '../../runtime/plugin-pool.js';
import { Findings } from '../../support/findings.js';
import { groupBy } from '../../support/groups.js';
import { createLog } from '../../support/log.js';
import { counted } from '../../support/text.js';
import { readChainRules } from '../chain-rules.js';
import { type ClusterModel, type ClusterOptions, loadCluster } from '../cluster/cluster-model.js';
import { NO_GUARANTEES } from '../proof/guarantees.js';
import { Clock, Simulation, waitForPlugins } from '../simulation.js';
import type { Finding, Warning } from './codes.js';
import { Collector, loadAcceptances, toWarning } from './collector.js';
import { type Account, checkFileAccess, findAccount } from './file-access.js';
import { findTokenLeaks, lintLogins } from './login-lint.js';
import { findOptionalGroups } from './optional-groups.js';
import { findOpenBindings } from './overreach.js';
import { lintPolicy } from './policy-lint.js';
import { type CaseResult, runCases } from './run-cases.js';
import { findWaysRound } from './ways-round.js';

export interface CheckOptions extends FrontOptions, ClusterOptions {
  cases?: string;
  /** A file of guarantees, for its `accept` and `workloads`. */
  accept?: string;
  strict?: boolean;
  offline?: boolean;
  /** As `Date.now()` counts. */
  at?: number;
  user?: Account;
}

export interface CheckReport extends Pick<Findings, 'errors' | 'warnings' | 'unjudged' | 'leftOut'> {
  /** Whether nothing was found to be wrong. What is under `unjudged` is among the warnings too. */
  ok: boolean;
  /** The warnings, each with its code. */
  findings: Finding[];
  /** What was looked at. */
  covered: string[];
  /** The entries of `accept` that set something aside. */
  accepted: string[];
  /** The entries of `accept` that no longer apply. */
  stale: string[];
  cases: CaseResult[];
}

/** With `--offline`, a plugin that needs a key, a network or an endpoint is not started, and fails whatever it is asked. */
function startEngine(
  config: Config,
  options: CheckOptions,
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
  { offline = false }: CheckOptions,
  collector: Collector,
): Promise<void> {
  const chain = await readChainRules(config);
  const rules = new Set(chain.flatMap((own) => own.rules));
  // A repository of policy lacks the file in which init keeps the version.
  const ignoresSelectors = offline && front.kubernetesMinor === undefined;
  if (ignoresSelectors && front.selectorDoubt && [...rules].some(({ readsSelectors }) => readsSelectors))
    collector.leftOut.push('whether the cluster sends the selectors that a policy reads; give --kubernetes-version');
  collector.warnOfSome(lintPolicy(chain, { front, cluster, now: collector.at, ignoresSelectors }), 'rules');
  collector.warnOfSome(await findOptionalGroups(config, chain, collector.at), 'groups');
  if (rules.size > 0) collector.covered.push(`known mistakes in ${counted(rules.size, 'rule')}`);
  if (!cluster) return;
  collector.warnOfSome(findOpenBindings(cluster.rbac), 'bindings');
  await findWaysRound(config, front, cluster, collector);
}

async function checkPolicy(
  config: Config,
  fronts: Simulation['fronts'],
  options: CheckOptions,
  collector: Collector,
): Promise<CaseResult[]> {
  const cases = options.cases === undefined ? undefined : await loadCases(options.cases);
  const cluster = options.rbac && (await loadCluster(options.rbac, options));
  const rbac = cluster?.rbac;
  const leftOut = new Set(
    [...config.plugins].flatMap(([name, { configured }]) =>
      options.offline && !configured?.rules?.areComplete ? [name] : [],
    ),
  );
  collector.leftOut.push(
    ...[...leftOut].map((name) => `plugin "${name}" and its files, since it needs a key, a network or an endpoint`),
  );
  const absentTokens = new Map<string, string>();
  for (const [name, { configured }] of options.offline ? config.plugins : []) {
    const file = configured?.files.find(({ kind }) => kind === 'tokens' || kind === 'issued tokens');
    if (file && !existsSync(file.path)) absentTokens.set(name, file.path);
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

async function inspect(options: CheckOptions, collector: Collector): Promise<CaseResult[]> {
  const { config: configFile, offline = false } = options;
  const config = await loadConfig(configFile);
  collector.covered.push('the configuration');
  const isConfigured = (section: Section): boolean => config[section] !== undefined;
  // `--front` chooses whose rule the policy is judged by. The files of every front are checked.
  const fronts = await loadFronts(isConfigured, { ...options, front: undefined });
  const chosen = options.front ? await loadFronts(isConfigured, options) : fronts;
  for (const front of fronts) await collector.gather('front', (findings) => front.check({ config, offline, findings }));
  await collector.gather('login', async (findings) => {
    const logins = await lintLogins(config);
    findings.warnings.push(...findTokenLeaks(config), ...logins.warnings);
    findings[offline ? 'leftOut' : 'unjudged'].push(...logins.unjudged);
  });

  const cases = (await collector.gather('plugin', () => checkPolicy(config, chosen, options, collector))) ?? [];
  for (const message of [...fronts, ...chosen].flatMap(({ unjudged }) => [...unjudged]))
    collector.warn({ ...toWarning('front', message), isUnjudged: true });
  if (offline) {
    collector.leftOut.push('certificates, keys, kubeconfigs and file access');
    return cases;
  }
  await collector.gather('file-access', async (findings) => {
    const account = options.user ?? (await findAccount(configFile, fronts, findings));
    if (account) await checkFileAccess(account, configFile, config, findings);
  });
  return cases;
}

/** An entry that set nothing aside is stale only if this run could have found what it is for. */
function listStale(collector: Collector, { rbac, cases, offline }: CheckOptions): string[] {
  const hasSeenAll = collector.errors.length === 0 && !collector.warnings.some(({ code }) => code === 'too-many');
  return collector.accepted.listStale(({ code }) => {
    if (code === undefined || code.startsWith('way-round')) return collector.hasTriedRoutes;
    if (/^(missing-role|rbac-files|near-miss|allows-.*)$/.test(code)) return hasSeenAll && rbac !== undefined;
    if (/^(unasked-case|unsent-request)$/.test(code)) return hasSeenAll && cases !== undefined;
    if (/^(front|file-access|login|plugin|reads-selectors|optional-groups|manifests)$/.test(code))
      return hasSeenAll && !offline;
    return hasSeenAll;
  });
}

/** Loads all that `serve` would, and listens on nothing. Only with cases or RBAC's objects does it reach plugins or a network. */
export async function check(options: CheckOptions): Promise<CheckReport> {
  const ofAccept = new Findings();
  const file = await loadAcceptances(options.accept).catch(ofAccept.collect);
  const collector = new Collector(file ?? NO_GUARANTEES, options.at ?? Date.now());
  collector.errors.push(...ofAccept.errors);
  const cases = (await collector.gather('plugin', () => inspect(options, collector))) ?? [];
  const { warnings, leftOut, covered } = collector;
  // Both kubeconfigs usually name the same files.
  const errors = [...new Set(collector.errors)];
  const isClean = errors.length === 0 && !(options.strict && warnings.length > 0);
  return {
    ok: isClean && cases.every((result) => result.ok || result.leftOut),
    errors,
    warnings: warnings.map(({ message }) => message),
    findings: warnings.map(({ code, message, place }) => ({ code, message, place })),
    unjudged: warnings.filter(({ isUnjudged }) => isUnjudged).map(({ message }) => message),
    leftOut,
    covered,
    accepted: collector.accepted.applied,
    stale: listStale(collector, options),
    cases,
  };
}

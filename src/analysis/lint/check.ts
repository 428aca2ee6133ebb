import { type Config, loadConfig } from '../../config/load.js';
import { loadFronts, type Section } from '../../fronts/catalog.js';
import type { FrontOptions } from '../../fronts/front.js';
import { Findings } from '../../support/findings.js';
import { NO_GUARANTEES } from '../proof/guarantees.js';
import { checkPolicy, type IsOpaque, type PolicyOptions } from './check-policy.js';
import type { Finding } from './codes.js';
import { Collector, loadAcceptances, toWarning } from './collector.js';
import { type Account, checkFileAccess, findAccount } from './file-access.js';
import { compareWithFolder } from './folder-lint.js';
import { findTokenLeaks, lintLogins } from './login-lint.js';
import { checkRenderedPod, findRenderedBridges } from './manifests-lint.js';
import { parseWebhookKubeconfigs } from './present-files.js';
import type { CaseResult } from './run-cases.js';
import { withScratchFolder } from './scratch-folder.js';

export interface CheckOptions extends FrontOptions, PolicyOptions {
  /** A file of guarantees, for its `accept` and `workloads`. */
  accept?: string;
  strict?: boolean;
  user?: Account;
}

/** With the output of `helm template` or `kubectl kustomize` in place of a configuration file. */
export type ManifestsOptions = Omit<CheckOptions, 'config' | 'user'> & { manifests: string };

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

async function inspect(
  config: Config,
  options: CheckOptions,
  collector: Collector,
  isOpaque?: IsOpaque,
): Promise<CaseResult[]> {
  const { config: configFile, offline = false } = options;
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

  const cases =
    (await collector.gather('plugin', () => checkPolicy(config, chosen, options, collector, isOpaque))) ?? [];
  for (const message of [...fronts, ...chosen].flatMap(({ unjudged }) => [...unjudged]))
    collector.warn({ ...toWarning('front', message), isUnjudged: true });
  if (offline) {
    await collector.gather('front', (findings) => parseWebhookKubeconfigs(configFile, config, findings));
    collector.leftOut.push('file access, and any certificate, key or kubeconfig that is not there');
    return cases;
  }
  await collector.gather('file-access', async (findings) => {
    const account = options.user ?? (await findAccount(configFile, fronts, findings));
    if (account) await checkFileAccess(account, configFile, config, findings);
  });
  return cases;
}

async function inspectFile(options: CheckOptions, collector: Collector): Promise<CaseResult[]> {
  const config = await loadConfig(options.config);
  const cases = await inspect(config, options, collector);
  if (await collector.gather('manifests', (findings) => compareWithFolder(options, config, findings)))
    collector.covered.push("that the folder's manifests fit it");
  return cases;
}

/** The pods' networks and sidecars are not at hand, so this check is always offline. */
async function inspectManifests(
  options: ManifestsOptions,
  collector: Collector,
  scratch: string,
): Promise<CaseResult[]> {
  const { manifests, layouts } = await findRenderedBridges(options.manifests, scratch);
  const cases: CaseResult[] = [];
  for (const layout of layouts) {
    await collector.gather('manifests', async (findings) => {
      const config = await layout.load();
      if (!(await checkRenderedPod(layout, manifests, config, findings))) return;
      collector.covered.push(`the files, ports and rights of ${layout.pod.title}`);
      const own = { ...options, config: layout.configFile, offline: true };
      cases.push(...(await inspect(config, own, collector, layout.isOpaque)));
    });
  }
  return cases;
}

/** An entry that set nothing aside is stale only if this run could have found what it is for. */
function listStale(collector: Collector, { rbac, cases, offline }: Omit<CheckOptions, 'config'>): string[] {
  const hasSeenAll = collector.errors.length === 0 && !collector.warnings.some(({ code }) => code === 'too-many');
  return collector.accepted.listStale(({ code }) => {
    if (code === undefined || code.startsWith('way-round')) return collector.hasTriedRoutes;
    if (/^(missing-role|rbac-files|near-miss|allows-.*|grant-outlasts|approver-.*)$/.test(code))
      return hasSeenAll && rbac !== undefined;
    if (/^(unasked-case|unsent-request)$/.test(code)) return hasSeenAll && cases !== undefined;
    if (/^(front|file-access|login|plugin|reads-selectors|optional-groups|manifests)$/.test(code))
      return hasSeenAll && !offline;
    return hasSeenAll;
  });
}

/** `show` rewrites each text of the report. */
async function report(
  options: Omit<CheckOptions, 'config'>,
  look: (collector: Collector) => Promise<CaseResult[]>,
  show: (text: string) => string = String,
): Promise<CheckReport> {
  const ofAccept = new Findings();
  const file = await loadAcceptances(options.accept).catch(ofAccept.collect);
  const collector = new Collector(file ?? NO_GUARANTEES, options.at ?? Date.now());
  collector.errors.push(...ofAccept.errors);
  const cases = (await collector.gather('plugin', () => look(collector))) ?? [];
  const warnings = collector.warnings.map((found) => ({
    ...found,
    message: show(found.message),
    place: show(found.place),
  }));
  // Both kubeconfigs usually name the same files.
  const errors = [...new Set(collector.errors.map(show))];
  const isClean = errors.length === 0 && !(options.strict && warnings.length > 0);
  return {
    ok: isClean && cases.every((result) => result.ok || result.leftOut),
    errors,
    warnings: warnings.map(({ message }) => message),
    findings: warnings.map(({ code, message, place }) => ({ code, message, place })),
    unjudged: warnings.filter(({ isUnjudged }) => isUnjudged).map(({ message }) => message),
    leftOut: [...new Set(collector.leftOut.map(show))],
    covered: [...new Set(collector.covered)],
    accepted: collector.accepted.applied,
    stale: listStale(collector, options),
    cases,
  };
}

/** Loads all that `serve` would, and listens on nothing. Only with cases or RBAC's objects does it reach plugins or a network. */
export function check(options: CheckOptions): Promise<CheckReport> {
  return report(options, (collector) => inspectFile(options, collector));
}

/** The same for each bridge in the manifests. The report has the paths that its container would see. */
export function checkManifests(options: ManifestsOptions): Promise<CheckReport> {
  return withScratchFolder((scratch) => {
    const inContainer = (text: string): string => {
      const [first = '', ...paths] = text.split(scratch);
      return first + paths.map((path) => path.replace(/^\/\d+/, '')).join('');
    };
    return report(
      { ...options, offline: true },
      (collector) => inspectManifests(options, collector, scratch),
      inContainer,
    );
  });
}

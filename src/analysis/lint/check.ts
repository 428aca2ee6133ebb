import { existsSync } from 'node:fs';
import { DeferredPlugin } from '../../client/deferred.js';
import { loadCases } from '../../config/cases.js';
import { loadConfig, type Config } from '../../config/load.js';
import type { Engine } from '../../engine/engine.js';
import { auditExemptions } from '../../fronts/webhook/exemption-audit.js';
import { checkLink, checkTls, checkVersion } from '../../fronts/webhook/link-check.js';
import { buildEngine } from '../../runtime/build-engine.js';
import { PluginPool } from '../../runtime/plugin-pool.js';
import { judgeConditions } from '../../setup/apiserver-file.js';
import { Findings } from '../../support/findings.js';
import { createLog } from '../../support/log.js';
import { readChainRules } from '../chain-rules.js';
import { FrontModel, type FrontOptions } from '../front-model.js';
import { loadRbac } from '../rbac-file.js';
import { Clock, Simulation, waitForPlugins } from '../simulation.js';
import { checkProxyFiles, findAccount } from './check-deployment.js';
import { lintEnrichment } from './enrichment-lint.js';
import { findEscapes } from './escapes.js';
import { checkFileAccess, type Account } from './file-access.js';
import { lintRules } from './rule-lint.js';
import { runCases, type CaseResult } from './run-cases.js';
import { findTokenLeaks } from './token-routing.js';

export interface CheckOptions extends FrontOptions {
  cases?: string;
  rbac?: string;
  strict?: boolean;
  offline?: boolean;
  /** As `Date.now()` counts. */
  at?: number;
  user?: Account;
}

export interface CheckReport extends Pick<Findings, 'errors' | 'warnings' | 'unjudged' | 'leftOut'> {
  /** Whether nothing was found to be wrong. What is under `unjudged` is among the warnings too. */
  ok: boolean;
  cases: CaseResult[];
}

async function checkFront(
  config: Config,
  front: FrontModel,
  { offline }: CheckOptions,
  findings: Findings,
): Promise<void> {
  const { authorization, proxy } = config;
  const mayAllow = authorization?.filter(({ may }) => may.includes('allow')).map(({ plugin }) => plugin) ?? [];
  if (proxy && mayAllow.length > 0) {
    findings.warnings.push(
      `behind the proxy an allow grants nothing, since RBAC decides, but it does end the chain; give ${mayAllow.join(', ')} "may: [deny]"`,
    );
  }
  if (proxy && !authorization)
    findings.warnings.push('there is no authorization section, so behind the proxy RBAC alone decides');

  const { apiserverFile, conditions } = front;
  if (!conditions) return;
  if (!apiserverFile) {
    if (authorization)
      findings[offline ? 'leftOut' : 'warnings'].push('exemptions were not checked; pass --authorization-config');
    return;
  }
  checkVersion(apiserverFile, front.kubernetesMinor, findings);
  const { problems, warnings } = judgeConditions(apiserverFile, authorization);
  const kubernetes = offline ? { ...config.kubernetes, kubeconfig: undefined } : config.kubernetes;
  const audit = await auditExemptions({ ...config, kubernetes }, conditions, apiserverFile.webhook.failurePolicy).catch(
    findings.collect,
  );
  findings.errors.push(...problems, ...(audit?.errors ?? []));
  findings.warnings.push(...warnings, ...(audit?.warnings ?? []));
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

async function checkPolicy(
  config: Config,
  front: FrontModel,
  options: CheckOptions,
  findings: Findings,
): Promise<CaseResult[]> {
  const cases = options.cases === undefined ? undefined : await loadCases(options.cases);
  const rbac = options.rbac === undefined ? undefined : await loadRbac(options.rbac);
  const leftOut = new Set(
    [...config.plugins].flatMap(([name, { configured }]) =>
      options.offline && !configured?.rules?.areComplete ? [name] : [],
    ),
  );
  findings.leftOut.push(
    ...[...leftOut].map((name) => `plugin "${name}" and its files, since it needs a key, a network or an endpoint`),
  );
  const absentTokens = new Map<string, string>();
  for (const [name, { configured }] of options.offline ? config.plugins : []) {
    const file = configured?.files.find(({ kind }) => kind === 'tokens' || kind === 'issued tokens');
    if (file && !existsSync(file.path)) absentTokens.set(name, file.path);
  }
  findings.leftOut.push(
    ...[...absentTokens].map(([name, file]) => `plugin "${name}"'s tokens, since there is no ${file}`),
  );
  const clock = new Clock();
  clock.at = options.at;
  const engine = await startEngine(config, options, leftOut, clock);
  try {
    const simulation = new Simulation(engine, front, rbac, clock);
    const waiting = cases || rbac ? await waitForPlugins(engine, leftOut) : [];
    findings.errors.push(...waiting.map((plugin) => `not ready, so its answers say little: ${plugin}`));
    const results = cases
      ? await runCases(
          simulation,
          cases,
          { authorize: leftOut, authenticate: new Set([...leftOut, ...absentTokens.keys()]) },
          findings,
        )
      : [];
    const problems = engine.plugins.all
      .filter(({ name }) => !leftOut.has(name))
      .flatMap(({ client }) => client.status().problems);
    findings.errors.push(...problems);
    const isOfAbsentFile = (warning: string): boolean =>
      [...absentTokens.values()].some((file) => warning.includes(file));
    findings.warnings.push(
      ...engine.plugins.warnings.filter((warning) => !isOfAbsentFile(warning)),
      ...(rbac?.warnings ?? []),
    );
    if (problems.length > 0) return results;

    const chain = await readChainRules(config);
    findings.warnings.push(...lintRules(chain, front, options.at ?? Date.now()));
    const absent = config.authorization?.find(({ plugin, mode }) => mode === 'enforce' && leftOut.has(plugin));
    if (rbac && absent)
      findings.unjudged.push(`who can get round a deny could not be judged without plugin "${absent.plugin}"`);
    else if (rbac) findings.warnings.push(...(await findEscapes(simulation, rbac, chain)));
    return results;
  } finally {
    engine.close();
  }
}

async function inspect(options: CheckOptions, findings: Findings): Promise<CaseResult[]> {
  const { config: configFile, offline } = options;
  // --at is for a policy's time limits. Certificates will have been renewed by then.
  const now = Date.now();
  const config = await loadConfig(configFile);
  const { server, proxy } = config;
  const front = await FrontModel.load(config, options);
  await checkFront(config, front, options, findings);
  const enrichment = await lintEnrichment(config);
  findings.warnings.push(...findTokenLeaks(config), ...enrichment.warnings);
  findings[offline ? 'leftOut' : 'unjudged'].push(...enrichment.unjudged);

  const pem =
    server && !offline
      ? await checkTls({ ...server.tls, ca: server.tls.clientCA }, now, findings).catch(findings.collect)
      : undefined;
  if (proxy && !offline) await checkProxyFiles(proxy, now, findings);
  const cases = (await checkPolicy(config, front, options, findings).catch(findings.collect)) ?? [];
  findings.unjudged.push(...(front.conditions?.unjudged ?? []));
  if (offline) {
    findings.leftOut.push('certificates, keys, kubeconfigs and file access');
    return cases;
  }

  if (server && pem) await checkLink({ configFile, server, pem, apiserverFile: front.apiserverFile, now }, findings);
  const account = options.user ?? (await findAccount(configFile, config, front, findings));
  if (account) await checkFileAccess(account, configFile, config, findings);
  return cases;
}

/** Loads all that `serve` would, and listens on nothing. Only with cases or RBAC's objects does it reach plugins or a network. */
export async function check(options: CheckOptions): Promise<CheckReport> {
  const findings = new Findings();
  const cases = (await inspect(options, findings).catch(findings.collect)) ?? [];
  const { unjudged, leftOut } = findings;
  // Both kubeconfigs usually name the same files.
  const [errors, warnings] = [[...new Set(findings.errors)], [...new Set([...findings.warnings, ...unjudged])]];
  const isClean = errors.length === 0 && !(options.strict && warnings.length > 0);
  return {
    ok: isClean && cases.every((result) => result.ok || result.leftOut),
    errors,
    warnings,
    unjudged,
    leftOut,
    cases,
  };
}

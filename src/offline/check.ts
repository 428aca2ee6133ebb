import { setTimeout } from 'node:timers/promises';
import { loadCases, type Case } from '../config/cases.js';
import { loadConfig, type Config } from '../config/load.js';
import type { Engine } from '../engine/engine.js';
import { buildEngine } from '../runtime/build-engine.js';
import { PluginPool } from '../runtime/plugin-pool.js';
import { createContext } from '../wire/review-context.js';
import { UserError } from '../support/errors.js';
import { createLog } from '../support/log.js';
import { loadTls, type TlsPaths } from '../net/tls-files.js';
import { auditExemptions, type Findings } from './exemption-audit.js';
import { defaultAuthorizationConfig, loadMatchConditions, type MatchConditions } from './match-conditions.js';
import { Reloader } from '../files/reloader.js';
import type { ProxySettings } from '../config/schema.js';

export interface CheckOptions {
  config: string;
  cases?: string;
  authorizationConfig?: string;
}

export interface CheckReport extends Findings {
  /** Whether nothing was found to be wrong. */
  ok: boolean;
  /** What could be wrong without this report knowing. Each is among the warnings too. */
  unjudged: string[];
  cases: { name: string; place: string; ok: boolean; problem?: string | undefined }[];
}

const READY_WAIT_MS = 10_000;
const READY_POLL_MS = 50;
const EXPIRY_WARNING_DAYS = 30;

function collectInto(findings: Findings): (error: unknown) => undefined {
  return (error) => {
    if (!(error instanceof UserError)) throw error;
    findings.errors.push(error.message);
  };
}

async function checkTls(tls: TlsPaths, findings: Findings): Promise<void> {
  const { expiry } = await loadTls(tls);
  for (const [file, seconds = Infinity] of [
    [tls.cert, expiry.cert],
    [tls.ca, expiry.ca],
  ] as const) {
    const days = (seconds - Date.now() / 1000) / 86_400;
    if (days < 0) findings.errors.push(`${file}: has expired; renew it`);
    else if (days < EXPIRY_WARNING_DAYS)
      findings.warnings.push(`${file}: expires in ${Math.floor(days)} days; renew it`);
  }
}

async function checkProxy({ authorization }: Config, proxy: ProxySettings, findings: Findings): Promise<void> {
  const mayAllow = authorization?.filter(({ may }) => may.includes('allow')).map(({ plugin }) => plugin) ?? [];
  if (mayAllow.length > 0) {
    findings.warnings.push(
      `behind the proxy an allow grants nothing, since RBAC decides, but it does end the chain; give ${mayAllow.join(', ')} "may: [deny]"`,
    );
  }
  if (!authorization)
    findings.warnings.push('there is no authorization section, so behind the proxy RBAC alone decides');
  if (!proxy.kubeconfig) return;
  const { connectUpstream } = await import('../runtime/proxy-front.js');
  const lifetime = new AbortController();
  const reloader = new Reloader(createLog('silent'), lifetime.signal);
  await connectUpstream(proxy, { reloader, signal: lifetime.signal }).finally(() => lifetime.abort());
  findings.warnings.push(...reloader.warnings);
}

async function runCases(
  engine: Engine,
  cases: readonly Case[],
  conditions: MatchConditions | undefined,
  report: CheckReport,
): Promise<void> {
  const waiting = (): string[] => engine.plugins.notReady(({ enforcing }) => enforcing);
  for (const end = Date.now() + READY_WAIT_MS; waiting().length > 0 && Date.now() < end;)
    await setTimeout(READY_POLL_MS);
  report.errors.push(...waiting().map((plugin) => `not ready, so the cases say little: ${plugin}`));

  for (const testCase of cases) {
    const { name, place, question } = testCase;
    const context = createContext({ purpose: 'offline' });
    const { verdict } = await ('authenticate' in question
      ? engine.authenticate(question.authenticate, context)
      : engine.authorize(question.authorize, context));
    const problem = testCase.findMismatch(verdict);
    report.cases.push({ name, place, ok: problem === undefined, problem });
    if ('authorize' in question && verdict.result !== 'no_opinion' && conditions?.exempts(question.authorize)) {
      report.warnings.push(
        `${place}: the apiserver exempts this request, so the bridge's ${verdict.result} never applies`,
      );
    }
  }
}

async function inspect(options: CheckOptions, report: CheckReport): Promise<void> {
  const config = await loadConfig(options.config);
  const cases = options.cases === undefined ? undefined : await loadCases(options.cases);
  const collect = collectInto(report);
  const { server, proxy } = config;
  if (server) await checkTls({ ...server.tls, ca: server.tls.clientCA }, report).catch(collect);
  if (proxy) await checkTls(proxy.tls, report).catch(collect);
  if (proxy) await checkProxy(config, proxy, report).catch(collect);

  const conditionsFile = options.authorizationConfig ?? (server && defaultAuthorizationConfig(options.config));
  const conditions =
    conditionsFile === undefined ? undefined : await loadMatchConditions(conditionsFile).catch(collect);
  const audit = conditions && (await auditExemptions(config, conditions).catch(collect));
  report.errors.push(...(audit?.errors ?? []));
  report.warnings.push(...(audit?.warnings ?? []));
  if (server && !conditionsFile && config.authorization)
    report.warnings.push('exemptions were not checked; pass --authorization-config');

  const engine = await buildEngine(config, new PluginPool(createLog('silent'), cases === undefined));
  try {
    if (cases) await runCases(engine, cases, conditions, report);
    report.unjudged.push(...(conditions?.unjudged ?? []));
    report.errors.push(...engine.plugins.problems);
    report.warnings.push(...engine.plugins.warnings, ...report.unjudged);
  } finally {
    engine.close();
  }
}

/** Loads all that `serve` would, and listens on nothing. Only with cases does it reach plugins or a network. */
export async function check(options: CheckOptions): Promise<CheckReport> {
  const report: CheckReport = { ok: false, errors: [], warnings: [], unjudged: [], cases: [] };
  await inspect(options, report).catch(collectInto(report));
  return { ...report, ok: report.errors.length === 0 && report.cases.every(({ ok }) => ok) };
}

export function formatCheckReport({ ok, errors, warnings, unjudged, cases }: CheckReport): string {
  const outcome = !ok ? 'FAILED' : unjudged.length > 0 ? 'INCOMPLETE (no error, but not all could be judged)' : 'OK';
  const passed = cases.filter((testCase) => testCase.ok).length;
  return [
    ...errors.map((error) => `error: ${error}`),
    ...warnings.map((warning) => `warning: ${warning}`),
    ...cases.map(({ name, place, problem }) => (problem ? `FAIL  ${name} (${place}): ${problem}` : `ok    ${name}`)),
    `${outcome}${cases.length > 0 ? `: ${passed} of ${cases.length} cases pass` : ''}`,
  ].join('\n');
}

import { connectivityState, status as Status } from '@grpc/grpc-js';
import { loadCases, type Case } from '../config/cases.js';
import { UserError } from '../support/errors.js';
import { cleanText } from '../support/text.js';
import { asWarnings, demand, forRole, Skip, Violation, type Check, type PluginUnderTest } from './check.js';
import { authenticateChecks } from './checks/authenticate.js';
import { authorizeChecks } from './checks/authorize.js';
import { callerChecks } from './checks/callers.js';
import { callChecks } from './checks/calls.js';
import { enrichChecks } from './checks/enrich.js';
import { neighbourChecks } from './checks/neighbours.js';
import { riskyAccessChecks } from './checks/risky-access.js';
import { riskyLoginChecks } from './checks/risky-logins.js';
import { riskyPeopleChecks } from './checks/risky-people.js';
import { riskyCertificateChecks, signChecks } from './checks/sign.js';
import { describe, statusChecks } from './checks/status.js';
import { streamChecks } from './checks/streams.js';
import { Connection } from './connection.js';
import { measureLatency } from './latency.js';
import type { Role } from './messages.js';
import type { CaseResult, ConformanceReport } from './report.js';
import { caseRequest, createSamples } from './samples.js';

export interface ConformanceOptions {
  /** The path of a file of expected verdicts, in the format of `check --cases`. */
  cases?: string;
  /** Makes a failure of each warning: of what the contract allows, but is dangerous. */
  strict?: boolean;
  /** Runs only the cases whose ids start with one of these. */
  only?: readonly string[];
  /** How long to wait for one answer, and for readiness. Default 5,000. */
  timeoutMs?: number;
  /** Sent to a signer. Default `example.com/conformance`. */
  signerName?: string;
  /** Users whom an enricher knows. They give its checks more to work with. */
  lookup?: readonly string[];
  /** Paths of PEM files. */
  tls?: { ca?: string; cert?: string; key?: string; serverName?: string };
}

const CONNECT_MS = 3000;
const TIMEOUT_MS = 5000;
const SIGNER_NAME = 'example.com/conformance';

/** @internal */
export const CHECKS: readonly Check[] = [
  ...statusChecks,
  ...forRole('authenticate', [
    ...authenticateChecks,
    ...asWarnings(riskyLoginChecks),
    ...callChecks('authenticate'),
    ...streamChecks('authenticate'),
  ]),
  ...forRole('enrich', [...enrichChecks, ...callChecks('enrich'), ...streamChecks('enrich')]),
  ...forRole('authorize', [
    ...authorizeChecks,
    ...asWarnings([...riskyAccessChecks, ...neighbourChecks, ...riskyPeopleChecks, ...callerChecks]),
    ...callChecks('authorize'),
    ...streamChecks('authorize'),
  ]),
  ...forRole('sign', [...signChecks, ...asWarnings(riskyCertificateChecks), ...callChecks('sign')]),
];

function authorsCheck(testCase: Case, index: number): Check {
  return {
    id: `cases.${index + 1}`,
    rule: `${testCase.place}: ${testCase.name}`,
    advice: 'Correct the plugin, or the case.',
    async run({ connection }) {
      const request = caseRequest(testCase);
      const { result, response, failure } = await connection.ask(
        'authenticate' in testCase.question ? 'authenticate' : 'authorize',
        request,
      );
      const user = response?.user ? { ...response.user, extra: Object.entries(response.user.extra) } : undefined;
      const mismatch = testCase.findMismatch({ result, reason: response?.reason ?? failure?.message ?? '', user });
      demand(mismatch === undefined, request, mismatch);
    },
  };
}

/** Finds the roles by calling each. The request to a signer is one that it must refuse. */
async function discover(
  connection: Connection,
  address: string,
  samples: PluginUnderTest['samples'],
): Promise<PluginUnderTest> {
  await new Promise((resolve) => connection.client.waitForReady(Date.now() + CONNECT_MS, resolve));
  const probes: [Role, object][] = [
    ['authenticate', samples.authenticate[0]],
    ['enrich', samples.enrich[0]],
    ['authorize', samples.authorize[0]],
    ['sign', {}],
  ];
  if (connection.client.getChannel().getConnectivityState(false) !== connectivityState.READY) {
    const { failure } = await connection.ask('authorize', {}, { timeoutMs: 500 });
    throw new UserError(
      `no gRPC server answers at ${address} (${cleanText(failure?.message ?? '')}); start the plugin, and check the address and TLS`,
    );
  }
  const answers = await Promise.all(probes.map(([role, request]) => connection.ask(role, request)));
  const roles = probes
    .map(([role]) => role)
    .filter((_, index) => answers[index]?.failure?.code !== Status.UNIMPLEMENTED);
  if (roles.length === 0) {
    throw new UserError(
      `the server at ${address} has none of the services of kubeauth.plugin.v1; register AuthenticatorService, EnricherService, AuthorizerService or SignerService`,
    );
  }
  return { connection, roles, samples, capabilities: (await describe(connection)).response?.capabilities };
}

/** @internal */
export async function findRoles(address: string): Promise<readonly Role[]> {
  const connection = await Connection.open(address, TIMEOUT_MS);
  try {
    return (await discover(connection, address, await createSamples([], SIGNER_NAME, []))).roles;
  } finally {
    connection.client.close();
  }
}

async function runCheck(check: Check, subject: PluginUnderTest, strict: boolean): Promise<CaseResult> {
  const started = Date.now();
  const result = (status: CaseResult['status'], detail?: string): CaseResult => ({
    id: check.id,
    rule: check.rule,
    status,
    detail,
    durationMs: Date.now() - started,
  });
  try {
    await check.run(subject);
    return result('passed');
  } catch (error) {
    if (error instanceof Skip) return result('skipped', cleanText(error.message));
    if (!(error instanceof Violation)) throw error;
    return result(
      check.isWarning && !strict ? 'warned' : 'failed',
      `sent:     ${cleanText(error.sent, 2048)}\nreceived: ${cleanText(error.received, 2048)}\nchange:   ${check.advice}`,
    );
  }
}

/**
 * Checks the plugin at `address` against the contract. It rejects only when there is nothing to test, or the options
 * are wrong. A signer is asked for real certificates, each for ten minutes and a key that is thrown away.
 *
 * @example
 * const report = await runConformance(server.address, { cases: 'cases.yaml' });
 * assert.ok(report.ok, formatReport(report));
 */
export async function runConformance(address: string, options: ConformanceOptions = {}): Promise<ConformanceReport> {
  const { only, timeoutMs = TIMEOUT_MS, signerName = SIGNER_NAME } = options;
  const authors = options.cases === undefined ? [] : await loadCases(options.cases);
  const checks = [...CHECKS, ...authors.map(authorsCheck)].filter(
    ({ id }) => only?.some((prefix) => id.startsWith(prefix)) ?? true,
  );
  if (checks.length === 0)
    throw new UserError(`no case has an id that starts with ${only?.join(' or ')}; run without the filter to see them`);

  const connection = await Connection.open(address, timeoutMs, options.tls);
  try {
    const subject = await discover(connection, address, await createSamples(authors, signerName, options.lookup ?? []));
    const cases: CaseResult[] = [];
    for (const check of checks) cases.push(await runCheck(check, subject, options.strict ?? false));
    const ok = cases.every(({ status }) => status !== 'failed');
    return { ok, address, roles: [...subject.roles], cases, latency: ok && !only ? await measureLatency(subject) : [] };
  } finally {
    connection.client.close();
  }
}

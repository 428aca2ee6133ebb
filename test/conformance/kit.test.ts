import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { formatReport, runConformance } from '../../src/conformance/index.js';
import { CHECKS } from '../../src/conformance/run.js';
import { freePort } from '../../src/net/listen.js';
import { tempDir } from '../support/cleanup.js';
import { startHttpServer } from '../support/http-server.js';
import { socketAddress, startRawPlugin } from '../support/plugins.js';
import { run, runCli } from '../support/processes.js';
import { toolset } from '../support/toolsets.js';
import { certificateFor, GOOD_TOKEN, startReferencePlugin } from './reference-plugin.js';

const python = await toolset('python');

const NO_VERDICT = { reason: 'confused' };
const login = (change) => ({
  authenticate: (request, response) => response.outcome === 1 && { ...response, ...change(request) },
});
const confusedBy = (isOdd) => ({ authorize: (request) => isOdd(request) && NO_VERDICT });

const CALL_FLAWS = {
  'unknown-fields': (role) => ({
    [role]: (_, __, call) => call.request.includes(Buffer.from([0xc2, 0x3e, 0x01])) && NO_VERDICT,
  }),
  'request-id': (role) => ({ [role]: ({ requestId }) => !requestId && NO_VERDICT }),
  concurrent(role, open = 0) {
    return {
      [role]: async () => (open++, await new Promise((resolve) => setTimeout(resolve, 100)), open-- > 1 && NO_VERDICT),
    };
  },
  cancellation(role, wedged = false) {
    return {
      [role]: async (_, __, call) => (
        await new Promise((resolve) => setTimeout(resolve, 30)),
        (wedged ||= call.cancelled) && NO_VERDICT
      ),
    };
  },
  'response-limits': (role) => ({
    [role]: (_, response) => ({
      ...response,
      ...(role === 'sign' ? { reason: 'x'.repeat(1_000_001) } : { cacheFor: { seconds: -1 } }),
    }),
  }),
};
const STREAM_FLAWS = {
  agrees: { batch: (results) => results.map(({ id }) => ({ id, response: { outcome: 3, decision: 2 } })) },
  once: { batch: (results) => [...results, ...results] },
  cancel: { batch: (results, { cancelIds }) => [...results, ...cancelIds.map((id) => ({ id, failure: { code: 1 } }))] },
  'failed-call': {
    batch: (results, _, stream) => (results[0].failure ? (stream.emit('error', { code: 13 }), []) : results),
  },
  'half-close': { end: () => undefined },
  'large-batch': {
    batch: (results) =>
      results.map(({ id, response }) => ({ id, response: { ...response, reason: 'x'.repeat(1000) } })),
  },
};
const FLAWS = {
  'health.serving': { health: 'NOT_SERVING' },
  'describe.stable': { describe: () => ({ version: `${Math.random()}` }) },
  'describe.capabilities': { noStreams: true },
  'watch.initial': { watch: () => undefined },
  'watch.stays-open': { watch: (stream) => stream.write({ revision: '1' }, () => stream.end()) },
  'authenticate.junk': { authenticate: ({ token }) => token.includes('.') && NO_VERDICT },
  'authenticate.large': { authenticate: ({ token }) => token.length > 4096 && NO_VERDICT },
  'authenticate.random-token': {
    authenticate: ({ token }) => token.startsWith('e30.') && { outcome: 1, user: { username: 'ann' } },
  },
  'authenticate.token-secrecy': { authenticate: ({ token }) => ({ outcome: 3, reason: `bad token ${token}` }) },
  'authenticate.identity': login(() => ({ user: {} })),
  'authenticate.audiences': login(({ audiences }) => ({ audiences })),
  'authenticate.expiry': login(() => ({ cacheFor: { seconds: 7200 } })),
  'authenticate.complete-groups': login(() => ({ groupsIncomplete: true })),
  'enrich.unknown-user': { enrich: ({ lookup }) => lookup.includes('(') && NO_VERDICT },
  'enrich.large': { enrich: ({ user }) => user.groups.length > 1000 && NO_VERDICT },
  'enrich.literal-lookup': { enrich: ({ lookup }) => lookup === '*' && { outcome: 1, groups: ['dev'] } },
  'authorize.absent-fields': confusedBy(({ user }) => !user.username),
  'authorize.wildcards': confusedBy(({ resource }) => resource?.verb === '*'),
  'authorize.selectors': confusedBy(({ resource }) => resource?.labelSelector[0]?.operator === 'GreaterThan'),
  'authorize.unknown-verbs': confusedBy(({ resource }) => resource?.verb.startsWith('unsafe')),
  'authorize.impersonation': confusedBy(({ resource }) => resource?.verb.includes(':')),
  'authorize.non-ascii': confusedBy(({ user }) => /[^ -~]/.test(user.username)),
  'authorize.large': confusedBy(({ user }) => user.groups.length > 1000),
  'authorize.no-attributes': { authorize: ({ resource }) => resource?.resource !== 'secrets' && { decision: 1 } },
  'authorize.unknown-operator': {
    authorize: ({ resource }) => resource?.labelSelector[0]?.key === 'team' && { decision: 1 },
  },
  'sign.certificate': { sign: async (_, response) => ({ ...response, certificate: await certificateFor() }) },
  'sign.bad-request': { sign: ({ request }, response) => request.includes('BEGIN') && { ...response, outcome: 1 } },
  'cases.1': login(() => ({ user: { username: 'bob' } })),
};
for (const role of ['authenticate', 'enrich', 'authorize', 'sign']) {
  for (const [id, flaw] of Object.entries(CALL_FLAWS)) FLAWS[`${role}.${id}`] = flaw(role);
  for (const [id, flaw] of Object.entries(role === 'sign' ? {} : STREAM_FLAWS)) FLAWS[`${role}.stream.${id}`] = flaw;
}

let cases;
beforeAll(() => {
  cases = join(tempDir(), 'cases.yaml');
  writeFileSync(
    cases,
    JSON.stringify({ cases: [{ name: '<logs & "in">', token: GOOD_TOKEN, expect: 'authenticated', user: 'ann' }] }),
  );
});

test('a plugin that keeps the contract passes every case, and each case has a flaw to catch', async () => {
  const report = await runConformance(await startReferencePlugin(), { cases });
  const required = report.cases.filter(({ id }) => !CHECKS.find((check) => check.id === id)?.isWarning);
  expect(
    required.filter(({ status }) => status !== 'passed'),
    formatReport(report),
  ).toEqual([]);
  expect(required.map(({ id }) => id).sort()).toEqual(Object.keys(FLAWS).sort());
  expect(report.latency.map(({ call }) => call)).toEqual([
    'authenticate unary',
    'authenticate stream',
    'enrich unary',
    'enrich stream',
    'authorize unary',
    'authorize stream',
  ]);
});

test.each(Object.keys(FLAWS))('a plugin with the flaw fails %s', async (id) => {
  const waits = ['health.serving', 'watch.initial'].includes(id) || id.endsWith('half-close');
  const report = await runConformance(await startReferencePlugin(FLAWS[id]), {
    cases,
    only: [id],
    timeoutMs: waits ? 1000 : 30_000,
  });
  expect(report.cases).toMatchObject([
    { id, status: 'failed', detail: expect.stringMatching(/^sent: .+\nreceived: .+\nchange: .+/) },
  ]);
  expect([report.ok, JSON.stringify(report).includes(GOOD_TOKEN)]).toEqual([false, false]);
});

test('a token in the message for its holder fails the kit too', async () => {
  const flaw = { authenticate: ({ token }) => ({ outcome: 3, holderMessage: `bad token ${token}` }) };
  const only = ['authenticate.token-secrecy'];
  const report = await runConformance(await startReferencePlugin(flaw), { cases, only });
  expect(report.cases).toMatchObject([{ status: 'failed' }]);
});

test('the command reports as JSON and JUnit, says why it skips, and exits 1 on a failure', async () => {
  const junit = join(tempDir(), 'junit.xml');
  const { address } = await startRawPlugin({
    AuthorizerService: { Authorize: (_, reply) => reply(null, { decision: 3 }) },
  });
  const { status, stdout } = await runCli([
    'plugin',
    'test',
    address,
    '--cases',
    cases,
    '--junit',
    junit,
    '--output',
    'json',
  ]);
  const report = JSON.parse(stdout);
  expect([status, report.roles, report.cases.filter((each) => each.status === 'failed').length]).toEqual([
    1,
    ['authorize'],
    1,
  ]);
  expect(report.cases).toContainEqual(
    expect.objectContaining({
      id: 'authorize.stream.once',
      status: 'skipped',
      detail: 'Describe does not offer the stream',
    }),
  );

  const read =
    'import sys, xml.etree.ElementTree as E; s = E.parse(sys.stdin).getroot(); print(len(s), s.find(".//failure").get("message"))';
  expect((await run(python('python3'), ['-c', read], { input: readFileSync(junit, 'utf8') })).stdout).toBe(
    `${CHECKS.length + 1} ${cases}:1: <logs & "in">\n`,
  );
});

test('an address with no plugin behind it fails with a message that says so', async () => {
  const addresses = [
    socketAddress(),
    `127.0.0.1:${await freePort()}`,
    (await startHttpServer(() => [200, ''])).replace('http://', ''),
    (await startRawPlugin({})).address,
  ];
  const results = await Promise.all(addresses.map((address) => runCli(['plugin', 'test', address])));
  const messages = [
    'no gRPC server answers',
    'no gRPC server answers',
    'no gRPC server answers',
    'has none of the services',
  ];
  expect(results).toMatchObject(messages.map((message) => ({ status: 1, stderr: expect.stringContaining(message) })));
});

import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { loadConfig } from '../../src/config/load.js';
import { GUARDS, judgeGuard, POLICY_NAME } from '../../src/plugins/grants/admission-policy.js';
import { Ledger } from '../../src/plugins/grants/ledger.js';
import { revisionOf } from '../../src/files/revision.js';
import { renderKubeconfig } from '../../src/setup/kubeconfig.js';
import { createCa, issueLeaf } from '../../src/setup/pki.js';
import { runBuiltin } from '../support/builtin.js';
import { serveOnLoopback } from '../support/http-server.js';
import { save } from '../support/policy-files.js';

const MINUTE = 60_000;
const ROLES = new Map(
  [0, 1, 2].map((approvals) => [`r${approvals}`, { group: 'g', maxDuration: 120 * MINUTE, approvals }]),
);

const metadataOf = (name, minute, more) => ({
  name,
  uid: `uid-${name}`,
  generation: 1,
  creationTimestamp: minute * MINUTE,
  ...more,
});
const request = (spec = {}, metadata = {}) => ({
  metadata: metadataOf('q', 10, metadata),
  spec: { user: 'ann', role: 'r1', duration: '30m', reason: '', ...spec },
});
const decision = (minute, spec = {}, metadata = {}) => ({
  metadata: metadataOf(`d${minute}`, minute, metadata),
  spec: { request: 'q', requestUID: 'uid-q', role: 'r1', approver: 'bob', decision: 'approve', ...spec },
});

function ledgerOf(objects, { minute = 20, trustedFrom = 5 } = {}) {
  const time = { minute };
  const ledger = new Ledger(ROLES, () => time.minute * MINUTE);
  ledger.trustFrom(trustedFrom * MINUTE);
  for (const object of objects)
    ledger[object.spec.decision ? 'setApproval' : 'setRequest'](object.metadata.name, object);
  return Object.assign(ledger, { time, state: () => ledger.entries.get('q').judged.state });
}

describe('a request', () => {
  const pair = { role: 'r2' };
  test.each([
    ['with no approval', [request()], {}, 'Pending'],
    ['with one', [request(), decision(15)], {}, 'Active'],
    ['whose role needs none', [request({ role: 'r0' })], {}, 'Active'],
    ['just before its time is up, counted from the approval', [request(), decision(15)], { minute: 44.99 }, 'Active'],
    ['once it is up', [request(), decision(15)], { minute: 45 }, 'Expired'],
    [
      'that is approved again after it has expired',
      [request(), decision(15), decision(50, { approver: 'cat' })],
      { minute: 51 },
      'Expired',
    ],
    [
      'counted from the last approval needed',
      [request(pair), decision(11, pair), decision(60, { ...pair, approver: 'cat' })],
      { minute: 89 },
      'Active',
    ],
    ['approved after an hour', [request(), decision(70)], { minute: 71 }, 'Lapsed'],
    ['approved by its own user in another letter case', [request(), decision(15, { approver: 'ANN' })], {}, 'Pending'],
    [
      'approved twice by one person',
      [request(pair), decision(15, pair), decision(16, { ...pair, approver: 'Bob' })],
      {},
      'Pending',
    ],
    ['whose approval was changed', [request(), decision(15, {}, { generation: 2 })], {}, 'Pending'],
    [
      'whose deny was changed',
      [request(), decision(15), decision(16, { decision: 'deny' }, { generation: 2 })],
      {},
      'Denied',
    ],
    [
      'with a deny for another role',
      [request(), decision(15), decision(16, { decision: 'deny', role: 'r2' })],
      {},
      'Active',
    ],
    ['withdrawn by someone else', [request(), decision(15), decision(16, { decision: 'withdraw' })], {}, 'Active'],
    ['that was changed', [request({ role: 'r0' }, { generation: 2 })], {}, 'Refused'],
    ['from before the admission policy', [request({ role: 'r0' })], { trustedFrom: 10.01 }, 'Refused'],
    ['for too long', [request({ role: 'r0', duration: '2h1s' })], {}, 'Refused'],
    ['for a role named __proto__', [request({ role: '__proto__' })], {}, 'Refused'],
    [
      'with the label of an ended one',
      [request({ role: 'r0' }, { labels: { 'kube-auth-bridge.io/ended': '' } })],
      {},
      'Denied',
    ],
  ])('%s', (_, objects, options, state) => {
    const ledger = ledgerOf(objects, options);
    expect([ledger.state(), ledger.grantsOf('ann').length]).toEqual([state, Number(state === 'Active')]);
  });

  test('gives nothing from its end on, before any clean-up, and then has a new revision', () => {
    const ledger = ledgerOf([request(), decision(15)]);
    const revision = `${ledger.revision}`;
    ledger.time.minute = 45;
    expect([ledger.grantsOf('ann'), `${ledger.revision}`]).toEqual([[], revision]);
    ledger.advance();
    expect([ledger.state(), `${ledger.revision}`]).toEqual(['Expired', `${ledgerOf([]).revision}`]);
  });

  test('stays denied when its deny is deleted, though a new one of that name starts afresh', () => {
    const ledger = ledgerOf([request({ role: 'r0' }), decision(16, { decision: 'deny', role: 'r0' })]);
    ledger.setApproval('d16', undefined);
    expect(ledger.state()).toBe('Denied');
    ledger.setRequest('q', request({ role: 'r0' }, { uid: 'another' }));
    expect(ledger.state()).toBe('Active');
  });

  test('is granted exactly when enough colleagues have approved in time, in whichever order the objects come', () => {
    const pick = fc.constantFrom;
    const decisions = fc.uniqueArray(
      fc.record({
        minute: fc.integer({ min: 10, max: 80 }),
        approver: pick('ann', 'bob', 'cat', 'dan'),
        decision: pick('approve', 'approve', 'approve', 'approve', 'approve', 'deny', 'withdraw'),
        requestUID: pick('uid-q', 'uid-q', 'uid-q', 'old'),
      }),
      { selector: ({ minute }) => minute, maxLength: 6 },
    );
    const seen = new Set();
    fc.assert(
      fc.property(
        decisions,
        fc.nat(2),
        fc.integer({ min: 80, max: 110 }),
        fc.nat(6),
        (given, needed, minute, place) => {
          const role = `r${needed}`;
          const objects = given.map(({ minute: at, ...spec }) => decision(at, { ...spec, role }));
          const asked = request({ role, duration: '80m' });
          const [one, other] = [objects.toSpliced(place, 0, asked), [...objects.toReversed(), asked]].map((all) =>
            ledgerOf(all, { minute }),
          );
          const own = given.filter(({ requestUID }) => requestUID === 'uid-q');
          const hasEnded = own.some(
            (each) => each.decision === 'deny' || (each.decision === 'withdraw' && each.approver === 'ann'),
          );
          const approversBy = (at) =>
            new Set(
              own
                .filter((each) => each.decision === 'approve' && each.approver !== 'ann' && each.minute <= at)
                .map(({ approver }) => approver),
            );
          const start = Array.from({ length: 60 }, (_, index) => 10 + index).find(
            (at) => approversBy(at).size >= needed,
          );
          const isGranted = !hasEnded && start !== undefined && minute < start + 80;
          seen.add(isGranted);
          expect([one.grantsOf('ann').length, `${one.revision}`]).toEqual([Number(isGranted), `${other.revision}`]);
        },
      ),
    );
    expect(seen.size).toBe(2);
  });
});

test('a list with a flood of decisions on one request has it judged only a few times', async () => {
  const stored = ({ metadata, spec }) => ({
    metadata: { ...metadata, resourceVersion: '1', creationTimestamp: new Date(metadata.creationTimestamp) },
    spec,
  });
  const flood = Array.from({ length: 2000 }, (_, index) => decision(11 + index, { decision: 'withdraw' }));
  const items = { accessrequests: [request()], accessapprovals: flood };
  const watched = new Set();
  const ca = await createCa('cluster');
  const serve = async ({ url }, response) => {
    const [path, query] = url.split('?');
    const plural = path.split('/').at(-1);
    if (query?.includes('watch=true')) {
      watched.add(plural);
      return response.flushHeaders();
    }
    if (plural === 'accessapprovals') await vi.waitUntil(() => watched.has('accessrequests'), 30_000);
    response.end(JSON.stringify({ metadata: { resourceVersion: '1' }, items: (items[plural] ?? []).map(stored) }));
  };
  const { url } = await serveOnLoopback(serve, await issueLeaf(ca, { commonName: 'api', hosts: ['127.0.0.1'] }));
  const kubeconfig = save(renderKubeconfig({ server: url, caFile: save(ca.cert), user: { token: 't' } }));
  const clock = vi.fn(() => 20 * MINUTE);
  const roles = { r1: { group: 'g', maxDuration: '2h', approvals: 1 } };
  await runBuiltin('grants', { roles }, { kubernetes: { kubeconfig }, clock });
  await expect.poll(() => watched.has('accessapprovals')).toBe(true);
  expect(clock.mock.calls.length).toBeLessThan(flood.length / 4);
});

describe('the admission policy', () => {
  test('never changes under a released name', () => {
    expect([POLICY_NAME, revisionOf(JSON.stringify(GUARDS))]).toEqual([
      'kube-auth-bridge-access-v1',
      'd980b2249c676bdb',
    ]);
  });

  test.each(GUARDS)('is trusted from five seconds after its $resource.kind was made', (guard) => {
    const metadata = { generation: 1, creationTimestamp: '2030-01-01T00:00:00Z' };
    expect(judgeGuard(guard, { metadata, spec: guard.spec })).toBe(Date.parse('2030-01-01T00:00:05Z'));
    const narrowed = { metadata, spec: { ...guard.spec, matchConditions: [{ name: 'no', expression: 'false' }] } };
    expect(judgeGuard(guard, narrowed).problem).toContain('not the one that was shipped');
  });
});

const ROLE = { group: 'on-call', maxDuration: '2h', approvals: 1 };
test.each([
  [{ ...ROLE, approvals: undefined }, {}, 'approvals: is required'],
  [{ ...ROLE, group: 'system:masters' }, {}, "one of Kubernetes' own groups"],
  [{ ...ROLE, maxDuration: '2 hours' }, {}, 'write a duration'],
  [ROLE, { by: 'username' }, 'enrich[0].by: does not apply to grants'],
  [ROLE, { stripPrefix: 'a' }, 'stripPrefix: does not apply'],
  [ROLE, { groupPrefix: 'a' }, 'groupPrefix: does not apply'],
  [ROLE, { completesGroups: true }, 'completesGroups: does not apply'],
])('the role %j with the enricher %j is refused', async (role, enricher, message) => {
  const config = {
    version: 1,
    proxy: { tls: { cert: 'a', key: 'b' } },
    plugins: { sso: { endpoint: 'unix:sso' }, jit: { builtin: 'grants', config: { roles: { role } } } },
    authentication: [{ plugin: 'sso', enrich: [{ plugin: 'jit', ...enricher }] }],
  };
  await expect(loadConfig(save(config))).rejects.toThrow(message);
});

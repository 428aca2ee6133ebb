import { dirname } from 'node:path';
import { expect, test } from 'vitest';
import { diffRights } from '../../../src/analysis/proof/diff/rights-diff.js';
import { render } from '../../../src/cli/document.js';
import { describeRightsDiff } from '../../../src/cli/proof-reports.js';
import { binding, clusterRole, grant, group, rule, save, saveRbac, user } from '../../support/policy-files.js';
import { saveChain, SECRETS } from '../../support/proofs.js';

const team = group('team');
const BASE = grant(team, rule('get list', 'pods secrets'));
const ADMIN = clusterRole('cluster-admin', rule('*', '*', { apiGroups: ['*'] }));

const ofRbac = (before, after) => diffRights({ againstRbac: saveRbac(...before), rbac: saveRbac(...after) });
const ofRules = (before, after) =>
  diffRights({ rbac: saveRbac(BASE), against: saveChain([{ rules: before }]), config: saveChain([{ rules: after }]) });

test('the same rights written another way are no change', async () => {
  const split = [
    clusterRole('a', rule('get', 'pods secrets')),
    clusterRole('b', rule('list', 'secrets'), rule('list', 'pods')),
  ];
  expect(
    await ofRbac([BASE], [split, binding('a', team), binding('b', team), binding('a', team, 'dev')]),
  ).toMatchObject({ gained: [], lost: [], unknown: [] });
  const deny = (...namespaces) => ({ effect: 'deny', groups: ['team'], ...SECRETS, namespaces });
  expect(await ofRules([deny('a', 'b')], [deny('b'), deny('a')])).toMatchObject({ gained: [], lost: [], unknown: [] });
});

test('a new binding to cluster-admin is one row with its routes, and a removed one is a loss', async () => {
  const wider = [BASE, ADMIN, binding('cluster-admin', user('ann'))];
  const { gained } = await ofRbac([BASE, ADMIN], wider);
  expect(gained).toMatchObject([
    {
      subject: { name: 'ann' },
      verbs: ['*'],
      resources: ['*'],
      namespaces: ['*'],
      routes: expect.arrayContaining(['token', 'node']),
    },
  ]);
  expect(await ofRbac(wider, [BASE, ADMIN])).toMatchObject({ gained: [], lost: [{ subject: { name: 'ann' } }] });
});

test('a wildcard is shown without what was held before', async () => {
  const { gained } = await ofRbac([BASE], [grant(team, [rule('*', 'pods'), rule('get list', 'secrets')])]);
  expect(gained).toMatchObject([{ verbs: ['*'], resources: ['pods'], except: { verbs: ['list', 'get'] } }]);
});

test('a part that aggregates is a gain for the holders of the whole', async () => {
  const view = {
    ...clusterRole('view'),
    aggregationRule: { clusterRoleSelectors: [{ matchLabels: { view: 'yes' } }] },
  };
  const part = (name, right) => ({ ...clusterRole(name, right), metadata: { name, labels: { view: 'yes' } } });
  const before = [view, part('pods', rule('get', 'pods')), binding('view', team, 'dev')];
  expect((await ofRbac(before, [...before, part('more', rule('get', 'secrets'))])).gained).toMatchObject([
    { subject: team, resources: ['secrets'], namespaces: ['dev'] },
  ]);
});

test('a role whose last part is removed may lose the rules that it lists', async () => {
  const read = rule('get', 'pods');
  const whole = {
    ...clusterRole('view', read),
    aggregationRule: { clusterRoleSelectors: [{ matchLabels: { view: 'yes' } }] },
  };
  const part = { ...clusterRole('pods', read), metadata: { name: 'pods', labels: { view: 'yes' } } };
  const alone = [whole, binding('view', team, 'dev')];
  expect(JSON.stringify((await ofRbac([...alone, part], alone)).unknown)).toContain('may keep or lose');
  expect(await ofRbac(alone, alone)).toMatchObject({ gained: [], lost: [], unknown: [] });
});

test('rules written into a role that has no parts may be a gain, and a new name for a binding is none', async () => {
  const whole = (...rules) => ({
    ...clusterRole('view', ...rules),
    aggregationRule: { clusterRoleSelectors: [{ matchLabels: { view: 'yes' } }] },
  });
  const bound = binding('view', team, 'dev');
  const everything = [rule('*', '*', { apiGroups: ['*'] }), { verbs: ['*'], nonResourceURLs: ['*'] }];
  const { unknown } = await ofRbac([whole(), bound], [whole(...everything), bound]);
  expect(unknown.map(({ change }) => change)).toContain('gained');
  const renamed = { ...bound, metadata: { name: 'other', namespace: 'dev' } };
  for (const role of [whole(), clusterRole('unrelated', rule('get', 'pods'))])
    expect(await ofRbac([role, bound], [role, renamed])).toMatchObject({ gained: [], lost: [], unknown: [] });
});

test('a deny that starts later is a loss from then on', async () => {
  const { lost } = await ofRules(
    [],
    [{ effect: 'deny', groups: ['temps'], ...SECRETS, notBefore: '2100-01-01T00:00:00Z' }],
  );
  expect(lost).toContainEqual(
    expect.objectContaining({
      alsoIn: ['temps'],
      verbs: ['get', 'list'],
      namespaces: ['production'],
      from: '2100-01-01T00:00:00.000Z',
    }),
  );
});

test('an allow for anonymous callers is a gain', async () => {
  const { gained } = await ofRules([], [{ effect: 'allow', groups: ['system:unauthenticated'], ...rule('*', '*') }]);
  expect(gained).toMatchObject([{ subject: { name: 'system:unauthenticated' }, verbs: ['*'], resources: ['*'] }]);
});

test('a binding to a role that the files lack, and work past the limit, are unknown', async () => {
  expect((await ofRbac([BASE], [BASE, binding('gone', user('ann'))])).unknown[0]).toMatchObject({
    change: 'gained',
    reason: expect.stringContaining('gone'),
  });
  const options = {
    againstRbac: saveRbac(BASE),
    rbac: saveRbac(ADMIN, binding('cluster-admin', team)),
    workLimit: 100,
  };
  expect((await diffRights(options)).unknown[0].reason).toContain('over 100 steps');
});

test('a role bound in hundreds of namespaces makes a short report', async () => {
  const role = clusterRole(
    'wide',
    ...['a', 'b', 'c', 'd', 'e', 'f'].map((name, index) =>
      rule(['get', 'list', 'create'][index % 3], `${name}s`, { apiGroups: [`${name}.io`] }),
    ),
  );
  const bindings = Array.from({ length: 200 }, (_, index) => binding('wide', group(`team-${index}`), `space-${index}`));
  const report = await ofRbac([BASE, role], [BASE, role, bindings]);
  expect(report.gained).toHaveLength(1200);
  expect(render('text', describeRightsDiff(report)).split('\n').length).toBeLessThan(10);
});

test('the authorizer AlwaysAllow makes what is gained or lost unknown', async () => {
  const [open, closed] = [saveChain([{ rules: [] }]), saveChain([{ rules: [] }])];
  const authorizers = [
    { type: 'Webhook', name: 'kube-auth-bridge', webhook: { failurePolicy: 'Deny', matchConditions: [] } },
    { type: 'RBAC', name: 'rbac' },
  ];
  save({ authorizers }, 'authorization-config.yaml', dirname(closed));
  save(
    { authorizers: [...authorizers, { type: 'AlwaysAllow', name: 'all' }] },
    'authorization-config.yaml',
    dirname(open),
  );
  const unknownOf = async (against, config) => (await diffRights({ rbac: saveRbac(BASE), against, config })).unknown;
  expect(await unknownOf(closed, open)).toMatchObject([
    { change: 'gained', reason: expect.stringMatching(/AlwaysAllow/) },
  ]);
  expect(await unknownOf(open, closed)).toMatchObject([{ change: 'lost' }]);
  expect(await unknownOf(closed, closed)).toEqual([]);
});

import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect, test } from 'vitest';
import { diffRights } from '../../../src/analysis/proof/diff/rights-diff.js';
import '../../support/allow-processes.js';
import { grant, group, rule, save, saveRbac } from '../../support/policy-files.js';
import { namespace, proveOne, saveChain, SECRETS } from '../../support/proofs.js';

const READER = grant(group('contractors'), rule('get list', 'secrets'));
const ADMIN = grant(group('contractors'), rule('*', '*', { apiGroups: ['*'] }));
const cookbook = (name) => readFileSync(`examples/cedar/policies/${name}.cedar`, 'utf8');
const forbid = (condition) => `forbid (principal, action, resource is k8s::Resource) when { ${condition} };`;
const judge = (policy, guarantee = {}, objects = READER) =>
  proveOne(
    { direct: true, ...guarantee },
    { rbac: saveRbac(namespace('production'), objects), config: saveChain([{ tiers: [[policy]] }]) },
  );

test('a forbid on a namespace is passed by a list of all namespaces', async () => {
  const { witnesses } = await judge(forbid('resource has namespace && resource.namespace == "production"'));
  expect(witnesses[0].commands).toEqual(['kubectl get secrets -A -o yaml']);
});

test.each([
  ['all-namespaces', 'holds', { never: SECRETS }],
  [
    'no-exec',
    'holds',
    { never: { verbs: ['get', 'create'], apiGroups: [''], resources: ['pods/exec'], namespaces: ['production'] } },
  ],
  ['no-exec', 'broken', { never: { actions: ['exec'], namespaces: ['production'] } }],
  ['exempt-identities', 'holds', { never: { actions: ['impersonate'] } }],
  ['exempt-identities', 'holds', { never: { ...SECRETS, namespaces: ['kube-system'] } }],
])("the cookbook's %s is decided as %s", async (name, result, guarantee) => {
  const report = await judge(cookbook(name), { ...guarantee, except: { groups: ['break-glass'] } }, ADMIN);
  expect(report.result, JSON.stringify([report.reason, report.witnesses[0]?.steps])).toBe(result);
});

test('a permit by a selector is unknown, and says why', async () => {
  const report = await judge(cookbook('secrets-by-label'), { who: { groups: ['team-a'] }, alsoIn: [] });
  expect(report).toMatchObject({ result: 'unknown', reason: expect.stringContaining('labelSelector') });
});

test.each([
  ['context.now < datetime("2100-01-01T01:00:00+0100")', /^2100-01-01T00:00:00/],
  ['context.now.toTime() < duration("23h59m")', /T23:59:/],
])('a forbid while %s leaves a time open', async (condition, at) => {
  expect((await judge(forbid(condition))).witnesses[0].at).toMatch(at);
});

test('a forbid that starts later is a loss', async () => {
  const chainOf = (condition) => saveChain([{ tiers: [[forbid(condition)]] }]);
  const options = {
    rbac: saveRbac(READER),
    against: chainOf('resource.resource == "pods"'),
    config: chainOf('resource.resource == "pods" || context.now >= datetime("2100-01-01")'),
  };
  expect((await diffRights(options)).lost).toMatchObject([
    { resources: ['secrets'], from: '2100-01-01T00:00:00.000Z' },
  ]);
});

test('a crd store is judged by the Policy objects in the files', async () => {
  const config = saveChain([{ plugin: { builtin: 'cedar', config: { stores: [{ crd: true }] } } }]);
  const policy = (content) => ({
    apiVersion: 'cedar.k8s.aws/v1alpha1',
    kind: 'Policy',
    metadata: { name: 'one' },
    spec: { content },
  });
  const resultWith = async (...objects) => (await proveOne({}, { rbac: saveRbac(READER, ...objects), config })).result;
  const results = [
    await resultWith(),
    await resultWith(policy(forbid('resource.resource == "secrets"'))),
    await resultWith(policy(forbid('resource.resource == "pods"'))),
  ];
  expect(results).toEqual(['unknown', 'holds', 'broken']);
});

test.each([
  ['before', 'holds', [{ directory: 'files' }, { crd: true }]],
  ['after', 'unknown', [{ crd: true }, { directory: 'files' }]],
])('a forbid %s a crd store with no objects is %s', async (_, expected, stores) => {
  const config = saveChain([{ plugin: { builtin: 'cedar', config: { stores } } }]);
  save(forbid('resource.resource == "secrets"'), 'files/all.cedar', dirname(config));
  const direct = (never) => proveOne({ direct: true, never }, { rbac: saveRbac(READER), config });
  expect((await direct(SECRETS)).result).toBe(expected);
  expect((await direct({ ...SECRETS, resources: ['pods'] })).reason).toMatch(/reads Policy objects/);
});

test.each([
  ['principal is k8s::User && resource.namespace == principal.name', ['User {namespace}']],
  [
    'principal is k8s::ServiceAccount && resource.namespace == principal.namespace',
    ['Group system:serviceaccounts:{namespace}'],
  ],
  ['principal.name like "ci-*"', ['ServiceAccount */ci-*', 'User ci-*', 'User system:node:ci-*']],
])('diff says whom a permit for %s lets in', async (condition, expected) => {
  const when = `resource.apiGroup == "" && resource.resource == "pods" && resource has namespace && ${condition}`;
  const config = saveChain([{ tiers: [[`permit (principal, action, resource is k8s::Resource) when { ${when} };`]] }]);
  const { gained } = await diffRights({
    rbac: saveRbac(READER),
    config,
    against: saveChain([{ tiers: [['// none']] }]),
  });
  const subjects = gained.map(
    ({ subject: { kind, name, namespace } }) => `${kind} ${namespace && `${namespace}/`}${name}`,
  );
  expect([...new Set(subjects)].sort()).toEqual(expected);
});

test('work that runs out on patterns, before any search, is unknown', async () => {
  const config = saveChain([{ tiers: [[forbid('resource has namespace && resource.namespace like "*a*b*c*"')]] }]);
  const { reason } = await proveOne({}, { rbac: saveRbac(READER), config, workLimit: 20 });
  expect(reason).toMatch(/over 20 steps/);
});

test("a loss for some accounts of a namespace's group names that namespace", async () => {
  const forbid =
    'forbid (principal, action, resource is k8s::Resource) when { resource has name && resource.name == principal.name };';
  const { lost } = await diffRights({
    rbac: saveRbac(grant(group('system:serviceaccounts:prod'), rule('get', 'pods'))),
    against: saveChain([{ rules: [] }]),
    config: saveChain([{ tiers: [[forbid]] }]),
  });
  const accounts = lost.filter(({ subject }) => subject.kind === 'ServiceAccount');
  expect(accounts.length).toBeGreaterThan(0);
  expect(accounts.filter(({ subject }) => subject.namespace === '*')).toEqual([]);
});

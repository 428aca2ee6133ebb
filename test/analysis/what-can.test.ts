import { dirname } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { loadCluster } from '../../src/analysis/cluster/cluster-model.js';
import { Simulation } from '../../src/analysis/simulation.js';
import { whatCan } from '../../src/analysis/what-can/what-can.js';
import { toAuthorizeRequest } from '../../src/kubernetes/model/can-i.js';
import '../support/allow-processes.js';
import { binding, grant, group, rule, save, savePolicy, saveRbac, user } from '../support/policy-files.js';

const ANN = { as: 'ann', asGroup: ['developers'] };
const DEVELOPERS = group('developers');

test('it lists the rights of the name and of the groups, less the denies', async () => {
  const rbac = saveRbac(
    grant(DEVELOPERS, rule('get', 'pods secrets')),
    grant(user('ann'), rule('delete', 'pods'), 'lab'),
  );
  const config = savePolicy([
    { effect: 'deny', groups: ['developers'], ...rule('*', 'secrets'), namespaces: ['prod'], reason: 'not in prod' },
  ]);
  expect(await whatCan({ ...ANN, rbac, config })).toMatchObject({
    allowed: [
      { ...rule('delete', 'pods'), namespaces: ['lab'], source: 'ClusterRole ann' },
      { ...rule('get', 'pods'), namespaces: ['*'] },
      { ...rule('get', 'secrets'), namespaces: ['*'], except: { namespaces: ['prod'] } },
    ],
    denied: [{ ...rule('get', 'secrets'), namespaces: ['prod'], by: 'guard', reason: 'not in prod' }],
    unknown: [],
  });
});

test('it names a missing role, and leaves out what a RoleBinding cannot give', async () => {
  const rbac = saveRbac(binding('edit', DEVELOPERS), grant(user('ann'), rule('get', 'nodes pods'), 'lab'));
  const { allowed, notes } = await whatCan({ ...ANN, rbac });
  expect(allowed).toMatchObject([{ resources: ['pods'] }]);
  expect(notes[0]).toContain('may do more, by ClusterRole edit');
});

test('a RoleBinding gives no Namespace but its own', async () => {
  const named = rule('get', 'namespaces', { resourceNames: ['lab', 'shop'] });
  const rbac = saveRbac(grant(user('ann'), named, 'prod'), binding('ann', user('ann'), 'lab'));
  expect((await whatCan({ ...ANN, rbac })).allowed).toMatchObject([{ namespaces: ['lab'], resourceNames: ['lab'] }]);
});

test('a right that a policy with conditions may take away is unknown', async () => {
  const policy =
    'forbid (principal, action, resource is k8s::Resource) when { resource has name && resource.name like "db*" };';
  const dir = dirname(dirname(save(policy, 'policies/a.cedar')));
  const bridge = {
    version: 1,
    server: { tls: { cert: 'a', key: 'a', clientCA: 'a' } },
    plugins: { guard: { builtin: 'cedar', config: { stores: [{ directory: 'policies' }] } } },
    authorization: [{ plugin: 'guard' }],
  };
  const rbac = saveRbac(grant(DEVELOPERS, rule('get', 'secrets')));
  const report = await whatCan({ ...ANN, rbac, config: save(bridge, 'bridge.yaml', dir) });
  expect(report).toMatchObject({ allowed: [], unknown: [rule('get', 'secrets')] });
});

function holds(row, { verb, apiGroup, resource, subresource, namespace, name }) {
  const fullName = subresource ? `${resource}/${subresource}` : resource;
  const asked = { verbs: verb, apiGroups: apiGroup, resources: fullName, namespaces: namespace, resourceNames: name };
  return Object.entries(asked).every(([key, value]) => {
    const fits = (listed) => listed === '*' || listed === value || (subresource && listed === `*/${subresource}`);
    return (row[key].length === 0 || row[key].some(fits)) && !row.except[key]?.some(fits);
  });
}

test('a request is in an allowed row exactly if the engine and RBAC allow it', async () => {
  const some = (...values) => fc.uniqueArray(fc.constantFrom(...values), { minLength: 1, maxLength: 2 });
  const maybe = (value) => fc.constantFrom(undefined, undefined, value);
  const target = {
    verbs: some('get', 'delete', '*'),
    apiGroups: some('', '*'),
    resources: some('pods', 'secrets', 'pods/log', '*/log', '*'),
    resourceNames: maybe(['a']),
  };
  const anyRule = fc.oneof(
    fc.record({
      effect: fc.constantFrom('deny', 'allow'),
      groups: some('developers', 'other'),
      ...target,
      namespaces: maybe(['prod']),
    }),
    fc.record({
      effect: fc.constant('deny'),
      users: fc.constant(['ann']),
      actions: fc.constant(['exec']),
      namespaces: maybe(['prod']),
    }),
    fc.record({
      ...target,
      effect: fc.constant('deny'),
      users: fc.constant(['ann']),
      verbs: fc.constant(undefined),
      actions: some('read', 'write'),
    }),
  );
  const anyGrant = fc.tuple(
    fc.constantFrom(DEVELOPERS, user('ann')),
    fc.record(target),
    fc.constantFrom(undefined, 'prod', 'lab'),
  );
  const questions = ['get', 'delete', 'patch'].flatMap((verb) =>
    ['prod', 'lab', 'other'].flatMap((namespace) =>
      [['pods/a'], ['pods/b'], ['secrets/a'], ['deployments/a'], ['pods/a', 'log'], ['pods/b', 'exec']].map(
        ([name, subresource]) => toAuthorizeRequest(verb, name, { ...ANN, namespace, subresource }),
      ),
    ),
  );
  const results = new Set();
  const grants = fc.array(anyGrant, { minLength: 1, maxLength: 2 });
  const property = fc.asyncProperty(grants, fc.array(anyRule, { maxLength: 3 }), async (given, rules) => {
    const options = { ...ANN, rbac: saveRbac(...given.map((parts) => grant(...parts))), config: savePolicy(rules) };
    const { allowed } = await whatCan(options);
    const simulation = await Simulation.start(options, await loadCluster(options.rbac));
    const wrong = [];
    for (const question of questions) {
      const { result } = await simulation.decide(question);
      results.add(result);
      if (allowed.some((row) => holds(row, question.resource)) !== (result === 'allow'))
        wrong.push([result, question.resource]);
    }
    simulation.close();
    expect(wrong).toEqual([]);
  });
  await fc.assert(property, { numRuns: 100 });
  expect(results).toEqual(new Set(['allow', 'deny', 'no_opinion']));
});

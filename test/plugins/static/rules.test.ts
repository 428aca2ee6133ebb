import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Decision } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import { covers, fitsAny, reaches } from '../../../src/kubernetes/model/request-set.js';
import { builtin } from '../../../src/plugins/static/index.js';
import { parseRules } from '../../../src/plugins/static/rule-file.js';
import { RuleSet } from '../../../src/plugins/static/rule-set.js';
import { writeFiles } from '../../../src/setup/write-files.js';
import { durationToMs } from '../../../src/support/duration.js';
import { ask } from '../../support/ask.js';
import { authorizeRequest, runBuiltin } from '../../support/builtin.js';
import { tempDir } from '../../support/cleanup.js';

function ruleSetOf(rules) {
  const set = new RuleSet();
  for (const rule of parseRules({ name: 'f', text: JSON.stringify({ rules }) })) set.add(rule);
  return set;
}

const BASE = { users: ['ann'], verbs: ['*'], apiGroups: [''], resources: ['pods'] };
const effectOf = (rules, attributes, user = 'ann') =>
  ruleSetOf(rules).decide(authorizeRequest(user, attributes))?.effect;

test.each([
  [{}, { verb: 'get' }, true, true],
  [{}, { verb: 'get', subresource: 'log' }, false, false],
  [{}, { verb: 'get', apiGroup: 'apps' }, false, false],
  [{ resources: ['pods/log'] }, { verb: 'get', subresource: 'log' }, true, true],
  [{ resources: ['*/scale'] }, { verb: 'get', subresource: 'scale' }, true, true],
  [{ resources: ['*'] }, { verb: 'get', subresource: 'exec' }, true, true],
  [{ verbs: ['delete'] }, { verb: '*' }, false, true],
  [{}, { verb: 'get', resource: '*', apiGroup: '*' }, false, true],
  [{ namespaces: ['prod'] }, { verb: 'list', namespace: 'prod' }, true, true],
  [{ namespaces: ['prod'] }, { verb: 'list', namespace: 'dev' }, false, false],
  [{ namespaces: ['prod'] }, { verb: 'watch' }, false, true],
  [{ namespaces: ['prod'] }, { verb: 'get', name: 'x' }, false, false],
  [{ resourceNames: ['db'] }, { verb: 'get', name: 'db' }, true, true],
  [{ resourceNames: ['db'] }, { verb: 'get', name: 'web' }, false, false],
  [{ resourceNames: ['db'] }, { verb: 'deletecollection' }, false, true],
  [{ resourceNames: ['db'] }, { verb: 'create' }, false, true],
  [{ resourceNames: ['db'] }, { verb: 'impersonate', name: '*' }, false, true],
])('the rule %j and the request %j: allows %s, denies %s', (rule, request, allows, denies) => {
  const attributes = { resource: 'pods', ...request };
  expect(effectOf([{ ...BASE, ...rule, effect: 'allow' }], attributes)).toBe(allows ? 'allow' : undefined);
  expect(effectOf([{ ...BASE, ...rule, effect: 'deny' }], attributes)).toBe(denies ? 'deny' : undefined);
});

test('paths match exactly or by a trailing star, and never as resources', () => {
  const rules = [{ effect: 'allow', groups: ['ops'], verbs: ['get'], nonResourceURLs: ['/metrics', '/logs/*'] }];
  const ops = { username: 'x', groups: ['__proto__', 'ops'] };
  const effects = ['/metrics', '/metrics/x', '/logs/a', '/logs'].map((path) =>
    effectOf(rules, { verb: 'get', path }, ops),
  );
  expect(effects).toEqual(['allow', undefined, 'allow', undefined]);
  expect(effectOf(rules, { verb: 'get', resource: 'pods' }, ops)).toBeUndefined();
});

test('whatever a rule would allow, the same rule as a deny stops, wherever it stands', () => {
  const some = (...values) => fc.subarray(values, { minLength: 1 });
  const rule = fc.record(
    {
      verbs: some('get', 'list', '*'),
      apiGroups: some('', 'apps', '*'),
      resources: some('pods', 'pods/log', '*/log', '*'),
      namespaces: some('a', 'b'),
      resourceNames: some('x', 'y'),
    },
    { requiredKeys: ['verbs', 'apiGroups', 'resources'] },
  );
  const one = fc.constantFrom;
  const request = fc.record({
    verb: one('get', 'list', '*'),
    apiGroup: one('', 'apps'),
    resource: one('pods', '*'),
    subresource: one('', 'log'),
    namespace: one('', 'a'),
    name: one('', 'x'),
  });
  fc.assert(
    fc.property(rule, request, fc.boolean(), (shape, attributes, denyFirst) => {
      const both = [
        { ...shape, effect: 'allow', users: ['ann'] },
        { ...shape, effect: 'deny', groups: ['dev'] },
      ];
      expect(effectOf(denyFirst ? both.reverse() : both, attributes, { username: 'ann', groups: ['dev'] })).not.toBe(
        'allow',
      );
    }),
  );
});

test('many rules together decide as each would alone', () => {
  const one = fc.constantFrom;
  const what = fc.oneof(
    fc.record({
      effect: one('allow', 'allow', 'deny'),
      verbs: one(['get'], ['list'], ['watch'], ['impersonate']),
      resources: one(['pods'], ['*']),
    }),
    fc.record({
      effect: one('deny'),
      verbs: one(undefined),
      actions: one(['read'], ['write'], ['exec'], ['impersonate']),
    }),
  );
  const where = fc.record(
    {
      users: one(['ann'], ['bob'], ['bob', 'ann']),
      groups: one(['g1'], ['g1', 'g2'], ['none']),
      except: one({ groups: ['g2'] }, { users: ['bob'] }),
      namespaces: fc.subarray(['a', 'b', 'c', 'd'], { minLength: 1, maxLength: 2 }),
      resourceNames: fc.subarray(['w', 'x', 'y', 'system:node:x'], { minLength: 1, maxLength: 2 }),
    },
    { requiredKeys: [] },
  );
  const request = fc.record({
    verb: one('get', 'get', 'list', 'delete', '*', 'impersonate', 'impersonate:arbitrary-node'),
    resource: one('pods', 'pods', 'nodes', 'namespaces', 'users', '*'),
    subresource: one('', '', 'proxy'),
    namespace: one('', '*', 'a', 'b', 'z'),
    name: one('', '*', 'a', 'x', 'y', 'z', 'x:80'),
  });
  const groups = one(
    [],
    ['g1'],
    Array.from({ length: 12 }, (_, index) => `g${index}`),
  );
  const lists = fc.array(fc.tuple(what, where), { minLength: 6, maxLength: 30, size: 'max' });
  fc.assert(
    fc.property(lists, fc.array(fc.tuple(request, groups), { minLength: 30, maxLength: 30 }), (shapes, questions) => {
      const rules = shapes.map(([one, other]) => ({ ...BASE, ...one, ...other }));
      const set = ruleSetOf(rules);
      for (const [attributes, groups] of questions) {
        const question = authorizeRequest({ username: 'ann', groups }, attributes);
        const alone = rules.filter((rule) => fitsAny([rule], question, rule.effect === 'deny' ? reaches : covers));
        const expected = ['deny', 'allow'].find((effect) => alone.some((rule) => rule.effect === effect));
        expect(set.decide(question)?.effect).toBe(expected);
      }
    }),
    { numRuns: 100 },
  );
});

test.each([
  ['delete namespaces a in z', { actions: ['write'] }],
  ['* namespaces a in z', { actions: ['write'] }],
  ['* nodes/proxy z in z', { actions: ['exec'] }],
  ['get */proxy z in z', { actions: ['exec'] }],
  ['delete * a in z', { actions: ['write'] }],
  ['get nodes/proxy z in z', { actions: ['exec'] }],
  ['get pods/proxy https:x:443 in a', { verbs: ['get'], resources: ['pods/proxy'] }],
  ['impersonate users x in z', { actions: ['impersonate'] }],
])('among many rules, %s still meets the deny %j of another namespace or name', (request, shape) => {
  const others = Array.from({ length: 20 }, (_, n) => ({
    ...BASE,
    effect: 'allow',
    verbs: ['use'],
    namespaces: ['a'],
    resourceNames: [`n${n}`],
  }));
  const deny = { ...BASE, verbs: undefined, effect: 'deny', namespaces: ['a'], resourceNames: ['x'], ...shape };
  expect(effectOf([...others, deny], ask(request).resource)).toBe('deny');
});

test.each([
  [['read'], 'get', 'no'],
  [['read'], 'patch', 'no (a deny of read also stops patch, since its reply can hold the object)'],
  ...['update', 'delete', 'deletecollection'].map((verb) => [
    ['read', 'exec'],
    verb,
    expect.stringContaining(`also stops ${verb}`),
  ]),
  [['read', 'write'], 'patch', 'no'],
  [['write'], 'patch', 'no'],
])('a deny of %j refuses %s with the reason %j', async (actions, verb, reason) => {
  const rules = [{ ...BASE, verbs: undefined, effect: 'deny', actions, reason: 'no' }];
  const plugin = await runBuiltin('static', { rules: 'r' }, { files: { r: { rules } } });
  expect(await plugin.authorize('ann', { verb, resource: 'pods' })).toMatchObject({
    decision: Decision.DECISION_DENY,
    reason,
  });
});

test.each(['exec', 'impersonate'])('a deny of %s needs no resources', (action) => {
  expect([
    ...parseRules({ name: 'f', text: `rules: [{ effect: deny, groups: [g], actions: [${action}] }]` }),
  ]).toHaveLength(1);
});

test.each([
  [999, 'no_opinion', 1],
  [1000, 'allow', 1000],
  [1999, 'allow', 1],
  [2000, 'no_opinion', 3_600_000],
])('at %i ms, a rule from 1 s to 2 s gives %s, which a bridge may keep for %i ms', async (now, result, keptMs) => {
  const rule = { ...BASE, effect: 'allow', notBefore: '1970-01-01T00:00:01Z', expires: '1970-01-01T00:00:02Z' };
  const plugin = await runBuiltin(
    'static',
    { rules: 'r' },
    { files: { r: { rules: [rule] } }, inProcess: false, clock: () => now },
  );
  const { decision, cacheFor } = await plugin.authorize('ann', { verb: 'get', resource: 'pods' });
  expect([decision, durationToMs(cacheFor)]).toEqual([Decision[`DECISION_${result.toUpperCase()}`], keptMs]);
});

test.each([
  [{ expires: '2000-01-01T00:00:00Z' }, undefined],
  [{ expires: '9000-01-01T00:00:00Z' }, 'allow'],
  [{ notBefore: '2000-01-01T00:00:00Z' }, 'allow'],
  [{ notBefore: '9000-01-01T00:00:00Z' }, undefined],
])('a rule with only %j gives %s', (limit, effect) => {
  expect(effectOf([{ ...BASE, effect: 'allow', ...limit }], { verb: 'get', resource: 'pods' })).toBe(effect);
});

test('a save of the rules takes effect under a new revision', async () => {
  const plugin = await runBuiltin(
    'static',
    { rules: 'r' },
    { files: { r: { rules: [{ ...BASE, effect: 'allow' }] } } },
  );
  const answer = () => plugin.authorize('ann', { verb: 'get', resource: 'pods' });
  const before = await answer();
  expect(before).toMatchObject({ decision: Decision.DECISION_ALLOW, reason: 'allow rule at r:2' });
  await plugin.write({ r: 'rules: []' });
  await expect.poll(answer).toMatchObject({ decision: Decision.DECISION_NO_OPINION });
  expect((await answer()).revision).not.toBe(before.revision);
});

test.each([
  ['', /f: is empty; for no rules write "rules: \[\]"/],
  ['# nothing\n', /is empty/],
  ['rules:\n', /f:1: rules: must be a list/],
  [
    'rules:\n  - effect: deny\n    user: [a]\n',
    /f:3: rules\[0\]: unknown key "user"; the nearest known key is "users"/,
  ],
  ...[
    [{ users: undefined }, /names nobody/],
    [{ users: ['*'] }, /no wildcard here/],
    [{ namespaces: ['*'] }, /leave the key out/],
    [{ namespaces: [] }, /at least one/],
    [{ resources: ['pods/*'] }, /list each value/],
    [{ verbs: ['GET'] }, /lower case/],
    [{ verbs: ['get,list'] }, /one value/],
    [{ namespaces: ['prod dev'] }, /no namespace name/],
    [{ apiGroups: ['core'] }, /no API group/],
    [{ apiGroups: ['apps/v1'] }, /no API group/],
    [{ apiGroups: undefined }, /needs apiGroups/],
    [{ resources: undefined }, /needs apiGroups/],
    [{ nonResourceURLs: ['/x'] }, /write two rules/],
    ...['apiGroups', 'resources', 'namespaces', 'resourceNames'].map((key) => [
      { apiGroups: undefined, resources: undefined, nonResourceURLs: ['/x'], [key]: ['a'] },
      /write two rules/,
    ]),
    [{ notBefore: '2027-01-01T00:00:00Z', expires: '2027-01-01T00:00:00Z' }, /expires before it starts/],
    [{ verbs: undefined }, /needs verbs or actions/],
    [{ effect: 'allow', verbs: undefined }, /needs verbs;/],
    [{ actions: ['read'] }, /both actions and verbs/],
    [{ verbs: undefined, actions: ['read'], effect: 'allow' }, /actions, which are for denies/],
    [{ verbs: undefined, actions: ['get'] }, /is no action; write read, write, exec, impersonate/],
    [{ verbs: undefined, actions: [] }, /at least one/],
    ...['read', 'write'].map((action) => [
      { verbs: undefined, actions: ['exec', action], resources: undefined },
      /needs apiGroups/,
    ]),
    [
      { verbs: undefined, apiGroups: undefined, resources: undefined, actions: ['read'], nonResourceURLs: ['/x'] },
      /for nonResourceURLs write verbs/,
    ],
    [{ except: {} }, /except: names nobody/],
    [{ except: { group: ['a'] } }, /nearest known key is "groups"/],
    [{ except: { groups: ['*'] } }, /no wildcard here/],
  ].map(([change, message]) => [JSON.stringify({ rules: [{ ...BASE, effect: 'deny', ...change }] }), message]),
])('a file in which a deny could be lost is refused (%#)', (text, message) => {
  expect(() => [...parseRules({ name: 'f', text })]).toThrow(message);
});

test('many rules that name only a group still decide', () => {
  const rules = Array.from({ length: 20 }, (_, n) => ({
    ...BASE,
    users: undefined,
    groups: ['dev'],
    effect: 'deny',
    namespaces: [`n${n}`],
  }));
  expect(effectOf(rules, ask('get pods in n7').resource, { username: 'bob', groups: ['dev'] })).toBe('deny');
});

test('a deny by verbs gives its own reason, for a resource and for a path', async () => {
  const deny = { effect: 'deny', users: ['ann'], verbs: ['*'], reason: 'no' };
  const rules = [
    { ...BASE, ...deny },
    { ...deny, nonResourceURLs: ['/metrics'] },
  ];
  const plugin = await runBuiltin('static', { rules: 'r' }, { files: { r: JSON.stringify({ rules }) } });
  for (const attributes of [
    { verb: 'patch', resource: 'pods' },
    { verb: 'get', path: '/metrics' },
  ])
    expect(await plugin.authorize('ann', attributes)).toMatchObject({ decision: Decision.DECISION_DENY, reason: 'no' });
});

test.each([
  [{ rules: 'r' }, ['authorize'], [undefined]],
  [{ tokens: 't' }, ['authenticate'], ['tokens']],
  [{ issuedTokens: 'i' }, ['authenticate'], ['issued tokens']],
])('with %j it declares its roles, its files and its rules', async (config, roles, kinds) => {
  const dir = tempDir();
  await writeFiles(dir, { r: JSON.stringify({ rules: [{ ...BASE, effect: 'deny' }] }) });
  const configured = builtin.schema(dir).parse(config);
  expect(configured).toMatchObject({ roles, rules: { areComplete: true } });
  expect(configured.files.map(({ kind }) => kind)).toEqual(kinds);
  const summary = { ...BASE, place: `${dir}/r:1`, isConditional: false, readsSelectors: false };
  expect(await configured.rules.list(1000)).toMatchObject(config.rules ? [summary] : []);
});

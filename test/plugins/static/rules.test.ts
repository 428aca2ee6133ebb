import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseRules } from '../../../src/plugins/static/rule-file.js';
import { RuleSet } from '../../../src/plugins/static/rule-set.js';
import { authorizeRequest } from '../../support/builtin.js';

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
  const rule = fc.record(
    {
      effect: one('allow', 'allow', 'deny'),
      verbs: one(['get'], ['list'], ['watch']),
      namespaces: fc.subarray(['a', 'b', 'c', 'd'], { minLength: 1, maxLength: 2 }),
      resourceNames: fc.subarray(['w', 'x', 'y'], { minLength: 1, maxLength: 2 }),
    },
    { requiredKeys: ['effect', 'verbs'] },
  );
  const request = fc.record({
    verb: one('get', 'list'),
    resource: one('pods'),
    namespace: one('', '*', 'a', 'b', 'z'),
    name: one('', '*', 'x', 'y', 'z'),
  });
  fc.assert(
    fc.property(fc.array(rule, { minLength: 6, maxLength: 12 }), request, (shapes, attributes) => {
      const rules = shapes.map((shape) => ({ ...BASE, ...shape }));
      const alone = rules.map((each) => effectOf([each], attributes));
      expect(effectOf(rules, attributes)).toBe(['deny', 'allow'].find((effect) => alone.includes(effect)));
    }),
  );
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
    [{ nonResourceURLs: ['/x'] }, /write two rules/],
  ].map(([change, message]) => [JSON.stringify({ rules: [{ ...BASE, effect: 'deny', ...change }] }), message]),
])('a file in which a deny could be lost is refused (%#)', (text, message) => {
  expect(() => [...parseRules({ name: 'f', text })]).toThrow(message);
});

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { RuleSet } from '../../src/plugins/static/rule-set.js';
import { reaches } from '../../src/sdk/index.js';
import { authorizeRequest } from '../support/builtin.js';

const pick = fc.constantFrom;
const maybe = (...values) => fc.option(fc.subarray(values, { minLength: 1 }), { nil: undefined, freq: 2 });

test('it matches as a static deny does', () => {
  const sets = fc.record({
    groups: fc.constant(['a']),
    except: pick(undefined, { groups: ['b'] }),
    actions: fc.subarray(['read', 'write', 'exec', 'impersonate'], { minLength: 1 }),
    apiGroups: fc.constant(['']),
    resources: pick(['secrets'], ['pods'], ['*']),
    namespaces: maybe('prod'),
    resourceNames: maybe('db'),
  });
  const targets = fc.record({
    verb: pick('get', 'list', 'create', 'patch', 'impersonate'),
    resource: pick('secrets', 'pods', 'nodes', 'users'),
    subresource: pick('', '', 'exec', 'proxy'),
    namespace: pick('', 'prod', 'dev'),
    name: pick('', 'db', 'web'),
  });
  const seen = new Set();
  fc.assert(
    fc.property(sets, pick(['a'], ['c', 'a'], ['a', 'b'], []), targets, (set, groups, target) => {
      const request = authorizeRequest({ username: 'ann', groups }, target);
      const rules = new RuleSet();
      rules.add({ ...set, effect: 'deny', reason: '', line: 1 });
      seen.add(reaches(set, request));
      expect(reaches(set, request)).toBe(rules.decide(request) !== undefined);
    }),
  );
  expect(seen.size).toBe(2);
});

const EXEC = authorizeRequest(
  { username: 'ann', groups: ['a'] },
  { verb: 'get', resource: 'pods', subresource: 'exec' },
);

test('it sees a list that was changed in place', () => {
  const set = { groups: ['b'], actions: ['exec'] };
  expect(reaches(set, EXEC)).toBe(false);
  set.groups.push('a');
  expect(reaches(set, EXEC)).toBe(true);
});

test.each([
  [{ action: ['exec'] }, 'is no key'],
  [{ actions: ['execute'] }, 'lists some of'],
  [{ actions: ['exec'], verbs: ['get'] }, 'the place of verbs'],
  [{ namespaces: ['*'] }, 'no wildcard'],
  [{ namespaces: ['prod-*'] }, 'no wildcard'],
  [{ users: ['system:serviceaccount:ci:*'] }, 'no wildcard'],
  [{ namespaces: ['Prod'] }, 'no namespace name'],
  [{ resources: ['pods/*'] }, 'list each value'],
  [{ resources: ['Secrets'] }, 'lower case'],
  [{ resources: ['secret'] }, 'write "secrets"'],
  [{ resources: ['deployments.apps'] }, 'under apiGroups'],
  [{ apiGroups: [''], resources: ['deployments'] }, 'add "apps"'],
  [{ verbs: ['get,list'] }, 'one value'],
  [{ verbs: ['write'] }, 'under actions'],
  [{ apiGroups: ['core'] }, 'no API group'],
  [{ apiGroups: ['apps/v1'] }, 'no API group'],
  [{ nonResourceURLs: ['metrics'] }, 'must start with'],
  [{ actions: ['read'], nonResourceURLs: ['/metrics'] }, 'write verbs'],
  [{ actions: [] }, 'is empty'],
  [{ groups: 'a' }, 'groups'],
  [{ except: ['a'] }, 'is no key'],
])('it throws for %j, which would miss in silence', (set, message) => {
  expect(() => reaches(set, EXEC)).toThrow(message);
});

test.each([
  { users: [] },
  { apiGroups: ['example.com'], resources: ['deployments', 'secret'] },
  { apiGroups: ['', 'apps'], resources: ['secrets', 'deployments', '*/scale'] },
  { verbs: ['impersonate:user-info'], apiGroups: ['authentication.k8s.io'], resources: ['users', 'userextras/a.io/B'] },
  { nonResourceURLs: ['/debug/*'] },
])('it accepts %j', (set) => {
  expect(reaches(set, EXEC)).toBe(false);
});

test('it throws for a part of a request', () => {
  expect(() => reaches({ actions: ['exec'] }, EXEC.resource)).toThrow('whole request');
});

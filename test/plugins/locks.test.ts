import fc from 'fast-check';
import { expect, test } from 'vitest';
import { lockSchema } from '../../src/kubernetes/model/access-objects.js';
import { LockTable } from '../../src/plugins/locks/lock-table.js';
import { toUserInfo } from '../../src/sdk/answers.js';

const NOW = Date.parse('2030-01-01T00:00:00Z');
const pick = fc.constantFrom;
const value = pick('a', 'A', 'b', '__proto__');
const toLock = (name, spec) => spec && lockSchema.parse({ metadata: { name }, spec });

test('after any changes, a user is locked exactly when a lock in force names them, and equal tables share a revision', () => {
  const spec = fc
    .tuple(
      pick('user', 'group', 'credentialId'),
      value,
      pick(undefined, '2030-01-01T00:00:00Z', '2030-01-01t01:00:01+01:00'),
    )
    .map(([key, name, expires]) => ({ [key]: name, expires }));
  const changes = fc.array(fc.tuple(pick('x', 'y', 'z'), fc.option(spec, { nil: undefined, freq: 3 })));
  fc.assert(
    fc.property(changes, value, fc.array(value, { maxLength: 2 }), value, (all, username, groups, id) => {
      const [table, fresh] = [new LockTable(), new LockTable()];
      for (const [name, own] of all) table.set(name, toLock(name, own));
      const last = new Map(all);
      for (const [name, own] of last) fresh.set(name, toLock(name, own));
      const isLocked = [...last.values()].some(
        (own) =>
          own &&
          !own.expires?.endsWith('Z') &&
          (own.user === username || groups.includes(own.group) || own.credentialId === id),
      );
      const user = toUserInfo({ username, groups, extra: { 'authentication.kubernetes.io/credential-id': [id] } });
      expect([table.find(user, () => NOW) !== undefined, `${table.revision}`]).toEqual([isLocked, `${fresh.revision}`]);
    }),
  );
});

test.each([
  ['an end that cannot be read', { user: 'ann', expires: 'soon' }, true],
  ['two subjects', { user: 'bob', group: 'devs' }, true],
  ['everyone', { group: 'system:authenticated' }, false],
])('a lock with %s, which only a changed CRD lets in', (_, spec, isLocked) => {
  const table = new LockTable();
  table.set('x', toLock('x', spec));
  expect(
    table.find(toUserInfo({ username: 'ann', groups: ['devs', 'system:authenticated'] }), () => NOW) !== undefined,
  ).toBe(isLocked);
});

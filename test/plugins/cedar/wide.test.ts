import { expect, test, vi } from 'vitest';
import { ParsedSet } from '../../../src/plugins/cedar/engine.js';
import { onCleanup } from '../../support/cleanup.js';
import { PERMIT_ALL, runPolicies } from './run.js';

const many = (length, prefix) => Array.from({ length }, (_, n) => `${prefix}${n}`);
const listWith = (...labelSelector) => ({ verb: 'list', resource: 'pods', labelSelector });
const PADDING = { key: 'pad', operator: 'In', values: many(5000, 'v') };
const SECRET = { key: 'tier', operator: 'In', values: ['secret'] };
const forbid = (condition) => `forbid (principal, action, resource is k8s::Resource) when { ${condition} };`;

test('padding a request lifts no forbid', async () => {
  const { ask } = await runPolicies(
    PERMIT_ALL,
    forbid(
      'resource has labelSelector && resource["labelSelector"].contains({key: "tier", operator: "in", values: ["secret"]})',
    ),
    forbid('principal has extra && principal.extra.contains({key: "banned", values: ["yes"]})'),
    forbid('principal in k8s::Group::"banned"'),
    forbid('resource has name && resource.name like "*-secret"'),
  );
  const extra = { pad: PADDING.values };
  expect([
    await ask('ann', listWith(PADDING)),
    await ask('ann', listWith(PADDING, SECRET)),
    await ask({ username: 'ann', extra }),
    await ask({ username: 'ann', extra: { ...extra, banned: ['yes'] } }),
    await ask({ username: 'ann', groups: [...PADDING.values, 'banned'] }),
    await ask('ann', { verb: 'get', resource: 'pods', name: `${'x'.repeat(200_000)}-secret` }),
  ]).toEqual(['allow', 'deny', 'allow', 'deny', 'deny', 'deny']);
});

test('a forbid that errors fails a wide request too', async () => {
  const { ask } = await runPolicies(PERMIT_ALL, forbid('resource has labelSelector && 9223372036854775807 + 1 > 0'));
  expect(await ask('ann', listWith(PADDING))).toMatch(/^failure: the forbid a.cedar:2 could not be evaluated/);
});

test("Cedar never reads a wide request on the bridge's thread", async () => {
  const teams = many(20, 'team-');
  const { ask } = await runPolicies(
    ...teams.flatMap((team) => [
      `forbid (principal in k8s::Group::"${team}", action, resource) when { principal.name like "bob" };`,
      `permit (principal in k8s::Group::"${team}", action, resource is k8s::Resource) when { resource has labelSelector };`,
    ]),
  );
  const evaluate = vi.spyOn(ParsedSet.prototype, 'evaluate');
  onCleanup(() => evaluate.mockRestore());
  expect(await ask({ username: 'ann', groups: teams }, listWith(PADDING))).toBe('allow');
  expect(evaluate.mock.calls.map(([query]) => JSON.stringify(query).includes('v4999'))).toEqual(Array(20).fill(false));
});

test('a request that meets many policies lets a later one pass it', async () => {
  const groups = many(1500, 'g');
  const { ask } = await runPolicies(
    ...groups.map(
      (group) => `forbid (principal in k8s::Group::"${group}", action, resource) when { principal.name like "bob" };`,
    ),
    PERMIT_ALL,
  );
  const order = [];
  const costly = ask({ username: 'ann', groups }).then((result) => order.push(`costly ${result}`));
  await new Promise(setImmediate);
  order.push(`cheap ${await ask('cy')}`);
  await costly;
  expect(order).toEqual(['cheap allow', 'costly allow']);
});

test('a set that was released under a request still gives its own answer', () => {
  const uid = { type: 'k8s::User', id: 'u' };
  const query = { principal: uid, action: uid, resource: uid, context: {}, entities: [] };
  const set = new ParsedSet([PERMIT_ALL]);
  set.prepare();
  set.release();
  new ParsedSet([forbid('false')]).prepare();
  expect(set.evaluate(query).reason).toEqual(['0']);
});

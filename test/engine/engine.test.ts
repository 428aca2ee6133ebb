import { expect, test, vi } from 'vitest';
import { describeFailure } from '../../src/engine/decision.js';
import { allow, authenticated, deny, enriched, PluginError } from '../../src/sdk/index.js';
import { authorizeRequest } from '../support/builtin.js';
import { chainOver } from '../support/fake-chain.js';

const PODS = { verb: 'get', resource: 'pods' };
const ONE = { authorization: [{ plugin: 'p' }] };

function held() {
  const ends = [];
  return { ends, call: () => new Promise((resolve) => ends.push(resolve)) };
}

test('past reviewsInFlight a review fails unasked, until another has ended', async () => {
  const { ends, call } = held();
  const { authorize } = await chainOver({ p: { authorize: call } }, { ...ONE, limits: { reviewsInFlight: 1 } });
  const first = authorize();
  for (let tries = 0; tries < 2; tries++)
    expect(await authorize()).toMatchObject({ result: 'failure', cause: 'overloaded' });
  ends.pop()(allow());
  await first;
  const next = authorize();
  ends.pop()(deny('no'));
  expect((await next).result).toBe('deny');
});

test.each(['authorize', 'sign'])(
  'a closed engine keeps its plugins until the last call of %s has ended',
  async (role) => {
    const { ends, call } = held();
    const onRelease = vi.fn();
    const { engine, context, authorize } = await chainOver({ p: { [role]: call } }, role === 'sign' ? {} : ONE, {
      onRelease,
    });
    const asking = role === 'sign' ? engine.sign('p', { requestId: 'r' }, context()) : authorize();
    engine.close();
    expect(onRelease).not.toHaveBeenCalled();
    ends[0](allow());
    await asking;
    expect(onRelease).toHaveBeenCalledOnce();
  },
);

test('only real traffic is observed', async () => {
  const observe = vi.fn();
  const { authorize } = await chainOver({ p: { authorize: () => allow() } }, ONE, { observe });
  for (const purpose of ['explain', 'review', 'offline']) await authorize('ann', PODS, { purpose });
  expect(observe.mock.calls).toMatchObject([[{ context: { purpose: 'review' }, verdict: { result: 'allow' } }]]);
});

test('explain asks the plugin afresh', async () => {
  const answers = [allow('', { cacheForMs: 60_000 }), deny('no')];
  const { authorize } = await chainOver({ p: { cacheable: true, authorize: () => answers.shift() } }, ONE);
  await authorize();
  expect((await authorize('ann', PODS, { purpose: 'explain' })).result).toBe('deny');
});

test("a plugin gets the cluster's name, and no call once the review has run out of time", async () => {
  const call = vi.fn(() => allow());
  const { authorize } = await chainOver({ p: { authorize: call } }, { ...ONE, cluster: 'prod' });
  expect(await authorize('ann', PODS, { deadline: performance.now() })).toMatchObject({
    result: 'failure',
    cause: 'timeout',
  });
  await authorize();
  expect(call.mock.calls.map(([request]) => request)).toEqual([{ ...authorizeRequest('ann', PODS), cluster: 'prod' }]);
});

test("end users are told which plugin failed, and none of the plugin's words", async () => {
  const fail = () => Promise.reject(new PluginError('UNAVAILABLE', 'db.internal is down'));
  const { authorize, authenticate } = await chainOver({ p: { authorize: fail } }, ONE);
  expect(describeFailure(await authorize())).toBe('plugin "p" failed (unavailable)');
  expect(describeFailure(await authenticate('t'))).toBe('the configuration has no authentication section');
});

test.each([
  [{ outcome: 1, certificate: 'x'.repeat(256 * 1024) }, undefined],
  [{ outcome: 1, certificate: 'x'.repeat(256 * 1024 + 1) }, 'invalid_response'],
  [{ outcome: 2, certificate: '' }, undefined],
  [{ outcome: 0, certificate: 'x' }, 'invalid_response'],
])("a signer's answer counts only if it is a verdict of a bounded size (%#)", async (response, cause) => {
  const client = { calls: { sign: async () => ({ reason: '', ...response }) } };
  const { engine, context } = await chainOver({ p: { client } }, {});
  expect((await engine.sign('p', { requestId: 'r' }, context())).cause).toBe(cause);
});

test('a plugin is required if an enforcing entry, or its enricher, fails without it', async () => {
  const names = ['login', 'directory', 'skipped', 'trial', 'both', 'unused'];
  const plugin = (name) => ({
    authenticate: () => authenticated({ username: 'a' }),
    enrich: () => enriched({}),
    client: { status: () => ({ ready: name === 'both', reason: 'down', problems: [], warnings: [] }) },
  });
  const { engine } = await chainOver(Object.fromEntries(names.map((name) => [name, plugin(name)])), {
    authentication: [
      { plugin: 'login', enrich: [{ plugin: 'directory' }] },
      { plugin: 'both', onFailure: 'skip' },
    ],
    authorization: [{ plugin: 'skipped', onFailure: 'skip' }, { plugin: 'trial', mode: 'shadow' }, { plugin: 'both' }],
  });
  const namesOf = (key) => engine.plugins.all.filter((one) => one[key]).map(({ name }) => name);
  expect(namesOf('required')).toEqual(['login', 'directory', 'both']);
  expect(namesOf('enforcing')).toEqual(['login', 'directory', 'skipped', 'both']);
  expect(engine.plugins.notReady(({ required }) => required)).toEqual(['login: down', 'directory: down']);
});

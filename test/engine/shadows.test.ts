import { describe, expect, test, vi } from 'vitest';
import { abstain, allow, authenticated, deny, noOpinion, PluginError, reject } from '../../src/sdk/index.js';
import { Cancellation } from '../../src/support/cancellation.js';
import { authorizeRequest } from '../support/builtin.js';
import { chainOver } from '../support/fake-chain.js';

const PODS = authorizeRequest('ann', { verb: 'get', resource: 'pods' });
const TOKEN = { requestId: 'r', token: 't', audiences: [] };
const SAYS = { allow, deny, pass: noOpinion, fail: () => Promise.reject(new PluginError('UNAVAILABLE', 'down')) };

/** Each entry is a plugin of its own, named by its place, that always says `does`. */
async function review(entries, purpose = 'review') {
  const calls = entries.map(({ does }) => vi.fn(() => SAYS[does]('')));
  const { engine, context } = await chainOver(
    Object.fromEntries(calls.map((authorize, index) => [`p${index}`, { authorize }])),
    {
      authorization: entries.map(({ mode, onFailure, match, replaces }, index) => ({
        plugin: `p${index}`,
        mode,
        onFailure,
        match,
        replaces,
      })),
    },
  );
  const decision = await engine.authorize(PODS, context({ purpose }));
  await decision.shadows;
  return {
    ...decision,
    effects: decision.steps.map(({ effect }) => effect),
    asked: calls.map(({ mock }) => mock.calls.length),
  };
}
const shadow = (does, more) => ({ does, mode: 'shadow', ...more });
const ELSEWHERE = { match: { resources: ['secrets'] } };

describe('the steps of a review', () => {
  const entries = [
    { does: 'allow', ...ELSEWHERE },
    { does: 'fail', onFailure: 'skip' },
    { does: 'pass' },
    { does: 'deny' },
    { does: 'allow', ...ELSEWHERE },
    { does: 'allow' },
    shadow('deny'),
  ];
  const first = ['not matched', 'skipped', 'passed', 'decided'];

  test.each([
    ['review', ['not reached', 'not reached', 'shadow'], 1],
    ['explain', ['not matched', 'not reached', 'shadow'], 1],
    ['offline', ['not reached', 'not reached', 'not reached'], 0],
  ])('for the purpose %s', async (purpose, rest, shadowCalls) => {
    const { effects, asked, verdict, shadows } = await review(entries, purpose);
    expect(verdict).toMatchObject({ result: 'deny', plugin: 'p3' });
    expect(effects).toEqual([...first, ...rest]);
    expect(asked).toEqual([0, 1, 1, 1, 0, 0, shadowCalls]);
    expect(shadows !== undefined).toBe(shadowCalls > 0);
  });
});

test.each([
  ['allow', 'deny', 'shadow disagrees'],
  ['pass', 'deny', 'shadow disagrees'],
  ['deny', 'deny', 'shadow'],
  ['deny', 'pass', 'shadow'],
  ['deny', 'fail', 'shadow'],
  ['fail', 'allow', 'shadow'],
])('when the chain says %s and a shadow says %s, its step is "%s"', async (enforced, said, effect) => {
  const { effects, verdict } = await review([shadow(said), { does: enforced }]);
  expect(effects[0]).toBe(effect);
  expect(verdict.result).toBe((await review([{ does: enforced }])).verdict.result);
});

test.each([
  ['loses a deny', shadow('pass'), 'allow', 'shadow disagrees', [1, 1, 1, 1]],
  ['keeps a deny', shadow('deny'), 'deny', 'shadow', [1, 1, 0, 1]],
  ['no longer matches', shadow('deny', ELSEWHERE), 'allow', 'shadow disagrees', [1, 1, 1, 0]],
  ['fails', shadow('fail'), 'failure', 'shadow disagrees', [1, 1, 0, 1]],
  ['fails with skip', shadow('fail', { onFailure: 'skip' }), 'allow', 'shadow disagrees', [1, 1, 1, 1]],
])('a replacement that %s is judged by what the chain would then say', async (_, entry, chainResult, effect, calls) => {
  const { steps, asked, verdict } = await review([
    { does: 'pass' },
    { does: 'deny' },
    { does: 'allow' },
    { ...entry, replaces: 'p1' },
  ]);
  expect(verdict.result).toBe('deny');
  expect(steps[3]).toMatchObject({ chainResult, effect, verdict: { plugin: 'p3' } });
  expect(asked).toEqual(calls);
});

test('a replacement changes nothing behind an entry that decides, whatever other shadows say', async () => {
  const { steps } = await review([
    shadow('allow'),
    { does: 'deny' },
    { does: 'pass' },
    shadow('allow', { replaces: 'p2' }),
  ]);
  expect(steps[3]).toMatchObject({ chainResult: 'deny', effect: 'shadow' });
});

test("an entry that only a replacement reaches is called on the shadows' budget", async () => {
  const ends = [];
  const { engine, context } = await chainOver(
    {
      old: { authorize: () => deny('no') },
      next: { authorize: () => noOpinion() },
      last: { authorize: () => new Promise((resolve) => ends.push(resolve)) },
    },
    { authorization: [{ plugin: 'next', mode: 'shadow', replaces: 'old' }, { plugin: 'old' }, { plugin: 'last' }] },
  );
  await engine.authorize(PODS, context({ purpose: 'review' }));
  await expect.poll(() => ends).toHaveLength(1);
  expect(engine.plugins.get('last').callers.map(({ isShadow, budget }) => [isShadow, budget.used])).toEqual([
    [false, 0],
    [true, 1],
  ]);
});

const ANN = { username: 'ann', uid: '1', groups: ['a', 'b'], extra: { x: ['1'], y: ['2'] } };

test.each([
  ['the same login in another order', ANN, { ...ANN, groups: ['b', 'a'], extra: { y: ['2'], x: ['1'] } }, 'shadow'],
  ['another name', ANN, { ...ANN, username: 'bob' }, 'shadow disagrees'],
  ['another uid', ANN, { ...ANN, uid: '2' }, 'shadow disagrees'],
  ['no groups', ANN, { ...ANN, groups: [] }, 'shadow disagrees'],
  ['another extra', ANN, { ...ANN, extra: { x: ['1'] } }, 'shadow disagrees'],
  ['a rejection of a login', ANN, reject, 'shadow disagrees'],
  ['a rejection of a token that nobody knew', abstain, reject, 'shadow'],
  ['no verdict on a login', ANN, abstain, 'shadow'],
])('a shadow authenticator that gives %s', async (_, enforced, said, effect) => {
  const saying = (what) => ({ authenticate: () => (what.username ? authenticated(what) : what('')) });
  const { engine, context } = await chainOver(
    { old: saying(enforced), next: saying(said) },
    { authentication: [{ plugin: 'old' }, { plugin: 'next', mode: 'shadow' }] },
  );
  const { shadows, steps } = await engine.authenticate(TOKEN, context({ purpose: 'review' }));
  await shadows;
  expect(steps[1].effect).toBe(effect);
});

test('a shadow is still asked when the caller has hung up, and has nothing to disagree with', async () => {
  const { engine, context } = await chainOver(
    { old: { authorize: () => allow() }, next: { authorize: () => deny('no') } },
    { authorization: [{ plugin: 'old' }, { plugin: 'next', mode: 'shadow', replaces: 'old' }] },
  );
  const cancellation = new Cancellation();
  cancellation.cancel();
  const { verdict, shadows, steps } = await engine.authorize(PODS, context({ purpose: 'review', cancellation }));
  await shadows;
  expect(verdict).toMatchObject({ result: 'failure', cause: 'cancelled' });
  expect(steps[1]).toMatchObject({ effect: 'shadow', verdict: { result: 'deny' } });
});

test.each([{ reviewsInFlight: 1 }, { bodiesInFlight: 100 }])(
  'past %j shadows are dropped, and reviews go on',
  async (limits) => {
    const ends = [];
    const { engine, context } = await chainOver(
      { old: { authorize: () => allow() }, slow: { authorize: () => new Promise((resolve) => ends.push(resolve)) } },
      { limits, authorization: [{ plugin: 'old' }, { plugin: 'slow', mode: 'shadow' }] },
    );
    const ask = () => engine.authorize(PODS, context({ purpose: 'review', bytes: 60 }));
    const first = await ask();
    expect(await ask()).toMatchObject({
      verdict: { result: 'allow' },
      steps: [{ effect: 'decided' }, { effect: 'dropped' }],
    });
    await expect.poll(() => ends).toHaveLength(1);
    ends[0](allow());
    await first.shadows;
    expect((await ask()).steps[1].effect).toBe('pending');
  },
);

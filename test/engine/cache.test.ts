import fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';
import { cacheKey } from '../../src/engine/verdict-cache.js';
import { allow, authenticated } from '../../src/sdk/index.js';
import { Cancellation } from '../../src/support/cancellation.js';
import { authorizeRequest } from '../support/builtin.js';
import { chainOver } from '../support/fake-chain.js';

const PODS = { verb: 'get', resource: 'pods' };
afterEach(() => vi.useRealTimers());

/** A plugin whose calls the test ends by hand, unless `answer` is given. */
async function setUp({ answer = undefined, cacheable = true, client = {}, ...settings } = {}) {
  const calls = [];
  const authorize = (_, { signal }) =>
    new Promise((resolve) => (calls.push({ resolve, signal }), answer && resolve(answer())));
  const chain = await chainOver(
    { p: { authorize, cacheable, client } },
    { authorization: [{ plugin: 'p' }, { plugin: 'p', mode: 'shadow' }], ...settings },
  );
  return { calls, ...chain };
}

test.each([
  [1000, '5m', 1000],
  [3_600_000, '2s', 2000],
])('cache_for %i ms under maxTtl %s lasts %i ms', async (cacheForMs, maxTtl, lasts) => {
  vi.useFakeTimers({ toFake: ['performance'] });
  const { authorize, calls } = await setUp({
    answer: () => allow('', { cacheForMs }),
    cacheable: false,
    cache: { maxTtl },
  });
  await authorize();
  vi.advanceTimersByTime(lasts - 1);
  expect((await authorize()).cached).toBe(true);
  vi.advanceTimersByTime(1);
  await authorize();
  expect(calls).toHaveLength(2);
});

test.each([
  ['the cache is off', { cache: { maxTtl: '0s' } }, 1000],
  ['the plugin set no cache_for', {}, 0],
  ['the revision is not the current one', { client: { isCurrent: () => false } }, 1000],
])('nothing is kept when %s', async (_, settings, cacheForMs) => {
  const { authorize, calls } = await setUp({ answer: () => allow('', { cacheForMs }), ...settings });
  await authorize();
  await authorize();
  expect(calls).toHaveLength(2);
});

test.each([{ maxEntries: 3 }, { maxSize: 1000 }])('past %j the least recently used goes', async (cache) => {
  const { authorize } = await setUp({ answer: () => allow('', { cacheForMs: 60_000 }), cache });
  for (const user of ['a', 'b', 'c', 'a', 'd']) await authorize(user);
  expect([(await authorize('a')).cached, (await authorize('b')).cached]).toEqual([true, undefined]);
});

function loginsAs(identityOf, cache = {}) {
  const authenticate = ({ token }) => authenticated(identityOf(token), { cacheForMs: 60_000, audiences: ['api'] });
  return chainOver({ p: { authenticate } }, { authentication: [{ plugin: 'p' }], cache });
}

test('a login from the cache is the login that was kept, whatever its text', () => {
  const text = fc.oneof(
    fc.constantFrom('__proto__', '\ufeffann', 'zoë', '管理者', '🔑'),
    fc.string({ unit: 'binary', minLength: 1, maxLength: 80 }),
  );
  const texts = fc.array(text, { maxLength: 4 });
  const identities = fc.record({ username: text, uid: text, groups: texts, extra: fc.dictionary(text, texts) });
  return fc.assert(
    fc.asyncProperty(identities, async (identity) => {
      const { authenticate } = await loginsAs(() => identity);
      const first = await authenticate('the-token-of-somebody', ['api']);
      expect(first.user.username).toBe(identity.username);
      expect(await authenticate('the-token-of-somebody', ['api'])).toEqual({ ...first, cached: true });
    }),
  );
});

test('a login counts against maxSize with all its groups, and one too large to keep is still answered', async () => {
  const { authenticate, engine } = await loginsAs(
    (token) => ({ username: 'ann', groups: Array(Number(token)).fill('g'.repeat(100)) }),
    { maxSize: 50_000 },
  );
  await authenticate('400');
  expect((await authenticate('600')).user.groups).toHaveLength(600);
  expect(engine.caches.authenticate.usage.entries).toBe(1);
  expect(engine.caches.authenticate.usage.bytes).toBeGreaterThan(40_000);
});

test('a verdict that straddles a revision is neither shared with later callers nor kept', async () => {
  const { authorize, calls, clients } = await setUp();
  const before = authorize();
  clients.p.epoch++;
  const after = authorize();
  calls[1].resolve(allow('new'));
  calls[0].resolve(allow('old', { cacheForMs: 60_000 }));
  expect([(await before).reason, (await after).reason]).toEqual(['old', 'new']);
  void authorize();
  expect(calls).toHaveLength(3);
});

test('identical requests share a call, which is cancelled when its last caller leaves', async () => {
  const { authorize, calls } = await setUp();
  const callers = [new Cancellation(), new Cancellation()];
  const verdicts = callers.map((cancellation) => authorize('ann', PODS, { cancellation }));
  expect(calls).toHaveLength(1);
  callers[0].cancel();
  expect([(await verdicts[0]).cause, calls[0].signal.aborted]).toEqual(['cancelled', false]);
  callers[1].cancel();
  expect(calls[0].signal.aborted).toBe(true);
});

test('nothing is shared for a plugin that is not cacheable, or with a caller short of time', async () => {
  const plain = await setUp({ cacheable: false });
  void [plain.authorize(), plain.authorize()];
  const hurried = await setUp();
  void [hurried.authorize('ann', PODS, { deadline: performance.now() + 1000 }), hurried.authorize()];
  expect([plain.calls.length, hurried.calls.length]).toEqual([2, 2]);
});

test('calls in flight never pass the limit, and shadow calls have a budget of their own', () =>
  fc.assert(
    fc.asyncProperty(fc.integer({ min: 1, max: 8 }), fc.integer({ min: 0, max: 30 }), async (callsInFlight, count) => {
      const { engine, context, calls } = await setUp({ limits: { callsInFlight }, cache: { maxTtl: '0s' } });
      const asked = Array.from({ length: count }, (_, index) =>
        engine.authorize(authorizeRequest(`u${index}`, PODS), context({ purpose: 'review' })),
      );
      const admitted = Math.min(callsInFlight, count);
      expect(calls).toHaveLength(admitted);
      // The refused reviews are over, so their shadow calls start while the enforcing budget is still full.
      await Promise.all(asked.slice(admitted));
      await new Promise(setImmediate);
      expect(calls).toHaveLength(admitted + Math.min(callsInFlight, count - admitted));

      for (const { resolve } of calls) resolve(allow());
      const decisions = await Promise.all(asked);
      await new Promise(setImmediate);
      for (const { resolve } of calls) resolve(allow());
      await Promise.all(decisions.map(({ shadows }) => shadows));
      expect(decisions.filter(({ verdict }) => verdict.cause === 'overloaded')).toHaveLength(count - admitted);
      expect(engine.plugins.get('p').callers.map(({ budget }) => budget.used)).toEqual([0, 0]);
    }),
  ));

test('two requests have the same key only if they differ in nothing but the request id', () => {
  const word = fc.constantFrom('', 'a', 'a","a', '__proto__');
  const words = fc.array(word, { maxLength: 2 });
  const parts = {
    username: word,
    uid: word,
    groups: words,
    extra: fc.dictionary(word, words, { maxKeys: 1 }),
    name: word,
    namespace: word,
    values: words,
  };
  const build = ({ name, namespace, values, ...user }) =>
    authorizeRequest(user, { name, namespace, labelSelector: [{ key: 'k', operator: 'In', values }] });
  fc.assert(
    fc.property(fc.record(parts), fc.record(parts), fc.constantFrom(...Object.keys(parts)), (one, other, field) => {
      const same = JSON.stringify(one[field]) === JSON.stringify(other[field]);
      expect(
        cacheKey('p', build(one)) ===
          cacheKey('p', { ...build({ ...one, [field]: other[field] }), requestId: 'other' }),
      ).toBe(same);
    }),
    { numRuns: 1000 },
  );
});

test.each([200, 900])(
  'a caller that comes %i ms after an identical one still gets its whole timeout',
  async (laterMs) => {
    vi.useFakeTimers({ toFake: ['performance', 'setTimeout', 'clearTimeout'] });
    const calls = [];
    const plugin = { cacheable: true, timeout: '1s', authorize: () => new Promise((resolve) => calls.push(resolve)) };
    const { authorize } = await chainOver({ p: plugin }, { authorization: [{ plugin: 'p' }] });
    const first = authorize();
    await vi.advanceTimersByTimeAsync(laterMs);
    const second = authorize();
    await vi.advanceTimersByTimeAsync(999);
    calls.at(-1)(allow());
    expect([(await first).cause, (await second).result]).toEqual(['timeout', 'allow']);
  },
);

test('a kept verdict ends with its revision', async () => {
  const { authorize, clients, calls } = await setUp({ answer: () => allow('', { cacheForMs: 60_000 }) });
  await authorize();
  clients.p.epoch++;
  expect((await authorize()).cached).toBeUndefined();
  expect(calls).toHaveLength(2);
});

test("a verdict is kept only if the plugin's client knows its revision as the current one", async () => {
  const answer = () => ({ ...allow('', { cacheForMs: 60_000 }), revision: 'r1' });
  const { authorize } = await setUp({
    answer,
    client: { calls: { authorize: async () => answer() }, isCurrent: (revision) => revision === 'r1' },
  });
  await authorize();
  expect((await authorize()).cached).toBe(true);
});

test('a plugin that is not cacheable shares no call, even once it has had a verdict kept', async () => {
  const { authorize, calls } = await setUp({ cacheable: false });
  const first = authorize('bob');
  calls[0].resolve(allow('', { cacheForMs: 60_000 }));
  await first;
  void [authorize(), authorize()];
  expect(calls).toHaveLength(3);
});

test('a request does not join a call that has used over half of its time', async () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  const { authorize, calls } = await setUp();
  void authorize();
  vi.advanceTimersByTime(1001);
  void authorize();
  expect(calls).toHaveLength(2);
});

import { describe, expect, test, vi } from 'vitest';
import { Gatekeeper } from '../../../src/fronts/proxy/access.js';
import { CALLER_EXTRA } from '../../../src/kubernetes/model/impersonation.js';
import { keepChecking, RecheckQueue } from '../../../src/fronts/proxy/recheck.js';
import { Denial, unauthorized } from '../../../src/fronts/proxy/refusal.js';
import { requestRound } from '../../../src/fronts/proxy/rule.js';
import {
  abstain,
  allow,
  authenticated,
  deny,
  enriched,
  noOpinion,
  reject,
  toUserInfo,
} from '../../../src/sdk/answers.js';
import { Cancellation } from '../../../src/support/cancellation.js';
import { ask } from '../../support/ask.js';
import { onCleanup } from '../../support/cleanup.js';
import { chainOver } from '../../support/fake-chain.js';
import { bearer, startProxyBeforeMock, STATIC } from '../../support/proxy.js';

const ANN = toUserInfo({ username: 'ann', uid: '1', groups: ['dev', 'ops'] });
const BOB = toUserInfo({ username: 'bob' });
const SECTIONS = { authentication: [{ plugin: 'p', allowReserved: ['system:*'] }], authorization: [{ plugin: 'p' }] };
const fail = () => Promise.reject(new Error('down'));
const statusOf = (promise) =>
  promise.then(
    () => 200,
    ({ status }) => status,
  );

/** `world` says what the plugin and the cluster answer, and a test may change it. */
async function setUp(world = {}, proxy = {}, sections = SECTIONS) {
  const plugin = {
    authenticate: (request) => world.authenticate?.(request) ?? abstain(),
    authorize: (request) => world.authorize?.(request) ?? noOpinion(),
  };
  const { engine } = await chainOver({ p: plugin }, sections);
  const postJson = vi.fn(async (_, { kind, spec }) => {
    const status =
      kind === 'TokenReview'
        ? (world.tokenStatus ?? { authenticated: true, user: { username: 'robot' } })
        : { allowed: world.rbac?.(spec) ?? true };
    return { status: world.clusterCode ?? 201, text: JSON.stringify({ status }) };
  });
  const settings = () => ({ audiences: ['aud'], tokenPassthrough: false, recheck: 1000, ...proxy });
  const closed = new Cancellation();
  const gatekeeper = new Gatekeeper(
    { engine: () => engine, settings, upstream: { postJson } },
    { id: 'id', cancellation: closed },
  );
  return { gatekeeper, postJson, settings, closed };
}

describe('a login', () => {
  test.each([
    [ANN, ['dev', 'ops'], ['dev', 'ops', 'system:authenticated']],
    [BOB, [], ['system:authenticated']],
    [{ username: 'system:serviceaccount:a:b' }, ['system:authenticated'], ['system:authenticated']],
    [{ username: 'system:serviceaccount:a:b', groups: ['g'] }, ['g'], ['g', 'system:authenticated']],
  ])('as %j is passed on with the groups %j, and judged with %j', async ({ username, groups }, sent, judged) => {
    const authenticate = vi.fn(() => authenticated({ username, groups }));
    const { gatekeeper } = await setUp({ authenticate }, { tokenPassthrough: true });
    expect(await gatekeeper.logIn('t')).toMatchObject({
      user: { username, groups: judged },
      impersonate: { username, groups: sent },
    });
    expect(authenticate.mock.calls[0][0]).toMatchObject({ token: 't', audiences: ['aud'] });
  });

  test.each([
    ['nobody knows it', {}, true, 'token', 200],
    ['passthrough is off', {}, false, 'token', 401],
    ['a plugin rejects it', { authenticate: () => reject('no') }, true, 'token', 401],
    ['a plugin fails', { authenticate: fail }, true, 'token', 503],
    ['it starts with a character that a header would lose', {}, true, '\ttoken', 401],
    ['it ends with one', {}, true, 'token\t', 401],
    ['the cluster refuses it', { tokenStatus: { user: { username: 'robot' } } }, true, 'token', 401],
    ['the cluster gives it no name', { tokenStatus: { authenticated: true } }, true, 'token', 401],
    ['the cluster fails', { clusterCode: 500 }, true, 'token', 502],
  ])('by passthrough, when %s', async (_, world, tokenPassthrough, token, status) => {
    const { gatekeeper } = await setUp(world, { tokenPassthrough });
    expect(await statusOf(gatekeeper.logIn(token))).toBe(status);
  });

  test('with no authentication section, needs passthrough', async () => {
    const passing = await setUp({}, { tokenPassthrough: true }, {});
    expect(await passing.gatekeeper.logIn('t')).toEqual({
      user: toUserInfo({ username: 'robot' }),
      impersonate: undefined,
    });
    expect(await statusOf((await setUp({}, {}, {})).gatekeeper.logIn('t'))).toBe(503);
  });
});

describe('--as', () => {
  const caller = { user: ANN, impersonate: ANN };
  const withGroups = (length) => ({ ...BOB, groups: Array.from({ length }, (_, index) => `g${index}`) });

  test('names the caller in an extra, unless the apiserver gets their own token', async () => {
    const { gatekeeper, postJson } = await setUp();
    expect(await gatekeeper.actAs({ user: ANN, impersonate: undefined }, BOB)).toEqual(BOB);
    expect(postJson).not.toHaveBeenCalled();
    const target = toUserInfo({ username: 'bob', extra: { k: ['v'] } });
    expect(await gatekeeper.actAs(caller, target)).toEqual(
      toUserInfo({ username: 'bob', extra: { k: ['v'], 'kube-auth-bridge.io/caller': ['ann'] } }),
    );
  });

  test.each([
    ['1,024 values', {}, withGroups(1023), 200],
    ['more', {}, withGroups(1024), 431],
    ["the proxy's own extra", {}, toUserInfo({ username: 'bob', extra: { [CALLER_EXTRA]: ['x'] } }), 403],
    [
      'a late group that RBAC refuses',
      { rbac: ({ resourceAttributes }) => resourceAttributes.name !== 'g39' },
      withGroups(40),
      403,
    ],
    [
      'a late group that the chain denies',
      { authorize: ({ resource }) => (resource.name === 'g39' ? deny() : allow()) },
      withGroups(40),
      403,
    ],
    ['an allow of the chain that RBAC does not share', { authorize: () => allow(), rbac: () => false }, BOB, 403],
    ['a cluster that fails', { clusterCode: 500 }, BOB, 502],
  ])('with %s', async (_, world, target, status) => {
    expect(await statusOf((await setUp(world)).gatekeeper.actAs(caller, target))).toBe(status);
  });
});

describe('the chain', () => {
  const exec = requestRound({ requestId: 'id', user: ANN, ...ask('get pods/exec a') });

  test.each([
    [allow, noOpinion, 200],
    [allow, deny, 403],
    [fail, deny, 403],
    [deny, fail, 403],
    [allow, fail, 503],
  ])('says %o to get and %o to create', async (toGet, toCreate, status) => {
    const { gatekeeper } = await setUp({
      authorize: ({ resource }) => (resource.verb === 'get' ? toGet() : toCreate()),
    });
    expect(await statusOf(gatekeeper.demand([exec]))).toBe(status);
  });

  test('is left out when there is no authorization section', async () => {
    expect(await statusOf((await setUp({ authorize: () => deny() }, {}, {})).gatekeeper.demand([exec]))).toBe(200);
  });

  test.each([
    ['why', 'why'],
    ['', 'denied by plugin "p"'],
  ])('gives the reason %j as %j', async (reason, shown) => {
    const { gatekeeper } = await setUp({ authorize: () => deny(reason) });
    expect((await gatekeeper.findDenial(exec)).reason).toBe(shown);
  });
});

const changes = { count: 0, listeners: new Set() };
const roomyQueue = () => new RecheckQueue(() => ({ config: { limits: { callsInFlight: 8, reviewsInFlight: 8 } } }));

describe('an open request', () => {
  const loginAs = (more) => () => authenticated({ username: 'ann', uid: '1', groups: ['dev', 'ops'], ...more });

  /** Returns the causes that it has ended with, after each second. */
  async function watch(world, proxy, seconds) {
    vi.useFakeTimers();
    onCleanup(() => vi.useRealTimers());
    const { gatekeeper, settings, closed } = await setUp(world, proxy);
    const [causes, seen] = [[], []];
    const request = { requestId: 'id', user: ANN, actAs: BOB, ...ask('watch pods') };
    keepChecking(
      { token: 't', request },
      { gatekeeper, settings, closed, changes, queue: roomyQueue(), end: (cause) => causes.push(cause) },
    );
    world.hangUp = () => closed.cancel();
    for (world.second = 1; world.second <= seconds; world.second++) {
      await vi.advanceTimersByTimeAsync(1000);
      seen.push(causes.join());
    }
    return seen;
  }

  test.each([
    ['gains a group', loginAs({ groups: ['dev', 'ops', 'new'] }), ''],
    ['loses a group', loginAs({ groups: ['dev'] }), 'login'],
    ['has another name', loginAs({ username: 'other' }), 'login'],
    ['has another uid', loginAs({ uid: '2' }), 'login'],
    ['is rejected', () => reject('no'), 'login'],
  ])('whose login %s', async (_, authenticate, cause) => {
    expect(await watch({ authenticate }, { recheckLogin: true }, 2)).toEqual([cause, cause]);
    expect(await watch({ authenticate }, { recheckLogin: false }, 1)).toEqual(['']);
  });

  test('is judged with the groups that the login has now', async () => {
    const world = {
      authenticate: loginAs({ groups: ['dev', 'ops', 'new'] }),
      authorize: ({ user }) => (user.groups.includes('new') ? deny() : allow()),
    };
    expect(await watch(world, { recheckLogin: true }, 1)).toEqual(['denied']);
  });

  test('ends at the third failure in a row', async () => {
    const world = { authorize: () => (world.second === 3 ? allow() : fail()) };
    expect(await watch(world, {}, 7)).toEqual(['', '', '', '', '', 'failure', 'failure']);
  });

  test.each([allow, deny])(
    'is asked about no more once its client has left during a check that says %o',
    async (answer) => {
      const world = { authorize: vi.fn(() => (world.hangUp(), answer())) };
      expect(await watch(world, {}, 3)).toEqual(['', '', '']);
      expect([world.authorize.mock.calls.length, vi.getTimerCount()]).toEqual([1, 0]);
    },
  );
});

test('a bug during a recheck counts as a failure, and a client that has left is not checked', async () => {
  vi.useFakeTimers();
  onCleanup(() => vi.useRealTimers());
  const [staying, leaving] = [new Cancellation(), new Cancellation()].map((closed) => {
    const options = {
      gatekeeper: { demand: vi.fn(() => Promise.reject(new TypeError('bug'))) },
      settings: () => ({ recheck: 1000 }),
      closed,
      changes,
      queue: roomyQueue(),
      end: vi.fn(),
    };
    keepChecking({ token: 't', request: { requestId: 'id', user: ANN, ...ask('watch pods') } }, options);
    return options;
  });
  leaving.closed.cancel();
  await vi.advanceTimersByTimeAsync(3000);
  expect(staying.end.mock.calls).toEqual([['failure', 'internal error']]);
  expect(leaving.gatekeeper.demand).not.toHaveBeenCalled();
});

test('a change has a stream rechecked at once, also one that came during its admission, and failures then end nothing', async () => {
  vi.useFakeTimers();
  onCleanup(() => vi.useRealTimers());
  const own = { count: 1, listeners: new Set() };
  const demand = vi.fn(() => Promise.reject(new TypeError('restarting')));
  const options = {
    gatekeeper: { demand },
    settings: () => ({ recheck: 60_000 }),
    closed: new Cancellation(),
    end: vi.fn(),
  };
  const request = { requestId: 'id', user: ANN, ...ask('watch pods') };
  keepChecking({ token: 't', request, changesSeen: 0 }, { ...options, changes: own, queue: roomyQueue() });
  for (let times = 0; times < 4; times++) {
    await vi.advanceTimersByTimeAsync(10);
    own.count++;
    own.listeners.forEach((listener) => listener());
  }
  await vi.advanceTimersByTimeAsync(10);
  options.closed.cancel();
  expect([demand.mock.calls.length, options.end.mock.calls, own.listeners.size]).toEqual([5, [], 0]);
});

describe('a failure does not save a stream from a change', () => {
  const request = { requestId: 'id', user: ANN, ...ask('watch pods') };
  const loanOf = (plugin) => ({
    plugin,
    request: { requestId: 'id', user: ANN, lookup: 'ann', username: 'ann' },
    groupPrefix: '',
    groups: ['ops'],
    dataVersion: 'old',
  });
  const loans = [loanOf('jit')];

  async function causesAfterChange(gatekeeper, recheckLogin = false) {
    vi.useFakeTimers();
    onCleanup(() => vi.useRealTimers());
    const causes = [];
    const options = {
      gatekeeper: { demand: async () => undefined, confirmLoans: async () => undefined, ...gatekeeper },
      settings: () => ({ recheck: 600_000, recheckLogin }),
      closed: new Cancellation(),
      changes: { count: 1, listeners: new Set() },
      queue: roomyQueue(),
      end: (cause) => causes.push(cause),
    };
    keepChecking({ token: 't', request, loans, changesSeen: 0 }, options);
    await vi.advanceTimersByTimeAsync(10_000);
    options.closed.cancel();
    return causes;
  }
  const locked = () => Promise.reject(new Denial(request, 'locked', 'locks'));
  const lost = () => Promise.reject(unauthorized('lost'));

  test.each([
    ['a lock, while the login is down', { logIn: fail, demand: locked }, true, 'denied'],
    ["a grant's end, while the login is down", { logIn: fail, confirmLoans: lost }, true, 'login'],
    ["a grant's end, while an authorizer is down", { demand: fail, confirmLoans: lost }, false, 'login'],
    ['a lock, after a timeout', { demand: vi.fn(locked).mockImplementationOnce(fail) }, false, 'denied'],
  ])('%s', async (_, gatekeeper, recheckLogin, cause) => {
    expect(await causesAfterChange(gatekeeper, recheckLogin)).toEqual([cause]);
  });

  test("a grant's end, while an earlier enricher is down", async () => {
    const { engine } = await chainOver(
      { p: { authenticate: () => abstain() }, ldap: { enrich: fail }, jit: { enrich: () => enriched({}) } },
      { authentication: [{ plugin: 'p', enrich: [{ plugin: 'ldap' }, { plugin: 'jit' }] }] },
    );
    const gatekeeper = new Gatekeeper({ engine: () => engine }, { id: 'id', cancellation: new Cancellation() });
    expect(await statusOf(gatekeeper.confirmLoans([loanOf('ldap'), ...loans]))).toBe(401);
    expect(await statusOf(gatekeeper.confirmLoans([loanOf('ldap')]))).toBe(503);
  });
});

test("a change ends a reply from a pod's own server, which may never end by itself", async () => {
  const { proxy, upstream } = await startProxyBeforeMock({
    config: { proxy: { recheck: '10m' } },
    files: { 'rules.yaml': { rules: [] } },
  });
  upstream.handle = (_, response) => response.write('event');
  const { stream } = await proxy.stream2('/api/v1/namespaces/a/pods/b/proxy/events', { headers: bearer('ann') });
  stream.resume();
  const rule = { effect: 'deny', users: ['ann'], verbs: ['*'], apiGroups: ['*'], resources: ['*'] };
  await proxy.write({ 'rules.yaml': { rules: [rule] } });
  await expect.poll(() => stream.closed).toBe(true);
});

test('a running bridge warns while a locked user could get past its locks', async () => {
  const plugins = { local: STATIC, locks: { builtin: 'locks' } };
  const config = { plugins, kubernetes: { kubeconfig: 'missing.kubeconfig' }, authorization: [{ plugin: 'local' }] };
  const { proxy } = await startProxyBeforeMock({ config, files: { 'rules.yaml': { rules: [] } } });
  expect(proxy.output).toContain('a locked user could get past plugin');
});

test('the rechecks of streams that opened together are spread out', async () => {
  vi.useFakeTimers();
  onCleanup(() => vi.useRealTimers());
  const gatekeeper = { demand: vi.fn(() => Promise.resolve()) };
  const options = { gatekeeper, settings: () => ({ recheck: 1000 }), changes, queue: roomyQueue() };
  const request = { requestId: 'id', user: ANN, ...ask('watch pods') };
  for (let n = 0; n < 200; n++) keepChecking({ token: 't', request }, { ...options, closed: new Cancellation() });
  const counts = [];
  for (const ms of [499, 250, 251]) {
    await vi.advanceTimersByTimeAsync(ms);
    counts.push(gatekeeper.demand.mock.calls.length);
  }
  expect(counts).toEqual([0, expect.toSatisfy((count) => count > 40 && count < 160), 200]);
});

test("one user's many slow rechecks do not all come before another user's", async () => {
  vi.useFakeTimers();
  onCleanup(() => vi.useRealTimers());
  const queue = roomyQueue();
  const open = (user, demand, end) =>
    keepChecking(
      { token: 't', request: { requestId: 'id', user, ...ask('watch pods') } },
      { gatekeeper: { demand }, settings: () => ({ recheck: 1000 }), changes, queue, closed: new Cancellation(), end },
    );
  for (let n = 0; n < 100; n++) open(BOB, () => new Promise((resolve) => setTimeout(resolve, 2000)));
  await vi.advanceTimersByTimeAsync(1000);
  const demand = vi.fn(() => Promise.resolve());
  open(ANN, demand);
  await vi.advanceTimersByTimeAsync(5000);
  expect(demand).toHaveBeenCalled();
});

/** Each test fails when one guard of the proxy is taken out. */
import { buffer, json } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { abstain, authenticated, deny, noOpinion, reject } from '../../../src/sdk/index.js';
import { onePlugin } from '../../support/local-bridge.js';
import { startSdkPlugin } from '../../support/plugins.js';
import { bearer, startProxyBeforeMock } from '../../support/proxy.js';

const PODS = '/api/v1/pods';
const CAN_I = '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews';
const AS_BOB = { ...bearer('ann'), 'impersonate-user': 'bob' };

/** The cluster knows every token, and its RBAC allows every `--as`, until a test changes `world`. */
async function start(settings = {}) {
  const world = { groups: ['dev', 'ops'], isDenied: () => false, rbacAllows: () => true, forwarded: [] };
  const { address } = await startSdkPlugin({
    authenticate({ token }) {
      if (token === 'revoked') return reject('it was revoked');
      return token === 'ann' ? authenticated({ username: 'ann', groups: world.groups }) : abstain();
    },
    authorize: ({ user, resource }) => (world.isDenied(user.username, resource) ? deny('no') : noOpinion()),
  });
  const config = onePlugin({ endpoint: address }, { proxy: settings });
  const { proxy, upstream } = await startProxyBeforeMock({ config });
  upstream.handle = async (request, response) => {
    const answer = (status) => response.writeHead(201).end(JSON.stringify({ status }));
    if (request.url.endsWith('/tokenreviews')) return answer({ authenticated: true, user: { username: 'robot' } });
    if (request.url.endsWith('/subjectaccessreviews')) {
      return answer({ allowed: world.rbacAllows((await json(request)).spec) });
    }
    world.forwarded.push(request.headers);
    return request.url.includes('watch') ? response.flushHeaders() : response.end('{}');
  };
  await proxy.ready();
  const codeOf = async (headers, target = PODS, more = {}) => (await proxy.send(target, { headers, ...more })).code;
  return { proxy, world, codeOf };
}

test('a token that a plugin rejected is not passed through, though the cluster knows it', async () => {
  const { world, codeOf } = await start({ tokenPassthrough: true });
  expect([await codeOf(bearer('revoked')), await codeOf(bearer('unknown'))]).toEqual([401, 200]);
  expect(world.forwarded.map(({ authorization }) => authorization)).toEqual(['Bearer unknown']);
});

test('no token is passed through unless the configuration says so', async () => {
  const { codeOf } = await start();
  expect(await codeOf(bearer('unknown'))).toBe(401);
});

test('a deny binds a token that is passed through', async () => {
  const { world, codeOf } = await start({ tokenPassthrough: true });
  world.isDenied = (user) => user === 'robot';
  expect(await codeOf(bearer('unknown'))).toBe(403);
});

test('only the proxy sets the extra that names the caller', async () => {
  const { world, codeOf } = await start();
  const header = 'impersonate-extra-kube-auth-bridge.io%2fcaller';
  expect([await codeOf({ ...AS_BOB, [header]: 'carl' }), await codeOf(AS_BOB)]).toEqual([403, 200]);
  expect(world.forwarded).toMatchObject([{ 'impersonate-user': 'bob', [header]: 'ann' }]);
});

test.each(['users', 'groups', 'uids', 'userextras'])('--as needs both RBAC and the chain, for %s', async (kind) => {
  const { world, codeOf } = await start();
  const headers = { ...AS_BOB, 'impersonate-group': 'g', 'impersonate-uid': '1', 'impersonate-extra-a': 'b' };
  world.rbacAllows = ({ user, resourceAttributes }) => user !== 'ann' || resourceAttributes.resource !== kind;
  expect(await codeOf(headers)).toBe(403);
  world.rbacAllows = () => true;
  world.isDenied = (user, { resource }) => user === 'ann' && resource === kind;
  expect(await codeOf(headers)).toBe(403);
  expect(world.forwarded).toEqual([]);
  world.isDenied = () => false;
  expect(await codeOf(headers)).toBe(200);
});

test.each(['ann', 'bob'])('when ann acts as bob, a deny for %s binds the request and auth can-i', async (denied) => {
  const { proxy, world, codeOf } = await start();
  world.isDenied = (user, { resource }) => user === denied && resource === 'pods';
  expect(await codeOf(AS_BOB)).toBe(403);
  const body = JSON.stringify({ spec: { resourceAttributes: { verb: 'get', resource: 'pods' } } });
  const review = await proxy.send(CAN_I, { method: 'POST', headers: AS_BOB, body });
  expect([review.json.status.denied, world.forwarded]).toEqual([true, []]);
});

test.each([
  ['create', 'GET', `${PODS}/a/exec`, {}],
  ['get', 'POST', `${PODS}/a/attach`, {}],
  ['create', 'GET', `${PODS}/a/portforward`, {}],
  ['create', 'PUT', `${PODS}/a`, {}],
  ['create', 'PATCH', `${PODS}/a`, { 'content-type': 'application/apply-patch+yaml' }],
])('a deny of %s stops %s %s, which could amount to it', async (denied, method, target, headers) => {
  const { world, codeOf } = await start();
  world.isDenied = (_, { verb }) => verb === denied;
  expect(await codeOf({ ...bearer('ann'), ...headers }, target, { method })).toBe(403);
  expect(await codeOf(bearer('ann'), `${PODS}/a`, { method: 'PATCH' })).toBe(200);
});

test("TRACE, which would show the proxy's credential, is never forwarded", async () => {
  const { codeOf } = await start();
  expect(await codeOf(bearer('ann'), '/api', { method: 'TRACE' })).toBe(405);
});

test.each([
  ['loses a group', 'login', (world) => (world.groups = ['dev', 'new'])],
  ['is denied the request', 'denied', (world) => (world.isDenied = (user) => user === 'bob')],
  ['may no longer use --as', 'denied', (world) => (world.isDenied = (_, { verb }) => verb === 'impersonate')],
])('an open watch ends when its user %s', async (_, cause, change) => {
  const { proxy, world } = await start({ recheck: '20ms', recheckLogin: true });
  const { stream } = await proxy.stream2(`${PODS}?watch=1`, { headers: AS_BOB });
  const ended = expect(buffer(stream)).rejects.toThrow();
  change(world);
  await expect.poll(() => proxy.metric('proxy_streams_ended_total', { cause }), { timeout: 10_000 }).toBe(1);
  await ended;
});

test('an answer to a TokenReview that has no status is a fault of the apiserver, and not of the token', async () => {
  const { proxy } = await startProxyBeforeMock({ config: { proxy: { tokenPassthrough: true } } });
  expect((await proxy.send(PODS, { headers: bearer('unknown') })).code).toBe(502);
});

import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { abstain, allow, authenticated, deny, noOpinion, PluginError, reject } from '../../../src/sdk/index.js';
import { startBridge } from '../../support/bridge.js';
import { startSdkPlugin } from '../../support/plugins.js';
import { accessReview, tokenReview } from '../../support/webhook-client.js';

const PODS = { verb: 'get', resource: 'pods' };
let bridge, seen, authenticate, authorize;

beforeAll(async () => {
  const record = (handler) => (request, context) => (seen.push(request), handler()(request, context));
  const first = await startSdkPlugin({ authenticate: record(() => authenticate), authorize: record(() => authorize) });
  const second = await startSdkPlugin({ authorize: ({ user }) => (user.username === 'lucky' ? allow() : noOpinion()) });
  bridge = await startBridge({
    plugins: { first: { endpoint: first.address, timeout: '10m' }, second: { endpoint: second.address } },
    authentication: [{ plugin: 'first', match: { tokenPrefix: ['acme_'] } }],
    authorization: [{ plugin: 'first' }, { plugin: 'second' }],
  });
});
beforeEach(() => {
  seen = [];
  authenticate = ({ token }) => (token === 'acme_good' ? authenticated({ username: 'ann' }) : reject('no such token'));
  authorize = () => allow('because');
});
const failWith = (code) => () => {
  throw new PluginError(code, 'inner detail');
};

describe.each(['v1', 'v1beta1'])('a %s review', (version) => {
  test.each(['acme_good', 'acme_bad'])('of the token %s is answered in its own version', async (token) => {
    const { json } = await bridge.post('/authenticate', tokenReview(token, { version }));
    expect(json).toMatchObject({ apiVersion: `authentication.k8s.io/${version}`, kind: 'TokenReview' });
    expect(json.status.authenticated).toBe(token === 'acme_good');
  });

  test.each([
    [allow('because'), { allowed: true, reason: 'because' }],
    [deny('never'), { allowed: false, denied: true, reason: 'never' }],
    [noOpinion('unsure'), { allowed: false }],
  ])('of access is answered in its own version, as one JSON object (%#)', async (answer, status) => {
    authorize = () => answer;
    const { json } = await bridge.post(
      '/authorize?timeout=30s',
      accessReview({ user: 'ann', resourceAttributes: PODS }, version),
    );
    expect(json).toEqual({ apiVersion: `authorization.k8s.io/${version}`, kind: 'SubjectAccessReview', status });
  });

  test('brings every field to the plugin', async () => {
    const requirements = [{ key: 'team', operator: 'Novel', values: ['a', 'b'] }];
    const spec = {
      user: '\ufeffann',
      uid: '7',
      [version === 'v1' ? 'groups' : 'group']: ['dev'],
      extra: JSON.parse('{"__proto__":["x"],"empty":null}'),
      newField: { nested: 1 },
      resourceAttributes: {
        verb: 'list',
        group: 'apps',
        version: 'v1',
        resource: 'deployments',
        subresource: 'scale',
        namespace: 'n',
        name: 'web',
        labelSelector: { requirements },
        fieldSelector: { rawSelector: 'a=b' },
      },
    };
    await bridge.post('/authorize', accessReview(spec, version));
    expect(seen[0].user).toEqual({
      username: '\ufeffann',
      uid: '7',
      groups: ['dev'],
      extra: new Map([
        ['__proto__', { values: ['x'] }],
        ['empty', { values: [] }],
      ]),
    });
    expect(seen[0].resource).toEqual({
      verb: 'list',
      apiGroup: 'apps',
      apiVersion: 'v1',
      resource: 'deployments',
      subresource: 'scale',
      namespace: 'n',
      name: 'web',
      labelSelector: requirements,
      fieldSelector: [],
    });
  });
});

test('a refused token gets 200 and no error, so that the apiserver caches it', async () => {
  const { code, headers, json } = await bridge.post('/authenticate', tokenReview('acme_bad'));
  expect([code, headers['content-type'], json.status]).toEqual([200, 'application/json', { authenticated: false }]);
});

test("an expired service account token reaches no plugin that it isn't routed to", async () => {
  const payload = Buffer.from('{"iss":"https://kubernetes.default.svc","exp":1}').toString('base64url');
  expect(await bridge.authenticate(`e30.${payload}.c2ln`)).toEqual({ authenticated: false });
  expect(seen).toEqual([]);
});

test.each(['UNAVAILABLE', 'RESOURCE_EXHAUSTED'])(
  'a plugin that is %s gives an error with the audiences, and is then asked again',
  async (code) => {
    const working = authenticate;
    authenticate = failWith(code);
    const status = await bridge.authenticate('acme_good', { audiences: ['vault'] });
    expect(status).toEqual({
      authenticated: false,
      error: expect.stringMatching(/plugin "first" failed.*request id/),
      audiences: ['vault'],
    });
    authenticate = working;
    expect((await bridge.authenticate('acme_good')).authenticated).toBe(true);
  },
);

test('an extra key named __proto__ reaches the apiserver', async () => {
  authenticate = () => authenticated({ username: 'ann', extra: JSON.parse('{"__proto__":["x"]}') });
  expect((await bridge.post('/authenticate', tokenReview('acme_good'))).text).toContain('"extra":{"__proto__":["x"]}');
});

test('wildcards and non-resource requests reach the plugin unchanged', async () => {
  await bridge.decide('ann', { verb: '*', group: '*', resource: '*' });
  await bridge.post('/authorize', accessReview({ groups: ['g'], nonResourceAttributes: { verb: 'get', path: '/x' } }));
  expect(seen).toMatchObject([
    { resource: { verb: '*', apiGroup: '*', resource: '*' } },
    { nonResource: { verb: 'get', path: '/x' } },
  ]);
});

test('a failed authorization gets the one reply that is not retried, and its detail goes to the log alone', async () => {
  authorize = failWith('INVALID_ARGUMENT');
  const { code, headers, json, text } = await bridge.post(
    '/authorize',
    accessReview({ user: 'lucky', resourceAttributes: PODS }),
  );
  expect([code, headers['retry-after'], seen.length]).toEqual([503, undefined, 1]);
  expect(json).toMatchObject({
    kind: 'Status',
    apiVersion: 'v1',
    status: 'Failure',
    code: 503,
    reason: 'ServiceUnavailable',
  });
  expect(json.message).toContain(`plugin "first" failed (plugin_error); request id ${seen[0].requestId}`);
  expect(text).not.toContain('inner detail');
  await expect
    .poll(() => bridge.logs)
    .toContainEqual(expect.objectContaining({ requestId: seen[0].requestId, problem: 'inner detail' }));
});

test("a plugin that hangs fails the review within the request's own timeout, though the next would allow", async () => {
  let signal;
  authorize = (_, context) => ((signal = context.signal), new Promise(() => undefined));
  const { code, json } = await bridge.post(
    '/authorize?timeout=1s',
    accessReview({ user: 'lucky', resourceAttributes: PODS }),
  );
  expect([code, json.message]).toEqual([503, expect.stringContaining('(timeout)')]);
  await expect.poll(() => signal.aborted).toBe(true);
  await expect.poll(() => bridge.decisions.at(-1)?.cause).toBe('timeout');
});

test('a caller that hangs up cancels the call', async () => {
  let signal;
  authenticate = (_, context) => (
    (signal = context.signal),
    new Promise((resolve) => signal.addEventListener('abort', () => resolve(abstain())))
  );
  const { stream, reply } = bridge.open('/authenticate?timeout=10m');
  reply.catch(() => undefined);
  stream.end(JSON.stringify(tokenReview('acme_slow')));
  await expect.poll(() => signal).toBeDefined();
  stream.close(8);
  await expect.poll(() => signal.aborted).toBe(true);
});

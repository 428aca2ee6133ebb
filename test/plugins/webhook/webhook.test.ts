import { expect, test } from 'vitest';
import { toUserInfo } from '../../../src/sdk/answers.js';
import { renderKubeconfig } from '../../../src/setup/kubeconfig.js';
import { createCa, issueLeaf } from '../../../src/setup/pki.js';
import { runBuiltin } from '../../support/builtin.js';
import { startHttpServer } from '../../support/http-server.js';

const PODS = {
  verb: 'list',
  resource: 'pods',
  apiGroup: 'apps',
  labelSelector: [{ key: 'a', operator: 'In', values: ['b'] }],
};
const SIGN = {
  requestId: 'r',
  csrUid: 'uid-1',
  name: 'web',
  signerName: 'example.com/x',
  request: 'PEM',
  usages: ['client auth'],
  duration: { seconds: 600, nanos: 0 },
  requester: toUserInfo({ username: 'ann' }),
};

async function webhookAnswering(reply, config = {}) {
  const seen = [];
  const server = await startHttpServer(
    ({ body, headers, url }) => (seen.push({ json: JSON.parse(body), headers, url }), reply),
  );
  const kubeconfig = renderKubeconfig({ server: `${server}/hook`, caFile: '', user: { token: 'own-secret' } });
  return { seen, ...(await runBuiltin('webhook', { kubeconfig: 'k', ...config }, { files: { k: kubeconfig } })) };
}

test('a login comes back whole, and the question is a v1beta1 TokenReview without credentials in the clear', async () => {
  const { authenticate, seen } = await webhookAnswering([
    201,
    '{"status":{"authenticated":true,"audiences":["a"],"user":{"username":"ann","groups":null,"extra":{"__proto__":["x"]}}}}',
  ]);
  expect(await authenticate('t', ['a'])).toMatchObject({
    outcome: 1,
    audiences: ['a'],
    user: { username: 'ann', extra: new Map([['__proto__', { values: ['x'] }]]) },
  });
  expect(seen[0]).toMatchObject({
    url: '/hook',
    json: { apiVersion: 'authentication.k8s.io/v1beta1', kind: 'TokenReview', spec: { token: 't', audiences: ['a'] } },
  });
  expect(seen[0].headers.authorization).toBeUndefined();
});

test.each([
  [{ status: { authenticated: true, user: { username: 'ann' } } }, 1],
  [{ status: { authenticated: false } }, 2],
  [{}, 2],
])('the TokenReview %j has outcome %i', async (body, outcome) => {
  expect((await (await webhookAnswering([200, body])).authenticate('t')).outcome).toBe(outcome);
});

test.each([
  [
    [200, { status: { authenticated: false, error: 'ldap rejected hunter2', evaluationError: 'ldap rejected' } }],
    'ldap rejected',
  ],
  [[200, { status: { authenticated: 'true', allowed: 'true' } }], 'valid status'],
  [[200, ''], 'valid status'],
  [[401, 'nope'], 'HTTP 401 Unauthorized'],
  [[302, '', { location: '/elsewhere' }], 'HTTP 302'],
  [[200, 'x'.repeat(5 << 20)], 'the reply is over'],
])('a reply with no verdict is a failure (%#)', async (reply, message) => {
  const { authenticate, authorize } = await webhookAnswering(reply);
  await expect(authenticate('hunter2')).rejects.toThrow(message);
  await expect(authenticate('hunter2')).rejects.not.toThrow('hunter2');
  await expect(authorize('ann', PODS)).rejects.toThrow(message);
});

test.each([
  ['v1', 'groups', { allowed: true }, 1],
  ['v1beta1', 'group', { allowed: false, denied: true }, 2],
  ['v1', 'groups', { allowed: false }, 3],
])('a %s access review spells the groups "%s", and %j is decision %i', async (version, key, status, decision) => {
  const { authorize, seen } = await webhookAnswering([200, { status: { ...status, reason: 'why' } }], { version });
  expect(await authorize({ username: 'ann', groups: ['dev'] }, PODS)).toMatchObject({ decision, reason: 'why' });
  expect(seen[0].json.spec).toMatchObject({
    user: 'ann',
    [key]: ['dev'],
    resourceAttributes: { group: 'apps', labelSelector: { requirements: PODS.labelSelector } },
  });
});

test('allowed and denied together never allow', async () => {
  await expect(
    (await webhookAnswering([200, { status: { allowed: true, denied: true } }])).authorize('ann', PODS),
  ).rejects.toThrow('both');
});

test('a signer gets the CSR as an object, and only its certificate is taken', async () => {
  const { sign, seen } = await webhookAnswering([
    200,
    { spec: { x: 1 }, status: { certificate: btoa('CHAIN'), conditions: [{ type: 'Denied' }] } },
  ]);
  expect(await sign(SIGN)).toEqual({ outcome: 1, certificate: 'CHAIN', reason: '' });
  expect(seen[0].json).toMatchObject({
    kind: 'CertificateSigningRequest',
    metadata: { name: 'web', uid: 'uid-1' },
    spec: { request: btoa('PEM'), expirationSeconds: 600, username: 'ann' },
  });
});

test.each([
  [403, { error: { code: 403, message: 'no such key', status: 'PERMISSION_DENIED' } }, 'failure: no such key'],
  [500, { kind: 'Status', message: 'sealed' }, 'failure: sealed'],
  [502, '<html>', 'failure: the webhook answered HTTP 502 Bad Gateway'],
  [401, { error: { message: ' ' } }, 'failure: the webhook answered HTTP 401 Unauthorized'],
  [400, { error: { message: 'bad subject' } }, '2: bad subject'],
  [422, {}, '2: the webhook answered HTTP 422 Unprocessable Entity'],
])("a signer's HTTP %i is reported in its own words", async (status, body, expected) => {
  const { sign } = await webhookAnswering([status, body]);
  expect(
    await sign(SIGN).then(
      ({ outcome, reason }) => `${outcome}: ${reason}`,
      ({ message }) => `failure: ${message}`,
    ),
  ).toBe(expected);
});

test('over TLS it presents its credentials, and follows a rotated token file', async () => {
  const ca = await createCa('ca');
  const client = await issueLeaf(ca, { commonName: 'bridge' });
  const tls = { ...(await issueLeaf(ca, { commonName: 's', hosts: ['127.0.0.1'] })), ca: ca.cert, requestCert: true };
  const server = await startHttpServer(
    ({ headers }) => [200, { status: { allowed: true, reason: headers.authorization } }],
    tls,
  );
  const k = {
    'current-context': 'c',
    contexts: [{ name: 'c', context: { cluster: 'x', user: 'u' } }],
    clusters: [{ name: 'x', cluster: { server, 'certificate-authority-data': btoa(ca.cert) } }],
    users: [{ name: 'u', user: { 'client-certificate': 'c.crt', 'client-key': 'c.key', tokenFile: 'token' } }],
  };
  const plugin = await runBuiltin(
    'webhook',
    { kubeconfig: 'k' },
    { files: { k, 'c.crt': client.cert, 'c.key': client.key, token: 'one\r\n' } },
  );
  expect((await plugin.authorize('ann', PODS)).reason).toBe('Bearer one');
  await plugin.write({ token: 'two' });
  await expect.poll(async () => (await plugin.authorize('ann', PODS)).reason).toBe('Bearer two');
});

test.each([
  [(text) => text.replace('https://127.0.0.1', 'http://hook.example'), 'use https'],
  [(text) => text.replace('token: t', 'client-certificate-data: dA=='), 'together'],
  [(text) => text.replace('token:', 'exec:'), 'user.exec'],
  [(text) => text.replace('current-context: default', ''), 'names no context'],
])('a kubeconfig that cannot be honoured is refused at load (%#)', async (edit, message) => {
  const k = edit(renderKubeconfig({ server: 'https://127.0.0.1:1', caFile: '', user: { token: 't' } }));
  await expect(runBuiltin('webhook', { kubeconfig: 'k' }, { files: { k }, offline: true })).rejects.toThrow(message);
});

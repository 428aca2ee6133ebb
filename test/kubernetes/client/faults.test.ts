/** Faults that a real apiserver does not show on demand. */
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { expect, test, vi } from 'vitest';
import { KubeClient } from '../../../src/kubernetes/client/client.js';
import { Informer } from '../../../src/kubernetes/client/informer.js';
import { renderKubeconfig } from '../../../src/setup/kubeconfig.js';
import { createCa, issueLeaf } from '../../../src/setup/pki.js';
import { writeFiles } from '../../../src/setup/write-files.js';
import { createLog } from '../../../src/support/log.js';
import { onCleanup, tempDir } from '../../support/cleanup.js';
import { serveOnLoopback } from '../../support/http-server.js';

const ACCOUNTS = '/api/v1/namespaces/ns/serviceaccounts';
const REVIEWS = '/apis/authentication.k8s.io/v1/tokenreviews';
const resource = { apiVersion: 'example.com/v1', kind: 'Thing', plural: 'things' };
const thing = (name) => ({ metadata: { name, uid: name, resourceVersion: '1' } });
const reviewOf = (name) => ({
  status: { authenticated: true, user: { username: `system:serviceaccount:ns:${name}` } },
});

/** `answer` returns a body, a failing status, a status with headers, or nothing to leave the reply open. */
async function clientOf(answer, settings = {}) {
  const [dir, ca] = [tempDir(), await createCa('fake CA')];
  const leaf = await issueLeaf(ca, { commonName: 'fake', hosts: ['127.0.0.1'] });
  const { url } = await serveOnLoopback(async (request, response) => {
    const { pathname: path, searchParams: query } = new URL(request.url, 'https://127.0.0.1');
    const body = request.method === 'POST' ? await json(request) : undefined;
    const reply = answer({ path, query, body, token: request.headers.authorization.split(' ')[1] });
    if (typeof reply === 'number') response.writeHead(reply).end(JSON.stringify({ message: `refused ${path}` }));
    else if (Array.isArray(reply)) response.writeHead(...reply).end();
    else if (reply) response.end(JSON.stringify(reply));
    else response.flushHeaders();
  }, leaf);
  await writeFiles(dir, {
    ca: ca.cert,
    config: renderKubeconfig({ server: url, caFile: 'ca', user: { token: 'base' } }),
  });
  const lifetime = new AbortController();
  onCleanup(() => lifetime.abort());
  const kubernetes = { kubeconfig: join(dir, 'config'), ...settings };
  return new KubeClient('me', { kubernetes, log: createLog('silent'), signal: lifetime.signal });
}

/** The token that a request carries, when tokens are issued as t1, t2... and `routes` override the rest. */
async function tokenInUse(routes) {
  let issued = 0;
  const all = {
    [`${ACCOUNTS}/me`]: () => ({}),
    [`${ACCOUNTS}/me/token`]: () => ({
      status: { token: `t${++issued}`, expirationTimestamp: '2999-01-01T00:00:00Z' },
    }),
    '/echo': ({ token }) => ({ token }),
    ...routes,
  };
  const client = await clientOf((request) => all[request.path](request), { serviceAccountNamespace: 'ns' });
  return (await client.send({ path: '/echo' })).token;
}

test('a token that is not valid, or is valid for another account, is replaced', async () => {
  const reviews = { t1: { status: {} }, t2: reviewOf('me2'), t3: reviewOf('me') };
  expect(await tokenInUse({ [REVIEWS]: ({ body }) => reviews[body.spec.token] })).toBe('t3');
});

test('where no review can be run, only a 401 from /apis makes a token invalid', async () => {
  expect(await tokenInUse({ [REVIEWS]: () => 403, '/apis': ({ token }) => (token === 't1' ? 401 : 403) })).toBe('t2');
});

test('the search for a valid token has a time limit', async () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  onCleanup(() => vi.useRealTimers());
  const review = () => {
    vi.advanceTimersByTime(6000);
    return { status: {} };
  };
  await expect(tokenInUse({ [REVIEWS]: review })).rejects.toThrow(/ns\/me: no token .* was valid/);
});

test('a refusal to create the namespace is tolerated', async () => {
  const create = vi.fn().mockReturnValueOnce(404).mockReturnValue({});
  const routes = { [`${ACCOUNTS}/me`]: () => 404, [ACCOUNTS]: create, '/api/v1/namespaces': () => 403 };
  expect(await tokenInUse({ ...routes, [REVIEWS]: () => reviewOf('me') })).toBe('t1');
});

test('an informer waits as long as Retry-After says', async () => {
  const times = [];
  const client = await clientOf(() => (times.push(performance.now()), [429, { 'retry-after': '1' }]));
  new Informer({ client, resource, onChange: () => undefined }).start();
  await expect.poll(() => times.length).toBe(2);
  expect(times[1] - times[0]).toBeGreaterThan(990);
});

test('a list counts only when its last page is in, and a 410 leads to a new one', async () => {
  const replies = [
    { metadata: { resourceVersion: '1', continue: 'next' }, items: [thing('a')] },
    { metadata: { resourceVersion: '1' }, items: [thing('b')] },
    { type: 'ERROR', object: { code: 410, message: 'too old' } },
    { metadata: { resourceVersion: '9' }, items: [thing('b'), thing('c')] },
  ];
  const asked = [];
  const client = await clientOf(({ query }) => {
    asked.push(query.get('continue') ?? query.get('resourceVersion'));
    return replies.shift();
  });
  const batches = [];
  const onChange = (changes) => batches.push(changes.map(({ name, object }) => (object ? '+' : '-') + name).join(' '));
  new Informer({ client, resource, onChange }).start();
  await expect.poll(() => asked).toEqual([null, 'next', '1', null, '9']);
  expect(batches).toEqual(['+a +b', '-a +c']);
});

test.each([
  [true, []],
  [false, ['a']],
])('with emptyWhenRemoved %s, the removal of the resource leaves %j', async (emptyWhenRemoved, left) => {
  const replies = [{ metadata: { resourceVersion: '1' }, items: [thing('a')] }];
  const client = await clientOf(() => replies.shift() ?? 404);
  const onProblem = vi.fn();
  const informer = new Informer({ client, resource, emptyWhenRemoved, onChange: () => undefined, onProblem });
  informer.start();
  await expect.poll(() => onProblem.mock.lastCall?.[0]).toMatch(/apply its CustomResourceDefinition/);
  expect([...informer.objects.keys()]).toEqual(left);
});

test('large objects are listed in smaller pages, and none is lost', async () => {
  const things = Array.from({ length: 30 }, (_, n) => ({ ...thing(`t${n}`), spec: 'x'.repeat(n === 25 ? 5e6 : 15e4) }));
  const limits = [];
  const client = await clientOf(({ query }) => {
    if (query.has('watch')) return undefined;
    const [from, limit] = [Number(query.get('continue')), Number(query.get('limit'))];
    limits.push(limit);
    const next = from + limit < things.length ? String(from + limit) : undefined;
    return { metadata: { resourceVersion: '1', continue: next }, items: things.slice(from, from + limit) };
  });
  const informer = new Informer({ client, resource, onChange: () => undefined });
  informer.start();
  await expect.poll(() => informer.synced).toBe(true);
  expect([...informer.objects.keys()]).toEqual(things.map(({ metadata }) => metadata.name));
  expect([...new Set(limits)]).toEqual([500, 100, 20, 4, 1]);
});

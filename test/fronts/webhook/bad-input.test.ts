import { once } from 'node:events';
import { connect } from 'node:tls';
import fc from 'fast-check';
import { Agent, request } from 'undici';
import { afterEach, beforeAll, expect, test } from 'vitest';
import { accessReview as accessCodec, tokenReview as tokenCodec } from '../../../src/fronts/webhook/reviews.js';
import { MalformedReview } from '../../../src/kubernetes/model/json-fields.js';
import { allow, authenticated } from '../../../src/sdk/index.js';
import { createCa, issueLeaf } from '../../../src/setup/pki.js';
import { countKeysOfWidest } from '../../../src/support/json.js';
import { startBridge } from '../../support/bridge.js';
import { onCleanup } from '../../support/cleanup.js';
import { onePlugin } from '../../support/local-bridge.js';
import { startSdkPlugin } from '../../support/plugins.js';
import { accessReview, tokenReview, WebhookClient } from '../../support/webhook-client.js';

const PODS = { verb: 'get', resource: 'pods' };
let bridge;
let calls = 0;

beforeAll(async () => {
  const plugin = await startSdkPlugin({
    authenticate: () => (calls++, authenticated({ username: 'ann' })),
    authorize: () => (calls++, allow()),
  });
  bridge = await startBridge(onePlugin({ endpoint: plugin.address }, { server: { bodyTimeout: '3s' } }));
});
afterEach(async () => {
  expect(calls).toBe(0);
  expect(await bridge.decide('ann')).toBe('allow');
  calls = 0;
  await expect.poll(() => bridge.metric('request_body_bytes')).toBe(0);
});

async function overHttp1(path, body, method = 'POST') {
  const dispatcher = new Agent({ connect: bridge.tls });
  onCleanup(() => dispatcher.destroy());
  const reply = await request(bridge.url + path, {
    method,
    body: typeof body === 'object' ? JSON.stringify(body) : body,
    dispatcher,
  });
  return { code: reply.statusCode, json: await reply.body.json() };
}

test.each([
  ['an empty body', '/authorize', '', 400],
  ['truncated JSON', '/authenticate', JSON.stringify(tokenReview('secret-token')).slice(0, -2), 400],
  ['a JSON string', '/authorize', '"hello"', 400],
  ['null', '/authorize', 'null', 400],
  ['deep nesting', '/authorize', '['.repeat(500_000) + ']'.repeat(500_000), 400],
  ['an unknown version', '/authenticate', tokenReview('secret-token', { version: 'v2' }), 400],
  ['the other kind', '/authorize', tokenReview('secret-token'), 400],
  ['a numeric token', '/authenticate', tokenReview(7), 400],
  ['groups as a string', '/authorize', accessReview({ groups: 'dev', resourceAttributes: PODS }), 400],
  ['a number among the groups', '/authorize', accessReview({ groups: [1], resourceAttributes: PODS }), 400],
  ['no attributes', '/authorize', accessReview({ user: 'ann' }), 400],
  ['both attributes', '/authorize', accessReview({ resourceAttributes: PODS, nonResourceAttributes: {} }), 400],
  ['a body over the limit', '/authenticate', tokenReview('x'.repeat(3 << 20)), 413],
  ['a wrong path', '/other', tokenReview('secret-token'), 404],
])('%s gets a Status over both versions of HTTP', async (_, path, body, code) => {
  for (const reply of [await bridge.post(path, body), await overHttp1(path, body)]) {
    expect(reply).toMatchObject({
      code,
      json: { kind: 'Status', apiVersion: 'v1', status: 'Failure', code, reason: expect.any(String) },
    });
    expect(reply.json.message).not.toContain('secret-token');
  }
});

test('another method gets 405', async () => {
  expect((await overHttp1('/authorize', undefined, 'GET')).code).toBe(405);
  for (const method of ['GET', 'HEAD', 'PUT'])
    expect((await bridge.post('/authorize', '', { ':method': method })).code).toBe(405);
});

test('an empty or oversized token is rejected before any plugin', async () => {
  expect(await bridge.authenticate('')).toEqual({ authenticated: false });
  expect(await bridge.authenticate('é'.repeat(64 * 1024 + 1))).toEqual({ authenticated: false });
});

test('HTTP/1.1 is served', async () => {
  expect((await overHttp1('/authenticate?timeout=30s', tokenReview('t'))).json.status.authenticated).toBe(true);
  calls--;
});

test('abandoned and stalled requests are dropped', async () => {
  const abandoned = bridge.open('/authorize');
  abandoned.reply.catch(() => undefined);
  abandoned.stream.write('{"apiVersion"', () => abandoned.stream.close(8));
  const stalled = bridge.open('/authorize');
  stalled.stream.write('{');

  const http1 = (text) => {
    const socket = connect({ ...bridge.tls, host: '127.0.0.1', port: bridge.port }).on('error', () => undefined);
    socket.resume().write(text);
    return socket;
  };
  const partial = 'POST /authorize HTTP/1.1\r\nHost: x\r\nContent-Length: 100\r\n\r\n{';
  const sockets = [http1(partial).end(), http1(partial), http1('POST /authorize HT'), http1('\0\0garbage\r\n\r\n')];
  await Promise.all(sockets.map((socket) => once(socket, 'close')));
  expect((await stalled.reply).code).toBe(408);
});

test('a caller needs a certificate from the client CA', async () => {
  const stranger = await issueLeaf(await createCa('other'), { commonName: 'kube-apiserver' });
  for (const credentials of [{}, stranger]) {
    await expect(
      new WebhookClient(bridge.url, { ca: bridge.tls.ca, ...credentials }).authenticate('t'),
    ).rejects.toThrow();
  }
});

test('any JSON in any field is either read as text or refused as malformed', () => {
  const anything = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.string(), fc.array(fc.string()));
  const some = (model) => fc.record(model, { requiredKeys: [] });
  const selector = some({ requirements: fc.oneof(anything, fc.array(some({ key: anything, values: anything }))) });
  const resourceAttributes = some({ verb: anything, name: anything, labelSelector: selector });
  const spec = some({
    token: anything,
    audiences: anything,
    user: anything,
    groups: anything,
    extra: anything,
    resourceAttributes,
  });
  const leaves = (value) =>
    value instanceof Object
      ? [...(value instanceof Map ? value.values() : Object.values(value))].flatMap(leaves)
      : [value];
  fc.assert(
    fc.property(spec, (value) => {
      for (const [codec, review] of [
        [accessCodec, accessReview(value)],
        [tokenCodec, { ...tokenReview(''), spec: value }],
      ]) {
        let decoded;
        try {
          decoded = codec.decode(JSON.stringify(review), 'id');
        } catch (error) {
          expect(error).toBeInstanceOf(MalformedReview);
        }
        expect(leaves(decoded).filter((leaf) => leaf !== undefined && typeof leaf !== 'string')).toEqual([]);
      }
    }),
    { numRuns: 1000 },
  );
});

test('extra may have 50,000 keys, and no more', () => {
  const withKeys = (length) => {
    const extra = Object.fromEntries(Array.from({ length }, (_, n) => [`k${n}`, []]));
    const spec = { user: 'ann', extra, resourceAttributes: PODS };
    return JSON.stringify({ apiVersion: 'authorization.k8s.io/v1', kind: 'SubjectAccessReview', spec });
  };
  expect(accessCodec.decode(withKeys(50_000), '').request.user.extra.size).toBe(50_000);
  expect(() => accessCodec.decode(withKeys(50_001), '')).toThrow('spec.extra, has over 50000 keys');
});

test('keys are counted as a parser would find them, whatever the strings hold', () => {
  const text = fc.string({ unit: fc.constantFrom(...'a:{}"\\') });
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof({ maxDepth: 3 }, text, fc.array(tie('value')), fc.dictionary(text, tie('value'))),
  }));
  const widest = (item) =>
    typeof item === 'string'
      ? 0
      : Math.max(Array.isArray(item) ? 0 : Object.keys(item).length, ...Object.values(item).map(widest));
  fc.assert(fc.property(value, (item) => countKeysOfWidest(JSON.stringify(item)) === widest(item)));
});

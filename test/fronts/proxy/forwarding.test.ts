import { once } from 'node:events';
import { connect } from 'node:http2';
import { buffer } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { abstain, allow, authenticated, noOpinion, PluginError, PluginState } from '../../../src/sdk/index.js';
import { keyPairFiles } from '../../../src/setup/init.js';
import { createCa, issueLeaf } from '../../../src/setup/pki.js';
import { onCleanup } from '../../support/cleanup.js';
import { onePlugin } from '../../support/local-bridge.js';
import { startSdkPlugin } from '../../support/plugins.js';
import { bearer, startProxyBeforeMock, SWITCHED, TestProxy, upgradeTo } from '../../support/proxy.js';

const ANN = { headers: bearer('ann') };
const PODS = '/api/v1/pods';
const NO_SECRETS = {
  'rules.yaml': {
    rules: [{ effect: 'deny', users: ['ann'], verbs: ['*'], apiGroups: [''], resources: ['secrets'], reason: 'no' }],
  },
};
const holdOpen = (_, response) => response.flushHeaders();
const pollCode = (proxy, options = ANN) => expect.poll(async () => (await proxy.send(PODS, options)).code);

describe.each([1, 2])('over HTTP/%i', (version) => {
  const open = (proxy, ...args) => proxy[`stream${version}`](...args);

  test("the proxy's own answers are Status objects with the right code, and nothing is forwarded", async () => {
    const { proxy, upstream } = await startProxyBeforeMock({ files: NO_SECRETS });
    const cases = [
      [401, PODS, {}],
      [401, '/metrics', {}],
      [401, PODS, bearer('nobody')],
      [401, PODS, { authorization: 'Basic ann' }],
      [403, '/api/v1/secrets', ANN.headers],
      [403, '/api/v1/%73ecrets?watch=1', ANN.headers],
      [403, '/api/v1/namespaces//secrets', ANN.headers],
      [400, '/api/v1/pods/../secrets', ANN.headers],
      [400, PODS, { ...ANN.headers, 'impersonate-uid': '0' }],
      [431, PODS, { ...ANN.headers, 'x-many': Array(2100).fill('a') }],
    ];
    for (const [code, target, headers] of cases) {
      expect(await proxy.send(target, { version, headers }), target).toMatchObject({
        code,
        json: { kind: 'Status', code },
      });
    }
    expect((await proxy.send(PODS, { version, method: 'HEAD' })).code).toBe(401);
    expect((await proxy.send(PODS, { version, method: 'POST', body: 'x'.repeat(3_000_000) })).code).toBe(401);
    const review = '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews';
    expect((await proxy.send(review, { version, ...ANN, method: 'POST', body: 'x'.repeat(70_000) })).code).toBe(413);
    expect(upstream.requests).toEqual([]);
  });

  test('the target and the body go as they came, framed, and only harmless headers go with them', async () => {
    const { proxy, upstream } = await startProxyBeforeMock();
    upstream.handle = (request, response) =>
      request.pipe(response.writeHead(200, { connection: 'x-secret', 'x-secret': '1', warning: 'w' }));
    const [target, body] = [
      '/api/v1/namespaces/a/pods/b/proxy//x/%2F/../y?a=;b',
      `GET /smuggled HTTP/1.1\r\n\r\n${'x'.repeat(2_000_000)}`,
    ];
    const headers = {
      ...ANN.headers,
      'x-real-ip': '1.1.1.1',
      'x-remote-user': 'root',
      origin: 'o',
      ...(version === 1 && { 'transfer-encoding': 'chunked' }),
    };
    const reply = await proxy.send(target, { version, method: 'DELETE', headers, body });
    expect([reply.text === body, reply.headers['x-secret'], reply.headers.warning]).toEqual([true, undefined, 'w']);
    expect(upstream.requests.map(({ url }) => url)).toEqual([target]);
    expect(upstream.requests[0].headers).toMatchObject({
      authorization: 'Bearer token-a',
      'impersonate-user': 'ann',
      origin: 'o',
      'x-forwarded-for': '127.0.0.1',
    });
    expect(Object.keys(upstream.requests[0].headers).join()).not.toMatch(/x-real-ip|x-remote/);
  });

  test("a quiet watch starts at once, and either side's hanging up reaches the other as a failure", async () => {
    const { proxy, upstream } = await startProxyBeforeMock();
    upstream.handle = holdOpen;
    (await open(proxy, `${PODS}?watch=1`, ANN)).stream.destroy();
    await expect.poll(() => upstream.requests[0].socket.destroyed).toBe(true);
    const { stream } = await open(proxy, `${PODS}?watch=1`, ANN);
    upstream.requests[1].socket.destroy();
    await expect(buffer(stream)).rejects.toThrow();
    await expect.poll(() => proxy.metric('proxy_requests_open')).toBe(0);
  });

  test('a client that does not read holds the apiserver back', async () => {
    const { proxy, upstream } = await startProxyBeforeMock();
    const [chunk, total] = [Buffer.alloc(1 << 20), 200];
    let sent = 0;
    upstream.handle = async (request, response) => {
      if (!request.url.endsWith('big')) return response.end();
      for (; sent < total; sent++) if (!response.write(chunk)) await once(response, 'drain');
      response.end();
    };
    const { stream } = await open(proxy, '/big', ANN);
    for (let round = 0; round < 200; round++) await proxy.send('/small', { ...ANN, version: 1 });
    expect(sent).toBeLessThan(50);
    let received = 0;
    for await (const { length } of stream) received += length;
    expect(received).toBe(total * chunk.length);
  });
});

test('an upload that is cut short never looks whole to the apiserver', async () => {
  const { proxy, upstream } = await startProxyBeforeMock();
  const session = connect(proxy.url, proxy.tls);
  onCleanup(() => session.destroy());
  session
    .request({ ':method': 'POST', ':path': PODS, ...ANN.headers })
    .on('error', () => undefined)
    .write('half');
  await expect.poll(() => upstream.requests).toHaveLength(1);
  session.destroy();
  await expect.poll(() => upstream.requests[0].socket.destroyed).toBe(true);
  expect(upstream.requests[0].complete).toBe(false);
});

test("the proxy's token reloads, and its refusal is a 502 and never the user's 401", async () => {
  const { proxy, upstream } = await startProxyBeforeMock();
  upstream.handle = ({ headers }, response) =>
    response.writeHead(headers.authorization === 'Bearer token-b' ? 200 : 401).end();
  expect((await proxy.send(PODS, ANN)).json).toMatchObject({
    code: 502,
    message: expect.stringContaining('own credential'),
  });
  await proxy.write({ 'proxy.token': 'token-b\n' });
  await pollCode(proxy).toBe(200);
  upstream.server.close().closeAllConnections();
  await pollCode(proxy).toBe(502);
});

test("the proxy's client certificate reloads, and a token that passes through goes without it", async () => {
  const pair = async (ca, commonName) => keyPairFiles('client', await issueLeaf(ca, { commonName }));
  const { proxy, upstream } = await startProxyBeforeMock({
    config: { proxy: { tokenPassthrough: true } },
    user: { 'client-certificate': 'pki/client.crt', 'client-key': 'pki/client.key' },
    files: (ca) => pair(ca, 'first'),
  });
  upstream.handle = ({ url, socket, headers }, response) => {
    if (url.endsWith('tokenreviews'))
      return response.writeHead(201).end('{"status":{"authenticated":true,"user":{"username":"robot"}}}');
    response
      .writeHead(headers.authorization ? 401 : 200)
      .end(`${socket.getPeerCertificate().subject?.CN} ${headers['impersonate-user']}`);
  };
  expect((await proxy.send(PODS, ANN)).text).toBe('first ann');
  expect(await proxy.send(PODS, { headers: bearer('theirs') })).toMatchObject({
    code: 401,
    text: 'undefined undefined',
  });
  await proxy.write(await pair(upstream.ca, 'second'));
  await expect.poll(async () => (await proxy.send(PODS, ANN)).text).toBe('second ann');
  await expect.poll(() => upstream.requests[0].socket.destroyed).toBe(true);
});

test("the proxy's serving certificate reloads", async () => {
  const { proxy } = await startProxyBeforeMock();
  const ca = await createCa('next');
  await proxy.write(keyPairFiles('proxy', await issueLeaf(ca, { commonName: 'p', hosts: ['127.0.0.1'] })));
  await pollCode(new TestProxy({ ...proxy, tls: { ca: ca.cert } })).toBe(200);
});

test("the apiserver's refusal to impersonate reaches the user and the log", async () => {
  const { proxy, upstream } = await startProxyBeforeMock();
  const message = 'groups "system:masters" is forbidden: denied by user-impersonation-limitation';
  upstream.handle = (_, response) =>
    response.writeHead(403).end(JSON.stringify({ kind: 'Status', status: 'Failure', message }));
  expect(await proxy.send(PODS, ANN)).toMatchObject({ code: 403, json: { message } });
  await expect.poll(() => proxy.output).toContain('user-impersonation-limitation');
});

test('bytes after an upgrade go nowhere unless the apiserver agrees, and only to the protocols of Kubernetes', async () => {
  const { proxy, upstream } = await startProxyBeforeMock();
  let leaked = '';
  upstream.upgrade = (_, socket) =>
    socket.on('data', (data) => (leaked += data)).write('HTTP/1.1 400 No\r\nContent-Length: 2\r\n\r\nno');
  for (const [protocol, answer] of [
    ['websocket', /^HTTP\/1.1 400[^]*no$/],
    ['h2c', /^HTTP\/1.1 400[^]*"Status"/],
  ]) {
    const peer = await proxy.raw(upgradeTo(protocol, 'GET /api/v1/secrets HTTP/1.1\r\nHost: x\r\n\r\n'));
    await peer.closed;
    expect(peer.received).toMatch(answer);
  }
  await expect.poll(() => upstream.requests[0].socket.readableEnded).toBe(true);
  expect([upstream.requests.length, leaked]).toEqual([1, '']);
});

test("a tunnel's last bytes reach a slow client, though the apiserver closes at once", async () => {
  const { proxy, upstream } = await startProxyBeforeMock();
  const payload = `${'x'.repeat(400_000)}exit 3`;
  upstream.upgrade = (_, socket) =>
    socket.once('data', () => socket.end(payload, () => socket.destroy())).write(SWITCHED);
  const peer = await proxy.raw(upgradeTo('websocket', 'early'));
  peer.socket.pause();
  await expect.poll(() => upstream.requests[0]?.socket.destroyed).toBe(true);
  peer.socket.resume();
  await peer.closed;
  expect(peer.received.endsWith(`\r\n\r\n${payload}`)).toBe(true);
});

async function startWithPlugin(plugin, proxySettings = {}, entry = {}) {
  const authenticate = ({ token }) => (token === 'ann' ? authenticated({ username: 'ann' }) : abstain());
  const { address } = await startSdkPlugin({ authenticate, authorize: () => noOpinion(), ...plugin });
  return startProxyBeforeMock({
    config: onePlugin(
      { endpoint: address },
      {
        proxy: proxySettings,
        authentication: [{ plugin: 'test', ...entry }],
        ...(entry.onFailure && { authorization: [] }),
      },
    ),
  });
}

const fail = () => Promise.reject(new PluginError('UNAVAILABLE', 'private words'));

test.each(['authenticate', 'authorize'])(
  'a failure to %s is a 503 with the request id, also with passthrough',
  async (role) => {
    const { proxy, upstream } = await startWithPlugin({ [role]: fail }, { tokenPassthrough: true });
    const { code, json, headers } = await proxy.send(PODS, ANN);
    expect([code, json.message, upstream.requests]).toEqual([
      503,
      `kube-auth-bridge: plugin "test" failed (unavailable); request id ${headers['audit-id']}`,
      [],
    ]);
  },
);

test('an open watch outlives two failed rechecks, and not three in a row', async () => {
  const script = [allow, fail, fail, allow, fail, fail, fail];
  const { proxy, upstream } = await startWithPlugin({ authorize: () => script.shift()() }, { recheck: '50ms' });
  upstream.handle = holdOpen;
  await expect(buffer((await proxy.stream2(`${PODS}?watch=1`, ANN)).stream)).rejects.toThrow();
  expect([script, await proxy.metric('proxy_streams_ended_total', { cause: 'failure' })]).toEqual([[], 1]);
});

test('without recheckLogin, a revoked token ends nothing that is open', async () => {
  const { proxy, upstream } = await startProxyBeforeMock({ config: { proxy: { recheck: '20ms' } } });
  upstream.handle = (request, response) => (request.url === PODS ? response.end() : response.flushHeaders());
  const { stream } = await proxy.stream2(`${PODS}?watch=1`, ANN);
  await proxy.write({ 'tokens.csv': '' });
  await pollCode(proxy).toBe(401);
  const asked = await proxy.metric('reviews_total', { kind: 'authorization' });
  await expect.poll(() => proxy.metric('reviews_total', { kind: 'authorization' })).toBeGreaterThan(asked + 3);
  expect(stream.destroyed).toBe(false);
});

test('it is not ready until a plugin can verify tokens, even one that may be skipped', async () => {
  const state = new PluginState({ ready: false });
  const { proxy } = await startWithPlugin({ state }, {}, { onFailure: 'skip' });
  expect((await proxy.probe('/readyz')).code).toBe(503);
  state.update({ ready: true });
  await proxy.ready();
});

test('a source that guesses tokens is stopped, and users who share its address are not', async () => {
  const { proxy } = await startProxyBeforeMock({ config: { proxy: { limits: { failedLoginsPerSource: 2 } } } });
  const codes = [];
  for (const token of ['ann', 'a', 'b', 'c', 'ann'])
    codes.push((await proxy.send(PODS, { headers: bearer(token) })).code);
  expect(codes).toEqual([200, 401, 401, 429, 200]);
});

test('each source has a limit on connections and on open requests, which frees up again', async () => {
  const { proxy, upstream } = await startProxyBeforeMock({
    config: { proxy: { limits: { connectionsPerSource: 2, requestsPerSource: 1 } } },
  });
  upstream.handle = (request, response) => (request.url === PODS ? response.end() : response.flushHeaders());
  const { stream } = await proxy.stream2(`${PODS}?watch=1`, ANN);
  expect((await proxy.send(PODS, ANN)).code).toBe(429);
  const [second, third] = [await proxy.raw(), await proxy.raw()];
  await third.closed;
  expect([second.socket.destroyed, await proxy.metric('proxy_refused_connections_total')]).toEqual([false, 1]);
  stream.close();
  second.socket.destroy();
  await pollCode(proxy, { ...ANN, version: 1 }).toBe(200);
});

test('slow and idle clients are dropped, while a quiet watch is pinged and stays', async () => {
  const { proxy, upstream } = await startProxyBeforeMock({
    config: { proxy: { headerTimeout: '1s', idleTimeout: '1s', keepAlive: '100ms' } },
  });
  upstream.handle = holdOpen;
  const watches = [await proxy.stream1(`${PODS}?watch=1`, ANN), await proxy.stream2(`${PODS}?watch=1`, ANN)];
  const pinged = once(proxy.session, 'ping');
  const peers = [
    await proxy.raw(),
    await proxy.raw('GET / HTTP/1.1\r\nHost'),
    await proxy.raw('GET / HTTP/1.1\r\nHost: x\r\n\r\n'),
    await proxy.raw('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n', { ALPNProtocols: ['h2'] }),
  ];
  await Promise.all([pinged, ...peers.map(({ closed }) => closed)]);
  expect(watches.map(({ stream }) => stream.destroyed)).toEqual([false, false]);
});

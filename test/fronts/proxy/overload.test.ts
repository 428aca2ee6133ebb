/** Clients that take more than their share, through a proxy in its own process. */
import { once } from 'node:events';
import { connect } from 'node:http2';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { authenticated, noOpinion } from '../../../src/sdk/index.js';
import { renderKubeconfig } from '../../../src/setup/kubeconfig.js';
import { onCleanup } from '../../support/cleanup.js';
import { onePlugin } from '../../support/local-bridge.js';
import { startSdkPlugin } from '../../support/plugins.js';
import { ProxyProcess } from '../../support/proxy-process.js';
import { bearer, startProxyBeforeMock, SWITCHED, upgradeTo } from '../../support/proxy.js';
import { ca, startServer } from '../../support/relay.js';

const ANN = { headers: bearer('ann') };
const PODS = '/api/v1/pods';
const WATCH = `${PODS}?watch=1`;
const CHUNK = Buffer.alloc(64 * 1024);

const start = (config) => startProxyBeforeMock({ kind: ProxyProcess, config });
const ended = (proxy, cause) => proxy.metric('proxy_streams_ended_total', { cause }).catch(() => 0);

/** Writes for as long as the other side takes it. */
function pour(sink) {
  const write = () => sink.write(CHUNK) && setImmediate(write);
  sink.on('drain', write);
  write();
}

/** Opens requests on one new connection, and reads none of them. */
async function openOn(proxy, localAddress, count, path = WATCH) {
  const session = connect(proxy.url, { ...proxy.tls, localAddress }).on('error', () => undefined);
  onCleanup(() => session.destroy());
  const opened = [];
  while (opened.length < count) {
    const stream = session.request({ ':path': path, ...bearer('ann') }).on('error', () => undefined);
    const [head] = await once(stream, 'response');
    opened.push({ stream, code: head[':status'] });
  }
  return { session, opened };
}

test.each([
  ['HTTP/2', (proxy) => openOn(proxy, '127.0.0.1', 12)],
  ['HTTP/1.1', (proxy) => Promise.all(Array.from({ length: 12 }, () => proxy.stream1(WATCH, ANN)))],
  [
    'a tunnel',
    async (proxy) => {
      for (let count = 0; count < 12; count++) (await proxy.raw(upgradeTo('websocket'))).socket.pause();
    },
  ],
])('past bufferedBytes, unread streams over %s are ended, and one that is read is not', async (_, openUnread) => {
  const { proxy, upstream } = await start({ proxy: { limits: { bufferedBytes: '256KiB' } } });
  let toReader;
  upstream.handle = (_, response) => (toReader ? pour(response) : (toReader = response).flushHeaders());
  upstream.upgrade = (_, socket) => (socket.write(SWITCHED), pour(socket));
  const { stream } = await proxy.stream2(WATCH, ANN);
  const read = text(stream);
  await openUnread(proxy);
  await expect.poll(() => (toReader.write(CHUNK), ended(proxy, 'unread')), { timeout: 60_000 }).toBeGreaterThan(6);
  toReader.end('the end');
  expect((await read).slice(-7)).toBe('the end');
  expect(proxy.output).toContain('proxy.limits.bufferedBytes');
});

test('unread watches are ended, and one that shares their connection to the apiserver is not', async () => {
  let toReader;
  const { url, calls } = await startServer((request, response) => {
    if (request.url !== WATCH) response.writeHead(201).end('{"status":{"allowed":true}}');
    else if (toReader) pour(response);
    else (toReader = response).write('the start');
  });
  const kubeconfig = renderKubeconfig({ server: url, caFile: 'cluster.crt', user: { token: 'proxy' } });
  const { proxy } = await startProxyBeforeMock({
    kind: ProxyProcess,
    config: { proxy: { limits: { bufferedBytes: '256KiB' } } },
    files: { 'cluster.crt': ca.cert, 'upstream.kubeconfig': kubeconfig },
  });
  const read = text((await proxy.stream2(WATCH, ANN)).stream);
  await openOn(proxy, '127.0.0.1', 12);
  const streams = calls.filter(({ request }) => request.url === WATCH).map(({ request }) => request.stream);
  expect(streams.map((stream) => stream?.id)).toEqual(Array.from({ length: 13 }, (_, index) => 2 * index + 1));
  await expect.poll(() => streams.filter(({ closed }) => closed).length).toBeGreaterThan(6);
  toReader.end(' and the end');
  expect(await read).toBe('the start and the end');
  expect(await ended(proxy, 'unread')).toBeGreaterThan(6);
});

test('quiet watches are turned away before they fill the memory, others still get in, and it ends when they leave', async () => {
  const { proxy, upstream } = await start({ proxy: { limits: { memory: '128MiB' } } });
  upstream.handle = (_, response) => response.flushHeaders();
  const { session, opened } = await openOn(proxy, '127.0.0.2', 230);
  const admitted = opened.filter(({ code }) => code === 200);
  expect(admitted.length).toSatisfy((count) => count > 100 && count < 200);
  expect(await text(opened.at(-1).stream)).toContain('proxy.limits.memory');
  expect((await proxy.stream2(WATCH, ANN)).code).toBe(200);
  expect(admitted.filter(({ stream }) => stream.destroyed)).toEqual([]);
  session.destroy();
  await expect.poll(() => proxy.metric('proxy_requests_open')).toBe(1);
  expect((await openOn(proxy, '127.0.0.2', 100)).opened.at(-1).code).toBe(200);
});

test('connections that grow by half-sent headers are closed, and the watches from the same address are not', async () => {
  const { proxy, upstream } = await start({ proxy: { headerTimeout: '5m', limits: { memory: '128MiB' } } });
  upstream.handle = ({ url }, response) => (url === WATCH ? response.flushHeaders() : response.end());
  const { opened } = await openOn(proxy, '127.0.0.1', 40);
  const peers = [];
  // A connection counts for less only once the proxy has seen its login, so some are refused meanwhile.
  while (peers.length < 80) {
    const peer = await proxy.raw(`GET / HTTP/1.1\r\nHost: x\r\nAuthorization: ${ANN.headers.authorization}\r\n\r\n`);
    await expect.poll(() => peer.received !== '' || peer.socket.destroyed).toBe(true);
    if (peer.received.startsWith('HTTP/1.1 200')) peers.push(peer);
    else peer.socket.destroy();
  }
  for (const { socket } of peers) socket.write(`GET / HTTP/1.1\r\nX-Large: ${'x'.repeat(250_000)}`);
  await expect.poll(() => peers.filter(({ socket }) => socket.destroyed).length).toBeGreaterThan(30);
  expect([opened.filter(({ stream }) => stream.destroyed), await ended(proxy, 'memory')]).toEqual([[], 0]);
});

test('rechecks leave room for new requests, and a slow plugin ends no watch', async () => {
  let release;
  const held = new Promise((resolve) => (release = resolve));
  let isSlow = false;
  let rechecks = 0;
  const { address } = await startSdkPlugin({
    authenticate: () => authenticated({ username: 'ann' }),
    async authorize({ resource }) {
      if (resource.verb === 'watch' && isSlow) await (rechecks++, held);
      return noOpinion();
    },
  });
  const limits = { callsInFlight: 16 };
  const { proxy, upstream } = await start(
    onePlugin({ endpoint: address, timeout: '25s' }, { limits, proxy: { recheck: '100ms' } }),
  );
  await proxy.ready();
  upstream.handle = ({ url }, response) => (url === PODS ? response.end('{}') : response.flushHeaders());
  const { opened } = await openOn(proxy, '127.0.0.1', 40);
  isSlow = true;
  await expect.poll(() => rechecks).toBeGreaterThanOrEqual(4);
  for (let count = 0; count < 100; count++) expect((await proxy.send(PODS, ANN)).code).toBe(200);
  release();
  await expect.poll(() => rechecks).toBeGreaterThan(3 * opened.length);
  expect(opened.filter(({ stream, code }) => code !== 200 || stream.destroyed)).toEqual([]);
});

test.each(['pods/b/log', 'pods/b/log?follow=false', 'pods/b/log?follow=0&follow=1', 'services/b/proxy/metrics'])(
  'on SIGTERM %s may finish, and a log that is followed is not waited for',
  async (path) => {
    const { proxy, upstream } = await start({});
    const responses = [];
    upstream.handle = (_, response) => (responses.push(response), response.write('first '));
    const plain = await proxy.stream2(`/api/v1/namespaces/a/${path}`, ANN);
    const followed = await proxy.stream2('/api/v1/namespaces/a/pods/b/log?follow=', ANN);
    const read = text(plain.stream);
    const exited = proxy.child.stop('SIGTERM');
    await expect.poll(() => proxy.session.closed).toBe(true);
    for (let count = 0; count < 20; count++) await proxy.probe('/readyz');
    responses[0].end('last');
    expect(await read).toBe('first last');
    await expect.poll(() => followed.stream.destroyed, { timeout: 10_000 }).toBe(true);
    expect(await exited).toBe(0);
  },
);

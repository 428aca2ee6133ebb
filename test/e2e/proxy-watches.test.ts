/** Watches share HTTP/2 connections to the apiserver. */
import { readdirSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { beforeAll, beforeEach, expect, test } from 'vitest';
import { startCluster } from '../support/cluster.js';
import { startProxyBefore } from '../support/proxy-process.js';
import { bearer } from '../support/proxy.js';

/** Without a version, the apiserver waits for its cache to catch up, which this etcd cannot help it to do. */
const WATCH = '/api/v1/namespaces/default/configmaps?watch=1&resourceVersion=0';
const ADMIN = { headers: bearer('admin') };
let cluster, proxy;

const countOpenFiles = () => readdirSync(`/proc/${proxy.child.process.pid}/fd`).length;

beforeAll(async () => {
  // This is the highest chance that the apiserver takes.
  const flags = ['--goaway-chance=0.02', '--http2-max-streams-per-connection=30'];
  cluster = await startCluster(['--authorization-mode=RBAC', ...flags]);
  await cluster.kubectl('create clusterrolebinding admins --clusterrole=cluster-admin --group=admins');
  proxy = await startProxyBefore(cluster, {}, { 'tokens.csv': 'admin,root,1,admins\nother,šlice,2' });
});
beforeEach(() => expect.poll(async () => (await proxy.send('/api/v1/pods', ADMIN)).code).toBe(200));

test('no watch fails or misses an event, though the apiserver allows few streams and sends GOAWAYs', async () => {
  const watches = [];
  for (let round = 0; round < 12; round++) {
    const open = (_, index) => proxy[index % 2 ? 'stream1' : 'stream2'](WATCH, ADMIN);
    watches.push(...(await Promise.all(Array.from({ length: 35 }, open))));
  }
  const clientConnections = watches.length / 2;
  expect(countOpenFiles() - clientConnections).toBeLessThan(watches.length / 4);
  const seen = watches.map(({ stream }) => {
    const got = { text: '' };
    stream.on('data', (chunk) => (got.text += chunk));
    return got;
  });
  await cluster.kubectl('create configmap news');
  await expect.poll(() => seen.filter((got) => got.text.includes('"news"')).length).toBe(watches.length);
  expect(watches.filter(({ code, stream }) => code !== 200 || stream.destroyed)).toEqual([]);
  for (const { stream } of watches) stream.destroy();
  await expect.poll(() => proxy.metric('proxy_requests_open')).toBe(0);
});

test('the apiserver reads a name that is not ASCII exactly', async () => {
  const { code, json } = await proxy.send(WATCH, { headers: bearer('other') });
  expect([code, json.message]).toEqual([403, expect.stringContaining('User "šlice"')]);
});

test.each([1, 2])('a watch over HTTP/%i that the apiserver ends has a clean end', async (version) => {
  expect((await proxy.send(`${WATCH}&timeoutSeconds=1`, { ...ADMIN, version })).code).toBe(200);
});

test('a watch that the apiserver cuts as it stops fails', async () => {
  const watches = [await proxy.stream1(WATCH, ADMIN), await proxy.stream2(WATCH, ADMIN)];
  const failures = watches.map(({ stream }) => expect(text(stream)).rejects.toThrow());
  await Promise.all([cluster.stop(), ...failures]);
  expect((await proxy.send(WATCH, ADMIN)).code).toBe(502);
});

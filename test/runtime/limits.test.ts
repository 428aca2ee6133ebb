import { connect } from 'node:tls';
import { expect, test } from 'vitest';
import { abstain, allow, authenticated } from '../../src/sdk/index.js';
import { startBridge } from '../support/bridge.js';
import { underLoad } from '../support/load.js';
import { onePlugin } from '../support/local-bridge.js';
import { startPluginProcess } from '../support/plugin-processes.js';
import { socketAddress, startSdkPlugin } from '../support/plugins.js';
import { accessReview, tokenReview } from '../support/webhook-client.js';

function gate() {
  let open;
  return { opened: new Promise((resolve) => (open = resolve)), open };
}

test('at ten times the limit against a hung plugin, the excess is refused at once, memory levels off and service resumes', async () => {
  const LIMIT = 1024;
  const endpoint = socketAddress();
  const plugin = await startPluginProcess('hung', endpoint);
  const bridge = await startBridge(onePlugin({ endpoint, timeout: '10m' }, { decisionLog: undefined }));
  const review = (index) =>
    bridge.post('/authorize?timeout=10m', {
      apiVersion: 'authorization.k8s.io/v1',
      kind: 'SubjectAccessReview',
      spec: { user: `u${index}`, resourceAttributes: {} },
    });
  const send = (count) => Promise.all(Array.from({ length: count }, async (_, index) => (await review(index)).code));

  const held = send(LIMIT);
  await expect.poll(() => bridge.metric('plugin_calls_in_flight')).toBe(LIMIT);
  const memory = [];
  for (let wave = 0; wave < 4; wave++) {
    // With a timeout of ten minutes, a reply shows that nothing waited.
    expect(new Set(await send(9 * LIMIT))).toEqual(new Set([503]));
    memory.push(await bridge.metric('resident_memory_bytes'));
  }
  expect(memory[3]).toBeLessThan(memory[1] * 1.25);
  expect(await bridge.metric('reviews_in_flight')).toBe(LIMIT);

  plugin.process.kill('SIGUSR2');
  expect(new Set(await held)).toEqual(new Set([200]));
  expect(await bridge.decide('ann')).toBe('allow');
});

test('a stuck plugin holds up neither the other kind of review nor tokens that are not routed to it', async () => {
  const { opened, open } = gate();
  const stuck = await startSdkPlugin({ authenticate: () => opened.then(() => abstain()), authorize: () => allow() });
  const well = await startSdkPlugin({ authenticate: () => authenticated({ username: 'ann' }) });
  const config = (limits) => ({
    plugins: { stuck: { endpoint: stuck.address, timeout: '10m' }, well: { endpoint: well.address } },
    authentication: [{ plugin: 'stuck', match: { tokenPrefix: ['junk'] } }, { plugin: 'well' }],
    authorization: [{ plugin: 'stuck' }],
    limits,
  });
  const bridge = await startBridge(config({ callsInFlight: 4, reviewsInFlight: 8 }));
  const held = Promise.all([1, 2, 3, 4].map((index) => bridge.authenticate(`junk${index}`)));
  await expect.poll(() => bridge.metric('plugin_calls_in_flight')).toBe(4);
  expect((await bridge.authenticate('junk5')).error).toContain('(overloaded)');
  expect([(await bridge.authenticate('good')).authenticated, await bridge.decide('ann')]).toEqual([true, 'allow']);

  await bridge.configure(config({ reviewsInFlight: 4 }));
  await expect
    .poll(() => bridge.authenticate('good', { audiences: ['a'] }))
    .toMatchObject({ error: expect.stringContaining('limits.reviewsInFlight'), audiences: ['a'] });
  expect(await bridge.decide('ann')).toBe('allow');
  open();
  expect(
    (await held).map((status) => status.authenticated),
    'a reload lets open reviews finish',
  ).toEqual([true, true, true, true]);
});

test('bodies held for tokens take nothing from authorization', async () => {
  const bridge = await startBridge({
    plugins: {},
    authentication: [],
    authorization: [],
    limits: { bodiesInFlight: '1MiB' },
    server: { bodyTimeout: '10m' },
  });
  const hog = bridge.open('/authenticate');
  hog.reply.catch(() => undefined);
  hog.stream.write('x'.repeat(1_000_000));
  await expect.poll(() => bridge.metric('request_body_bytes')).toBeGreaterThan(1_000_000);
  expect((await bridge.post('/authenticate', tokenReview('x'.repeat(100_000)))).code).toBe(503);
  expect(await bridge.decide('x'.repeat(100_000))).toBe('no_opinion');
});

test('a flood of junk tokens, tiny and huge, fails no authorization and breaks no stream', async () => {
  const plugin = await startSdkPlugin({ authenticate: () => abstain(), authorize: () => allow() });
  const bridge = await startBridge(onePlugin({ endpoint: plugin.address, timeout: '1m' }));
  const junk = ['x', 'y'.repeat(128 * 1024), '<'.repeat(1_000_000), '\u0001'.repeat(100_000)];
  const flood = underLoad(async (index) => JSON.stringify(await bridge.authenticate(junk[index % junk.length])), 48);
  const work = underLoad((index) => bridge.decide(`u${index}`));
  await Promise.all([flood.advance(300), work.advance(100)]);
  expect([await flood.stop(), await work.stop()]).toEqual([['{"authenticated":false}'], ['allow']]);
});

test('thousands of callers who hang up take no other review with them', async () => {
  const endpoint = socketAddress();
  const plugin = await startPluginProcess('hung', endpoint);
  const bridge = await startBridge(onePlugin({ endpoint, timeout: '10m' }, { limits: { callsInFlight: 2048 } }));
  const patient = bridge.decide('ann');
  const hasty = Array.from({ length: 1500 }, () => bridge.open('/authorize'));
  for (const { stream, reply } of hasty) {
    reply.catch(() => undefined);
    stream.end(JSON.stringify(accessReview({ resourceAttributes: {} })));
  }
  await expect.poll(() => bridge.metric('reviews_in_flight')).toBe(1501);
  for (const { stream } of hasty) stream.close(8);
  await expect.poll(() => bridge.metric('reviews_in_flight')).toBe(1);
  plugin.process.kill('SIGUSR2');
  expect(await patient).toBe('allow');
});

test('pipelined requests whose caller leaves hold nothing', async () => {
  const endpoint = socketAddress();
  await startPluginProcess('hung', endpoint);
  const bridge = await startBridge(onePlugin({ endpoint, timeout: '10m' }));
  const body = JSON.stringify(accessReview({ resourceAttributes: {} }));
  const socket = connect({ ...bridge.tls, host: '127.0.0.1', port: bridge.port });
  socket.write(
    `POST /authorize?timeout=10m HTTP/1.1\r\nHost: x\r\nContent-Length: ${body.length}\r\n\r\n${body}`.repeat(20),
  );
  await expect.poll(() => bridge.metric('reviews_in_flight')).toBe(20);
  socket.destroy();
  await expect
    .poll(async () => [await bridge.metric('reviews_in_flight'), await bridge.metric('request_body_bytes')])
    .toEqual([0, 0]);
});

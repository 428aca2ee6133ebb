import { PassThrough } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FramedStream } from '../../../src/fronts/proxy/framed-stream.js';
import { parseFailureStatus } from '../../../src/fronts/proxy/reply-status.js';
import { findWatchFormat } from '../../../src/fronts/proxy/watch-formats.js';
import { createWebSocketFormat } from '../../../src/fronts/proxy/websocket-format.js';
import { parseTarget } from '../../../src/kubernetes/model/target.js';
import { bearer, startProxyBeforeMock, SWITCHED, upgradeTo } from '../../support/proxy.js';

const ENDING = { code: 403, message: 'long', brief: 'é'.repeat(200), requestId: 'id' };
const POD = '/api/v1/namespaces/a/pods/b';
const webSocket = (subresource, protocol) =>
  createWebSocketFormat(parseTarget('GET', `${POD}/${subresource}`), {}, { 'sec-websocket-protocol': protocol });

const size = fc.oneof(fc.nat(3), fc.integer({ min: 124, max: 128 }), fc.integer({ min: 65_534, max: 65_537 }));

function withLength(length, bytes) {
  const head = Buffer.alloc(8);
  head.writeUInt32BE(length, 4);
  return head.subarray(8 - bytes);
}

function frame(first, length) {
  const [code, bytes] = length < 126 ? [length, 0] : length < 65_536 ? [126, 2] : [127, 8];
  return Buffer.concat([Buffer.from([first, code]), withLength(length, bytes), Buffer.alloc(length, 0x88)]);
}

/** A whole frame, or two fragments with a ping between them. */
const webSocketMessage = fc.oneof(
  size.map((length) => frame(0x82, length)),
  fc.tuple(size, size).map(([one, two]) => Buffer.concat([frame(0x02, one), frame(0x89, 0), frame(0x80, two)])),
);

test.each([
  [
    'JSON',
    () => findWatchFormat({ 'content-type': 'application/json' }),
    size.map((length) => Buffer.from(`${'x'.repeat(length)}\n`)),
  ],
  [
    'protobuf',
    () => findWatchFormat({ 'content-type': 'application/vnd.kubernetes.protobuf;stream=watch' }),
    size.map((length) => Buffer.concat([withLength(length, 4), Buffer.alloc(length, 1)])),
  ],
  ['a WebSocket', () => webSocket('exec', 'v5.channel.k8s.io'), webSocketMessage],
])('%s gets the whole of a message that has begun, no later one, and then the reason', (_, createFormat, message) =>
  fc.assert(
    fc.asyncProperty(
      fc.array(message, { minLength: 1, maxLength: 4 }),
      fc.array(
        fc.oneof(
          fc.integer({ min: 1, max: 4 }),
          size.map((length) => length + 1),
        ),
      ),
      fc.nat(),
      async (messages, lengths, moment) => {
        const whole = Buffer.concat(messages);
        let at = 0;
        const chunks = [...lengths, Infinity].map((length) => whole.subarray(at, (at += length)));
        const early = chunks.splice(0, moment % (chunks.length + 1));
        const [from, to] = [new PassThrough(), new PassThrough({ highWaterMark: 1 << 20 })];
        const stream = new FramedStream(from, from.pipe(to), createFormat());
        for (const chunk of early) from.write(chunk);
        await new Promise(setImmediate);
        stream.end(ENDING);
        for (const chunk of chunks) from.write(chunk);

        const begun = Buffer.concat(early).length;
        const kept = messages.filter((_, index) => Buffer.concat(messages.slice(0, index)).length < begun);
        return (await buffer(to)).equals(Buffer.concat([...kept, createFormat().encode(ENDING)]));
      },
    ),
  ),
);

test.each([
  ['exec', 'v4.channel.k8s.io', '\x82', '\x03{"kind":"Status"'],
  ['attach', undefined, '\x82', '\x03long'],
  ['exec', 'base64.channel.k8s.io', '\x81', `3${btoa('long')}`],
  ['portforward', 'v4.channel.k8s.io', '\x88', '\x03\xf0'],
  ['log', 'binary.k8s.io', '\x88', '\x03\xf0'],
])('%s with %s gets the reason in its own form', (subresource, protocol, first, payload) => {
  const bytes = webSocket(subresource, protocol).encode(ENDING);
  expect(bytes.toString('latin1', 0, 1)).toBe(first);
  expect(bytes.toString('latin1', 2, 2 + payload.length)).toBe(payload);
  const close = bytes.subarray(bytes.lastIndexOf(0x88));
  expect([close[1], close.toString('utf8', 4)]).toEqual([125, `${'é'.repeat(54)}; request id id`]);
});

test('nothing is added to a watch that is compressed, or in a form that is not known', () => {
  expect(findWatchFormat({ 'content-type': 'application/json', 'content-encoding': 'gzip' })).toBeUndefined();
  expect(findWatchFormat({ 'content-type': 'application/cbor-seq' })).toBeUndefined();
});

test('no body makes the reading of a Status throw', () => {
  const body = fc.tuple(fc.constantFrom('', '{', 'k8s\0'), fc.uint8Array());
  fc.assert(fc.property(body, ([start, rest]) => !parseFailureStatus(Buffer.concat([Buffer.from(start), rest]))));
});

test('a message that never ends does not keep a denied stream open, and the client can send no more', async () => {
  const { proxy, upstream } = await startProxyBeforeMock({ config: { proxy: { recheck: '50ms' } } });
  let heard = '';
  upstream.handle = (_, response) => response.writeHead(200, { 'content-type': 'application/json' }).write('{');
  upstream.upgrade = (_, socket) => socket.on('data', (chunk) => (heard += chunk)).write(`${SWITCHED}\x01\x7d`);
  const { stream } = await proxy.stream1('/api/v1/pods?watch=1', { headers: bearer('ann') });
  const watched = expect(buffer(stream)).rejects.toThrow();
  const tunnel = await proxy.raw(upgradeTo('websocket'));
  await expect.poll(() => tunnel.received).toContain('101');
  await proxy.write({
    'rules.yaml': { rules: [{ effect: 'deny', users: ['ann'], verbs: ['*'], apiGroups: ['*'], resources: ['*'] }] },
  });
  await expect.poll(() => proxy.metric('proxy_streams_ended_total')).toBe(2);
  tunnel.socket.write('too late');
  await Promise.all([watched, tunnel.closed]);
  expect(heard).toBe('');
});

import { once } from 'node:events';
import { constants } from 'node:http2';
import { createServer } from 'node:https';
import { text } from 'node:stream/consumers';
import { createServer as createTlsServer } from 'node:tls';
import { expect, onTestFinished, test, vi } from 'vitest';
import { CHECK_EVERY_MS } from '../../src/net/relay/http2-connection.js';
import { ASK_AGAIN_MS } from '../../src/net/relay/http2-pool.js';
import { BUFFER_BYTES } from '../../src/net/relay/messages.js';
import { Cancellation } from '../../src/support/cancellation.js';
import { FRAME, frame, listen, ok, relayTo, serving, startFrameServer, startServer } from '../support/relay.js';

const WATCH = { hasNoEnd: true };
const holdOpen = (_, response) => response.write('a');
const times = (count, action) => Promise.all(Array.from({ length: count }, () => action()));
const versionsOf = (calls) => [...new Set(calls.map(({ request }) => request.httpVersion))];
const reset = (stream, code) => frame(FRAME.reset, 0, stream, [0, 0, 0, code]);
const goaway = (lastStream, code = 0) => frame(FRAME.goaway, 0, 0, [0, 0, 0, lastStream, 0, 0, 0, code]);
const lastData = (stream, data) => frame(FRAME.data, 1, stream, Buffer.from(data));

function fakeChecks() {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  onTestFinished(() => void vi.useRealTimers());
  return (count) => vi.advanceTimersByTime(count * CHECK_EVERY_MS);
}

test.each([
  [250, 1000, 3],
  [20, 7, 3],
  [5, 1, 5],
])('%i watches at once, where the server allows %i, take %i connections', async (count, limit, connections) => {
  const { url, calls, accepted } = await startServer(holdOpen, { settings: { maxConcurrentStreams: limit } });
  const { watch } = await relayTo(url);
  await times(count, watch);
  expect([versionsOf(calls), calls.length, accepted.length]).toEqual([['2.0'], count, connections]);
});

test('a watch that has ended leaves room for another', async () => {
  const { url, accepted } = await startServer((_, response) => response.end(), {
    settings: { maxConcurrentStreams: 2 },
  });
  const { read } = await relayTo(url);
  for (let count = 0; count < 10; count++) await read(WATCH);
  expect(accepted).toHaveLength(1);
});

test('a server without HTTP/2 gets HTTP/1.1, and is asked again only later', async () => {
  const { url, accepted } = await listen(createServer(serving, holdOpen));
  const { watch } = await relayTo(url);
  await times(3, watch);
  await watch();
  expect(accepted).toHaveLength(5);
  const now = vi.spyOn(performance, 'now').mockReturnValue(performance.now() + ASK_AGAIN_MS);
  onTestFinished(() => now.mockRestore());
  await watch();
  expect(accepted).toHaveLength(7);
});

test('a server that agrees to HTTP/2 and then hangs up gets HTTP/1.1', async () => {
  const answer = (socket) => socket.end(socket.alpnProtocol ? '' : 'HTTP/1.1 200 OK\r\n\r\nold');
  const server = createTlsServer({ ...serving, ALPNProtocols: ['h2'] }, (socket) =>
    socket.on('error', () => undefined).once('data', () => answer(socket)),
  );
  expect(await (await relayTo((await listen(server)).url)).read(WATCH)).toBe('old');
});

test.each([
  ['a name that is not ASCII', { headers: { 'impersonate-user': ['\xc5\xa1lice'] } }],
  ['an outer space', { headers: { a: ['b '] } }],
  ['large headers', { headers: { a: ['b'.repeat(9000)] } }],
  ['two User-Agents', { headers: { 'user-agent': ['a', 'b'] } }],
  ['a target that is not ASCII', { target: '/\xc3\xa9' }],
  ['a body', { body: Buffer.from('a') }],
  ['another method', { method: 'POST' }],
])('a watch with %s shares no connection', async (_, request) => {
  const { url, calls } = await startServer(holdOpen);
  const { watch } = await relayTo(url);
  // Node's server may refuse the target, which is still a reply.
  expect((await watch(request)).headers.connection).toBeDefined();
  expect(versionsOf(calls)).not.toContain('2.0');
});

test.each(['šlice', 'a\nb', 'a\0impersonate-user\0root'])('the token %j is never sent', async (token) => {
  const { url, calls } = await startServer(holdOpen);
  await expect((await relayTo(url)).watch({ token })).rejects.toThrow('invalid authorization header');
  expect(calls).toEqual([]);
});

test('unread watches hold little, and hold up no other on their connection', async () => {
  const data = Buffer.alloc(1 << 20);
  const { url, accepted } = await startServer((_, response) => response.end(data), { maxSessionMemory: 1000 });
  const { watch, read } = await relayTo(url);
  const streams = [];
  const unread = await times(95, () => watch({ onCarrier: ({ incoming }) => streams.push(incoming) }));
  for (let count = 0; count < 3; count++) expect(await read(WATCH)).toHaveLength(data.length);
  const held = unread.map(({ body }, index) => body.readableLength + streams[index].readableLength);
  expect(Math.max(...held)).toBeLessThan(200 * 1024);
  expect([(await text(unread[0].body)).length, accepted.length]).toEqual([data.length, 1]);
});

test('the server may fill the windows of all its streams at once', async () => {
  let granted = 0;
  const { url } = await startFrameServer(({ type, stream, payload }, socket) => {
    if (type === FRAME.window && stream === 0) granted += payload.readUInt32BE();
    if (type === FRAME.headers) socket.write(ok(stream));
  });
  await (await relayTo(url)).watch();
  await expect.poll(() => granted).toBeGreaterThan(100 * 64 * 1024);
});

test('data that was on its way to a cancelled stream is dropped, gives its window back, and ends no neighbour', async () => {
  let returnedBytes = 0;
  let isReset = false;
  const { url } = await startFrameServer(({ type, stream, payload }, socket) => {
    if (type === FRAME.headers) socket.write(ok(stream));
    if (type === FRAME.window && stream === 0 && isReset) returnedBytes += payload.readUInt32BE();
    if (type !== FRAME.reset) return;
    isReset = true;
    // The records of TLS cut these frames at every kind of place.
    const late = Array.from({ length: 12_000 }, (_, index) => [
      frame(FRAME.data, 0, 1, [1, 2, 3, 4]),
      index % 1000 === 0 ? frame(FRAME.data, 0, 3, Buffer.from('ab')) : [],
    ]);
    socket.write(Buffer.concat([...late.flat(2), lastData(3, '!')]));
  });
  const { watch } = await relayTo(url);
  const [cancelled, neighbour] = [await watch(), await watch()];
  cancelled.closed.cancel();
  expect(await text(neighbour.body)).toBe(`${'ab'.repeat(12)}!`);
  await expect.poll(() => returnedBytes).toBe(48_000);
});

test('a connection takes no more streams after 500 were cancelled on it', async () => {
  const { url, accepted } = await startServer(holdOpen);
  const { watch } = await relayTo(url);
  const kept = await watch();
  for (let count = 0; count <= 500; count++) (await watch()).closed.cancel();
  expect([accepted.length, kept.body.destroyed]).toEqual([2, false]);
});

test("an unread chunk does not keep its neighbours' data in memory", async () => {
  const { url } = await startFrameServer(({ type, stream }, socket) => {
    if (type === FRAME.headers) socket.write(Buffer.concat([ok(stream), lastData(stream, 'abc')]));
  });
  const [chunk] = await once((await (await relayTo(url)).watch()).body, 'data');
  expect(chunk.buffer.byteLength).toBe(3);
});

test.each([
  ['stays open', []],
  ['has ended', [lastData(1, '')]],
])('an unread reply in tiny pieces is held in few, and all of it is read later if it %s', async (_, end) => {
  const sent = Buffer.from(Array.from({ length: 60_000 }, (_, index) => index % 251));
  const pieces = [...sent].map((byte) => frame(FRAME.data, 0, 1, [byte]));
  const { url } = await startFrameServer(({ type, stream }, socket) => {
    if (type === FRAME.headers) socket.write(stream === 1 ? Buffer.concat([ok(1), ...pieces, ...end]) : ok(stream));
  });
  const { watch } = await relayTo(url);
  const { body } = await watch();
  // Its reply comes behind all the pieces.
  await watch();
  const chunks = [];
  let length = 0;
  body.on('data', (chunk) => {
    chunks.push(chunk);
    length += chunk.length;
  });
  await expect.poll(() => length).toBe(sent.length);
  expect([Buffer.concat(chunks).equals(sent), body.isWhole]).toEqual([true, end.length > 0]);
  expect(chunks.length).toBeLessThan(BUFFER_BYTES + 100);
});

test.each([
  ['a reset with NO_ERROR', (socket) => socket.write(reset(1, constants.NGHTTP2_NO_ERROR))],
  ['a reset with CANCEL', (socket) => socket.write(reset(1, constants.NGHTTP2_CANCEL))],
  ['a reset with INTERNAL_ERROR', (socket) => socket.write(reset(1, constants.NGHTTP2_INTERNAL_ERROR))],
  ['a GOAWAY with an error', (socket) => socket.write(goaway(1, constants.NGHTTP2_INTERNAL_ERROR))],
  ['a GOAWAY and a hang-up', (socket) => socket.end(goaway(1))],
  ['a hang-up', (socket) => socket.end()],
  ['a lost connection', (socket) => socket.destroy()],
])('%s is never a clean end', async (_, cut) => {
  for (const isRead of [true, false]) {
    let far;
    const { url } = await startFrameServer(({ type, stream }, socket) => {
      const data = frame(FRAME.data, 0, stream, Buffer.alloc(16_000));
      if (type === FRAME.headers) (far = socket).write(Buffer.concat([ok(stream), data, data, data]));
    });
    const { body } = await (await relayTo(url)).watch();
    const closed = new Promise((resolve) => body.on('close', resolve));
    if (isRead) body.resume();
    cut(far);
    await closed;
    expect([body.isWhole, body.readableEnded, body.errored?.message]).toEqual([
      false,
      false,
      'the reply was cut short',
    ]);
  }
});

test.each([
  ['its last data', (stream) => lastData(stream, '')],
  ['trailers', (stream) => frame(FRAME.headers, 5, stream, [0, 1, 97, 1, 98])],
  ['its last data and a reset', (stream) => Buffer.concat([lastData(stream, ''), reset(stream, 0)])],
])('a reply that ends with %s is whole for a slow reader, though the server has closed', async (_, end) => {
  const { url, open } = await startFrameServer(({ type, stream }, socket) => {
    const data = frame(FRAME.data, 0, stream, Buffer.alloc(16_000));
    if (type === FRAME.headers) socket.end(Buffer.concat([ok(stream), data, data, data, end(stream)]));
  });
  const { body } = await (await relayTo(url)).watch();
  await expect.poll(() => open.size).toBe(0);
  expect(await text(body)).toHaveLength(48_000);
});

test.each([
  ['data on no stream', frame(FRAME.data, 0, 0, [1]), 'write'],
  ['headers that cannot be decoded', frame(FRAME.headers, 4, 1, [0xff, 0xff, 0xff, 0xff, 0x7f]), 'write'],
  ['an error page and a hang-up', 'HTTP/1.1 502 Bad Gateway\r\n\r\n', 'end'],
])(
  'after %s, open watches fail at once and the next gets a new connection',
  async (_, bytes, send) => {
    fakeChecks();
    let far;
    const { url, accepted } = await startFrameServer(({ type, stream }, socket) => {
      if (type === FRAME.headers) (far = socket).write(ok(stream));
    });
    const { watch } = await relayTo(url);
    const { body } = await watch();
    far[send](bytes);
    await expect(text(body)).rejects.toThrow('cut short');
    expect([(await watch()).status, accepted.length]).toEqual([200, 2]);
  },
  10_000,
);

test('a reset is noticed though a write meets it first', async () => {
  fakeChecks();
  let far;
  const { url, accepted } = await startFrameServer(({ type, stream }, socket) => {
    if (type === FRAME.headers) (far = socket).write(ok(stream));
  });
  const { watch } = await relayTo(url);
  const failed = expect(text((await watch()).body)).rejects.toThrow('cut short');
  // From here the event loop reads before it writes again, and finds the data but not yet the reset.
  await new Promise(setImmediate);
  await new Promise(setImmediate);
  const data = frame(FRAME.data, 0, 1, Buffer.alloc(16_000));
  far.write(Buffer.concat([data, data, data]));
  accepted[0].resetAndDestroy();
  const [next] = await Promise.all([watch(), failed]);
  expect(next.status).toBe(200);
});

test('a reply may have no body, and many headers', async () => {
  const { url, calls } = await startServer(({ stream }) =>
    stream.respond({ ':status': 403, warning: Array(200).fill('w') }, { endStream: true }),
  );
  const { status, headers, body } = await (await relayTo(url)).watch();
  expect([status, Object.keys(headers), await text(body), calls.length]).toEqual([403, ['warning', 'date'], '', 1]);
});

test('after a GOAWAY, open watches go on, new ones get a new connection, and the old one closes at last', async () => {
  const sockets = [];
  const { url, accepted } = await startFrameServer(({ type, stream }, socket) => {
    if (type !== FRAME.headers) return;
    sockets.push(socket);
    // The second request crosses the GOAWAY.
    socket.write(sockets.length === 2 ? goaway(1) : ok(stream));
  });
  const { watch } = await relayTo(url);
  const [first, second] = [await watch(), await watch()];
  expect([second.status, second.headers, accepted.length]).toEqual([200, {}, 2]);
  sockets[0].write(lastData(1, 'late'));
  expect(await text(first.body)).toBe('late');
  await expect.poll(() => sockets[0].destroyed, { timeout: 10_000 }).toBe(true);
});

test('a watch that is refused twice goes over HTTP/1.1', async () => {
  let refusals = 0;
  const { url } = await startFrameServer(({ type, stream }, socket) => {
    if (type === FRAME.headers && ++refusals) socket.write(reset(stream, constants.NGHTTP2_REFUSED_STREAM));
  });
  expect([await (await relayTo(url)).read(WATCH), refusals]).toEqual(['old', 2]);
});

test('a caller who leaves does not fail another who waits for the same connection', async () => {
  const { url, calls } = await startServer(holdOpen);
  const { watch } = await relayTo(url);
  const closed = new Cancellation();
  const [leaver, stayer] = [watch({ closed }), watch()];
  closed.cancel();
  await expect(leaver).rejects.toThrow('cancelled');
  expect([(await stayer).status, versionsOf(calls), calls.length]).toEqual([200, ['2.0'], 1]);
});

test('callers who keep leaving before their reply are moved off the connection of other watches', async () => {
  const { url, calls, accepted } = await startServer(({ url }, response) => url === '/' && response.write('a'));
  const { watch } = await relayTo(url);
  const { body } = await watch();
  for (let count = 0; count < 60; count++) {
    const closed = new Cancellation();
    await watch({ target: '/left', closed, onCarrier: () => closed.cancel() }).catch(() => undefined);
  }
  calls[0].response.end('b');
  expect([await text(body), accepted.length]).toEqual(['ab', 2]);
});

test.each([
  ['', FRAME.ping, Buffer.alloc(0)],
  [' after a GOAWAY', FRAME.settings, goaway(1)],
])('a quiet watch stays while its server answers%s, and fails when it does not', async (_, probe, more) => {
  const check = fakeChecks();
  const probes = [];
  let far;
  const { url } = await startFrameServer(({ type, flags, stream, payload }, socket) => {
    if (type === FRAME.headers) (far = socket).write(Buffer.concat([more, ok(stream)]));
    else if (far && type === probe && flags === 0) probes.push(payload);
  });
  let session;
  const { body } = await (await relayTo(url)).watch({ onCarrier: ({ incoming }) => (session = incoming.session) });
  for (let round = 0; round < 3; round++) {
    check(2);
    // Polling would move the fake clock.
    while (probes.length === round) await new Promise(setImmediate);
    const { bytesRead } = session.socket;
    far.write(frame(probe, 1, 0, probe === FRAME.ping ? probes[round] : []));
    while (session.socket.bytesRead === bytesRead) await new Promise(setImmediate);
  }
  expect(body.destroyed).toBe(false);
  check(3);
  await expect(text(body)).rejects.toThrow('cut short');
});

test('a connection with no watch closes', async () => {
  const check = fakeChecks();
  const { url, open } = await startServer((_, response) => response.end());
  let stream;
  await (await relayTo(url)).read({ ...WATCH, onCarrier: ({ incoming }) => (stream = incoming) });
  if (!stream.destroyed) await once(stream, 'close');
  await new Promise(setImmediate);
  check(2);
  await expect.poll(() => open.size).toBe(0);
});

import { PassThrough } from 'node:stream';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ClientMemory } from '../../../src/fronts/proxy/client-memory.js';
import { ConnectionFootprint, RequestFootprint } from '../../../src/fronts/proxy/footprint.js';

const KIB = 1024;

function start(limits) {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  const causes = [];
  const ended = [];
  const memory = new ClientMemory(
    () => ({ bufferedBytes: Infinity, memory: 2 ** 30, ...limits }),
    (_, cause) => causes.push(cause),
  );
  onTestFinished(() => {
    memory.close();
    vi.restoreAllMocks();
    vi.useRealTimers();
  });
  const newRequest = () => new RequestFootprint('a', { body: new PassThrough(), abort() {} }, 200, memory.countRelayed);
  /** A stream on which nothing moves, though the kernel's buffers may hide a slow reader behind it. */
  const openStalled = (username) => {
    const request = Object.assign(newRequest(), { username, end: () => ended.push(username) });
    memory.admit(request);
    request.follow(new PassThrough(), { writableLength: 200 * KIB });
  };
  return { memory, causes, ended, newRequest, openStalled };
}

test('time in which the proxy itself was busy does not count against a client', () => {
  const { memory, causes, newRequest } = start({ bufferedBytes: KIB });
  const request = newRequest();
  memory.admit(request);
  request.follow(new PassThrough(), { writableLength: 64 * KIB });
  vi.spyOn(performance, 'now').mockReturnValue(performance.now() + 60_000);
  vi.advanceTimersByTime(400);
  expect(causes).toEqual([]);
  vi.advanceTimersByTime(1000);
  expect(causes).toEqual(['unread']);
});

test('what waits in the stream of a shared connection counts as unread', () => {
  const request = start().newRequest();
  const incoming = new PassThrough();
  incoming.push(Buffer.alloc(50 * KIB));
  request.useUpstream({ incoming });
  request.follow(new PassThrough(), { writableLength: 10 * KIB });
  request.measure(0);
  expect(request.unreadBytes).toBe(60 * KIB);
});

test('quiet watches leave room for the burst that may come on all of them', () => {
  const { memory, newRequest } = start();
  let admitted = 0;
  while (memory.admit(newRequest())) admitted++;
  // The benchmark finds about 175 KiB in use for each watch after such a burst, beside the process's own 128 MiB.
  expect(admitted * 175 * KIB).toBeLessThan(2 ** 30 - 2 ** 27);
  expect(admitted).toBeGreaterThan(4000);
});

test.each([
  ['bufferedBytes', 3000, { bufferedBytes: 2048 * KIB }],
  ['bufferedBytes', 25_000, { bufferedBytes: 2048 * KIB }],
  ['memory', 25_000, { memory: 2 ** 27 }],
])("past %s, one stream that has seemed stalled for %i ms outlasts another user's many", (_, stalledMs, limits) => {
  const { ended, openStalled } = start(limits);
  openStalled('ann');
  vi.advanceTimersByTime(stalledMs);
  for (let count = 0; count < 90; count++) openStalled('bob');
  vi.advanceTimersByTime(3000);
  expect([...new Set(ended)]).toEqual(['bob']);
});

test('bufferedBytes holds when many users have one unread stream each', () => {
  const { ended, openStalled } = start({ bufferedBytes: 2048 * KIB });
  for (let count = 0; count < 90; count++) openStalled(`user-${count}`);
  vi.advanceTimersByTime(1400);
  expect(ended).toHaveLength(80);
});

test('a reply in tiny pieces counts for what its pieces take, until the client has read them', async () => {
  const request = start().newRequest();
  const [from, to] = [new PassThrough({ highWaterMark: 4000 }), new PassThrough({ highWaterMark: 4000 })];
  const quiet = request.bytes;
  to.cork();
  request.follow(from, from.pipe(to));
  for (let count = 0; count < 8000; count++) from.push(Buffer.from('\n'));
  await expect.poll(() => to.writableLength).toBe(4000);
  request.measure(0);
  expect(request.bytes - quiet).toBeGreaterThan(8000 * 200);
  to.resume().uncork();
  await expect.poll(() => from.readableLength + to.writableLength).toBe(0);
  to.cork();
  from.push(Buffer.alloc(3000));
  await expect.poll(() => to.writableLength).toBe(3000);
  request.measure(0);
  expect(request.bytes - quiet).toBeLessThan(4000);
});

test('connections with no login leave room for the headers that may come on all of them at once', () => {
  const { memory, newRequest } = start();
  const connect = () => new ConnectionFootprint('a', { bytesRead: 0, bytesWritten: 0 });
  const fill = () => {
    const admitted = [];
    for (let next = connect(); memory.admit(next); next = connect()) admitted.push(next);
    return admitted;
  };
  const ask = (connections, username) => {
    const request = Object.assign(newRequest(), { username });
    for (const connection of connections) {
      connection.addRequest(request, {});
      connection.removeRequest(request);
    }
    vi.advanceTimersByTime(200);
  };
  const strangers = fill();
  // The benchmark finds about 400 KiB in use for each after such a burst.
  expect(strangers.length * 400 * KIB).toBeLessThan(2 ** 29);
  ask(strangers, '');
  expect(fill()).toEqual([]);
  ask(strangers, 'ann');
  expect(fill().length).toBeGreaterThan(strangers.length / 2);
});

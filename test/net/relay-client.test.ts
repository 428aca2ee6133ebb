import { once } from 'node:events';
import { connect, createServer as createTcpServer } from 'node:net';
import { PassThrough, pipeline } from 'node:stream';
import { text } from 'node:stream/consumers';
import { createServer as createTlsServer } from 'node:tls';
import { describe, expect, test } from 'vitest';
import { createCa, issueLeaf } from '../../src/setup/pki.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { Cancellation } from '../../src/support/cancellation.js';
import { ca, listen, relayTo, serving, startServer } from '../support/relay.js';

const echoToken = ({ url, headers }, response) =>
  url === '/open' ? response.write('a') : response.end(headers.authorization);

/** An HTTP/1.1 server that leaves the bytes of each reply to `answer`. */
const startRawServer = (answer) =>
  listen(createTlsServer(serving, (socket) => socket.on('error', () => undefined).on('data', () => answer(socket))));

describe.each([
  ['1.1', false],
  ['2.0', true],
])('over HTTP/%s', (version, hasNoEnd) => {
  test('the target and repeated headers go as they are', async () => {
    const { url, calls } = await startServer((_, response) => response.end());
    const { read } = await relayTo(`${url}/prefix/`);
    const target = '//a/../%2e%2F{x}?q="';
    const headers = Object.fromEntries([
      ['__proto__', ['a', 'b']],
      ['impersonate-group', ['a,b', 'c']],
    ]);
    await read({ hasNoEnd, target, headers });
    await read({ hasNoEnd, token: 'theirs' });
    const [own, passed] = calls.map(({ request }) => request);
    expect([own.httpVersion, own.url]).toEqual([version, `/prefix${target}`]);
    expect(own.rawHeaders.join('|')).toContain('impersonate-group|a,b|impersonate-group|c');
    expect(passed.headers.authorization).toBe('Bearer theirs');
  });

  test.each(['api.example', 'api.example:6443', '[::1]:6443'])('the host %s goes as it is', async (host) => {
    const { server } = await startServer(({ headers }, response) =>
      response.end(headers[':authority'] ?? headers.host),
    );
    const tunnelToServer = (near) =>
      near.once('data', () => {
        near.write('HTTP/1.1 200 OK\r\n\r\n');
        pipeline(near, connect(server.address().port, '127.0.0.1'), near, () => undefined);
      });
    const proxy = await listen(createTcpServer(tunnelToServer));
    const cluster = { 'proxy-url': proxy.url.replace('https', 'http'), 'tls-server-name': 'api.example' };
    expect(await (await relayTo(`https://${host}`, { cluster })).read({ hasNoEnd })).toBe(host);
  });

  test('only its own requests show the client certificate', async () => {
    const { url } = await startServer(({ socket }, response) =>
      response.end(`${socket.servername} ${socket.getPeerCertificate().subject?.CN}`),
    );
    const { cert, key } = await issueLeaf(ca, { commonName: 'bridge' });
    const { read } = await relayTo(url, {
      cluster: { 'tls-server-name': 'api.example' },
      user: { 'client-certificate': 'cert', 'client-key': 'key' },
      files: { cert, key },
    });
    expect(await read({ hasNoEnd })).toBe('api.example bridge');
    expect(await read({ hasNoEnd, token: 'theirs' })).toBe('api.example undefined');
  });

  test('a server with another name is refused, and the error says so', async () => {
    const { url, calls } = await startServer(echoToken);
    const { send } = await relayTo(url, { cluster: { 'tls-server-name': 'other.example' } });
    await expect(send({ hasNoEnd })).rejects.toThrow('other.example');
    expect(calls).toEqual([]);
  });

  test('an open reply outlives a new token, and its connection then closes', async () => {
    const { url, calls, accepted } = await startServer(echoToken);
    const { send, read, dir } = await relayTo(url);
    const { body } = await send({ hasNoEnd, target: '/open' });
    await writeFiles(dir, { token: 'two' });
    await expect.poll(() => read({ hasNoEnd })).toBe('Bearer two');
    calls[0].response.end('b');
    expect(await text(body)).toBe('ab');
    await expect.poll(() => accepted.slice(0, -1).every(({ destroyed }) => destroyed), { timeout: 2500 }).toBe(true);
  });

  test('an open reply fails when its CA is withdrawn', async () => {
    const { send, dir } = await relayTo((await startServer(echoToken)).url);
    const { body } = await send({ hasNoEnd, target: '/open' });
    await writeFiles(dir, { ca: (await createCa('other')).cert });
    await expect(text(body)).rejects.toThrow();
    await expect(send({ hasNoEnd })).rejects.toThrow(/certificate/);
  });

  test('a caller who leaves ends the request, before its reply or after', async () => {
    const { url, calls } = await startServer(({ url }, response) => url === '/open' && response.write('a'));
    const { send } = await relayTo(url);
    const closed = new Cancellation();
    const unanswered = send({ hasNoEnd, closed });
    await expect.poll(() => calls).toHaveLength(1);
    const open = await send({ hasNoEnd, target: '/open' });
    const ends = calls.map(({ response }) => once(response, 'close'));
    closed.cancel();
    open.closed.cancel();
    await Promise.all([expect(unanswered).rejects.toThrow('cancelled'), ...ends]);
    expect(calls).toHaveLength(2);
  });

  test('a connection that is being made is given up with its last caller', async () => {
    const { url, open } = await listen(createTcpServer((socket) => socket.resume()));
    const { send } = await relayTo(url);
    const closed = new Cancellation();
    const waiting = send({ hasNoEnd, closed });
    await expect.poll(() => open.size).toBe(1);
    const failed = expect(waiting).rejects.toThrow();
    closed.cancel();
    await expect.poll(() => open.size, { timeout: 10_000 }).toBe(0);
    await failed;
  });
});

test('one connection serves requests in turn, with a body or without', async () => {
  const { url, accepted } = await startServer((request, response) => request.pipe(response));
  const { read } = await relayTo(url);
  expect(await read({ method: 'DELETE', body: new PassThrough().end('a') })).toBe('a');
  expect(await read({ method: 'POST', body: Buffer.from('b') })).toBe('b');
  expect([await read(), accepted.length]).toEqual(['', 1]);
});

test.each([
  ['GET', undefined, 3],
  ['GET', Buffer.from('a'), 2],
  ['DELETE', undefined, 2],
])('when a kept connection breaks, a %s with the body %j makes %i requests in all', async (method, body, count) => {
  const { url, calls } = await startServer(({ socket }, response) =>
    calls.length === 2 ? socket.destroy() : response.end('done'),
  );
  const { read } = await relayTo(url);
  await read();
  const outcome = await read({ method, body }).catch(() => 'failed');
  expect([outcome, calls.length]).toEqual([count === 3 ? 'done' : 'failed', count]);
});

test('a request is not sent again when a new connection breaks', async () => {
  const { url, calls } = await startServer(({ socket }) => socket.destroy());
  await expect((await relayTo(url)).send()).rejects.toThrow();
  expect(calls).toHaveLength(1);
});

test('a reply that comes before the end of an upload is whole, and the rest of the upload is dropped', async () => {
  const { url } = await startServer((_, response) => response.writeHead(413).end('too large'));
  const body = new PassThrough();
  body.write('a');
  expect(await (await relayTo(url)).read({ method: 'POST', body })).toBe('too large');
  await once(body.end(Buffer.alloc(1 << 20)), 'end');
});

test('the rest of an upload is dropped though the kubeconfig reloaded before its early reply', async () => {
  const { url, calls } = await startServer(
    (request, response) => request.method === 'GET' && echoToken(request, response),
  );
  const { read, dir } = await relayTo(url);
  const body = new PassThrough();
  body.write('a');
  const reply = read({ method: 'POST', body });
  await expect.poll(() => calls).toHaveLength(1);
  await writeFiles(dir, { token: 'two' });
  await expect.poll(() => read()).toBe('Bearer two');
  calls[0].response.writeHead(413).end('too large');
  expect(await reply).toBe('too large');
  for (let count = 0; count < 16; count++) body.write(Buffer.alloc(1 << 16));
  body.end();
  await expect.poll(() => body.readableEnded, { timeout: 5000 }).toBe(true);
});

test("a reply's repeated headers are joined, and an early hint is passed over", async () => {
  const lines = ['Warning: a', 'Warning: \xe9', 'ETag: 1', 'ETag: 2', 'Set-Cookie: a', 'Set-Cookie: b'];
  const reply = `HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 204 None\r\n${lines.join('\r\n')}\r\n\r\n`;
  const { url } = await startRawServer((socket) => socket.write(reply, 'latin1'));
  expect(await (await relayTo(url)).send()).toMatchObject({
    status: 204,
    headers: { warning: 'a, \xe9', etag: '1', 'set-cookie': ['a', 'b'] },
  });
});

const HALF = 'x'.repeat(10_000);

test.each([
  ['a length', `content-length: 20000\r\n\r\n${HALF}${HALF}`],
  ['chunks', `transfer-encoding: chunked\r\n\r\n4e20\r\n${HALF}${HALF}\r\n0\r\n\r\n`],
  ['neither', `\r\n${HALF}${HALF}`],
])('a reply with %s is whole for a slow reader, though the server has closed', async (_, rest) => {
  const { url } = await startRawServer((socket) => socket.end(`HTTP/1.1 200 OK\r\n${rest}`));
  let socket;
  const { body } = await (await relayTo(url)).send({ onCarrier: (carrier) => (socket = carrier.socket) });
  await expect.poll(() => socket.destroyed || socket._readableState.ended).toBe(true);
  expect(await text(body)).toBe(HALF + HALF);
});

test.each([
  'content-length: 9\r\n\r\nhalf',
  'transfer-encoding: chunked\r\n\r\n4\r\nhalf\r\n',
  'connection: close\r\ncontent-length: 9\r\n\r\nhalf',
  'connection: close\r\ntransfer-encoding: chunked\r\n\r\n4\r\nhalf\r\n',
])('a reply that stops after %j fails', async (rest) => {
  const { url } = await startRawServer((socket) => socket.end(`HTTP/1.1 200 OK\r\n${rest}`));
  await expect((await relayTo(url)).read()).rejects.toThrow();
});

test.each([
  ['its caller leaves', ({ closed }) => closed.cancel()],
  ['its CA is withdrawn', async (_, dir) => writeFiles(dir, { ca: (await createCa('other')).cert })],
])('a reply that has no length fails when %s', async (_, cut) => {
  const { url } = await startRawServer((socket) => socket.write('HTTP/1.1 200 OK\r\n\r\nhalf'));
  const { send, dir } = await relayTo(url);
  const reply = await send();
  await Promise.all([expect(text(reply.body)).rejects.toThrow(), cut(reply, dir)]);
});

test('a tunnel outlives a new token, and ends with its CA', async () => {
  const { url, server } = await startServer(echoToken);
  server.on('upgrade', (_, far) => {
    far.on('error', () => undefined).write('HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: x\r\n\r\nfirst');
    far.pipe(far);
  });
  const { send, read, dir } = await relayTo(url);
  const { socket } = await send({ upgrade: 'x', hasNoEnd: true });
  let received = '';
  socket.on('data', (chunk) => (received += chunk)).resume();
  await writeFiles(dir, { token: 'two' });
  await expect.poll(() => read()).toBe('Bearer two');
  socket.write(' second');
  await expect.poll(() => received).toBe('first second');
  await writeFiles(dir, { ca: (await createCa('other')).cert });
  await expect.poll(() => socket.destroyed).toBe(true);
});

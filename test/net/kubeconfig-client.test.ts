import { once } from 'node:events';
import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { createCa, issueLeaf } from '../../src/setup/pki.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { onCleanup, tempDir } from '../support/cleanup.js';
import { serveOnLoopback } from '../support/http-server.js';
import * as relay from '../support/relay.js';
import { connectTo, get, kubeconfigOf } from './clients.js';

const [ca, otherCa] = [await createCa('ca'), await createCa('other')];
const serving = await issueLeaf(ca, { commonName: 's', hosts: ['127.0.0.1'] });
const client = await issueLeaf(ca, { commonName: 'bridge' });

async function setUp(user, files = {}) {
  const dir = tempDir();
  const listener = ({ url, headersDistinct: headers, socket }, response) => {
    response.statusCode = url.endsWith('/401') ? 401 : 200;
    const { remotePort } = socket;
    response.end(JSON.stringify({ url, ...headers, remotePort, client: socket.getPeerCertificate().subject?.CN }));
  };
  const { server, url } = await serveOnLoopback(listener, { ...serving, requestCert: true, rejectUnauthorized: false });
  server.on('upgrade', (_, socket) => {
    onCleanup(() => socket.destroy());
    socket.on('error', () => undefined).write('HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: x\r\n\r\n');
    socket.pipe(socket);
  });
  const config = JSON.stringify(kubeconfigOf({ server: `${url}/prefix/`, 'certificate-authority': 'ca' }, user));
  await writeFiles(dir, { config, ca: ca.cert, crt: client.cert, key: client.key, token: 'one\n', ...files });
  if (files.login) chmodSync(join(dir, 'login'), 0o755);
  return { dir, api: await connectTo(join(dir, 'config')) };
}

test('the target and the headers go as they are, on one connection', async () => {
  const { api } = await setUp({ token: 'own', as: 'ann' });
  const headers = { 'Impersonate-Group': ['a', 'é'], Authorization: 'Bearer theirs' };
  const seen = await get(api, { target: '//a/../%2e%2F{x}?q="', headers });
  expect(seen).toMatchObject({
    url: '/prefix//a/../%2e%2F{x}?q="',
    'impersonate-group': ['a', 'é'],
    authorization: ['Bearer own'],
  });
  expect(seen['impersonate-user']).toBeUndefined();
  expect(api.impersonates).toBe(true);
  expect(await get(api)).toMatchObject({ 'impersonate-user': ['ann'], remotePort: seen.remotePort });
});

test('a given token goes alone', async () => {
  const { api } = await setUp({ 'client-certificate': 'crt', 'client-key': 'key', as: 'ann' });
  expect((await get(api)).client).toBe('bridge');
  const seen = await get(api, { token: 't' });
  expect([seen.authorization, seen.client, seen['impersonate-user']]).toEqual([['Bearer t'], undefined, undefined]);
});

test('an upgraded connection outlives a new token, and ends with its CA', async () => {
  const { api, dir } = await setUp({ tokenFile: 'token' });
  const request = await api.request({ method: 'GET', target: '/', headers: { connection: 'upgrade', upgrade: 'x' } });
  const [, socket] = await once(request.end(), 'upgrade');
  const before = await get(api);
  await writeFiles(dir, { token: 'two' });
  await expect.poll(async () => (await get(api)).authorization).toEqual(['Bearer two']);
  expect((await get(api)).remotePort).not.toBe(before.remotePort);
  socket.write('ping');
  expect(String(await once(socket, 'data'))).toBe('ping');

  await writeFiles(dir, { ca: otherCa.cert });
  await expect(once(socket, 'close')).rejects.toThrow('withdrawn');
  await expect(get(api)).rejects.toThrow(/certificate/);
});

test('a broken edit is a problem, and the last good state serves', async () => {
  const { api, dir } = await setUp({ token: 'own' });
  await writeFiles(dir, { config: 'users: [{token: hunter2' });
  await expect.poll(() => api.board.problems.join()).toMatch(/config:1: not valid YAML/);
  expect(api.board.problems.join()).not.toContain('hunter2');
  expect((await get(api)).authorization).toEqual(['Bearer own']);
});

const exec = { apiVersion: 'client.authentication.k8s.io/v1', command: './login', interactiveMode: 'Never' };

test('an exec credential is kept until it expires or is refused', async () => {
  const expires = new Date(Date.now() + 3_600_000).toISOString();
  const output = { apiVersion: exec.apiVersion, status: { token: 't', expirationTimestamp: expires } };
  const login = `#!/bin/sh\necho >> "$0.runs"\necho '${JSON.stringify(output)}'\n`;
  const { api, dir } = await setUp({ exec }, { login });
  const runs = () => readFileSync(join(dir, 'login.runs')).length;
  await Promise.all([get(api), get(api)]);
  await get(api, { target: '/401' });
  expect(runs()).toBe(1);
  await get(api);
  expect(runs()).toBe(2);
  vi.setSystemTime(expires);
  onCleanup(() => vi.useRealTimers());
  await get(api);
  expect(runs()).toBe(3);
});

test.each([false, true])('a relayed 401 discards an exec credential too, with hasNoEnd %s', async (hasNoEnd) => {
  const output = { apiVersion: exec.apiVersion, status: { token: 't' } };
  const login = `#!/bin/sh\necho >> "$0.runs"\necho '${JSON.stringify(output)}'\n`;
  const { url } = await relay.startServer(({ url }, response) => response.writeHead(Number(url.slice(1))).end());
  const { read, dir } = await relay.relayTo(url, { user: { exec }, files: { login } });
  chmodSync(join(dir, 'login'), 0o755);
  for (const target of ['/200', '/401', '/200']) await read({ target, hasNoEnd });
  expect(readFileSync(join(dir, 'login.runs'))).toHaveLength(2);
});

test('an exec command that hangs is ended', async () => {
  const { api } = await setUp({ exec }, { login: '#!/bin/sh\nexec sleep 1000\n' });
  vi.useFakeTimers({ toFake: ['setTimeout'] });
  onCleanup(() => vi.useRealTimers());
  const request = api.request({ method: 'GET', target: '/', headers: {} });
  vi.advanceTimersByTime(30_000);
  await expect(request).rejects.toThrow('did not finish within 30 s');
});

test("a missing exec command is reported with the file's hint", async () => {
  const { api } = await setUp({ exec: { ...exec, installHint: 'ask the platform team' } });
  await expect(get(api)).rejects.toThrow('login was not found; ask the platform team');
});

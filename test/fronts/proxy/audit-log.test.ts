import { closeSync, constants, openSync, readSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { LineSink } from '../../../src/support/line-sink.js';
import { onCleanup, tempDir } from '../../support/cleanup.js';
import { run } from '../../support/processes.js';
import { ProxyProcess } from '../../support/proxy-process.js';
import { bearer, startProxyBeforeMock } from '../../support/proxy.js';

const ANN = { headers: bearer('ann') };
const PODS = '/api/v1/pods';
const logTo = (file, more = {}) => ({ proxy: { auditLog: { file }, ...more } });

async function eventsOf(proxy, count, file = 'audit.jsonl') {
  await expect.poll(() => proxy.linesOf(file)).toHaveLength(count);
  return proxy.linesOf(file);
}

test("the proxy's own answers are logged, with no decision where none was made", async () => {
  const { proxy, upstream } = await startProxyBeforeMock({
    config: logTo('audit.jsonl', { limits: { requestsPerSource: 1 } }),
  });
  let count = 0;
  const eventOf = async (target, options) => {
    await proxy.send(target, options);
    return (await eventsOf(proxy, ++count)).at(-1);
  };
  const own = {
    'kube-auth-bridge.io/cluster': expect.stringMatching(/^https:/),
    'kube-auth-bridge.io/forwarded': 'false',
  };
  const anonymous = await eventOf(PODS);
  expect(anonymous).toMatchObject({ verb: 'list', responseStatus: { code: 401 }, objectRef: { resource: 'pods' } });
  expect([anonymous.user, anonymous.annotations]).toEqual([{}, own]);
  expect(await eventOf(`${PODS}/%zz`, ANN)).toMatchObject({ user: { username: 'ann' }, responseStatus: { code: 400 } });

  upstream.handle = () => undefined;
  const held = await proxy.raw(`DELETE ${PODS} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer ann\r\n\r\n`);
  await expect.poll(() => upstream.requests).toHaveLength(1);
  expect(await eventOf(PODS, ANN)).toMatchObject({ responseStatus: { code: 429 }, annotations: own });
  held.socket.destroy();
  const left = (await eventsOf(proxy, 4)).at(-1);
  expect(left).toMatchObject({ verb: 'deletecollection', responseStatus: { code: 499 } });
  expect(left.annotations).toEqual({ ...own, 'kube-auth-bridge.io/forwarded': 'true' });
});

test('no token is logged, a stranger gets little room, and odd text stays text', async () => {
  const token = 'a-long-secret-token';
  const { proxy } = await startProxyBeforeMock({
    config: logTo('audit.jsonl'),
    files: { 'tokens.csv': `${token},__proto__,1,"a""b"` },
  });
  await proxy.send(`/api/v1/secrets/${token}?x=${token}`, { headers: { ...bearer(token), 'user-agent': `"${token}` } });
  await proxy.send(`${PODS}?access_token=${token}`);
  await proxy.send(`/api/v1/pods/${'x'.repeat(50_000)}`, { headers: { 'user-agent': 'y'.repeat(50_000) } });
  const events = await eventsOf(proxy, 3);
  expect(JSON.stringify(events)).not.toContain(token);
  expect(JSON.stringify(events).length).toBeLessThan(5000);
  expect(events[0]).toMatchObject({ user: { username: '__proto__', groups: ['a"b', 'system:authenticated'] } });
});

test('a client cannot hide a command or a path by making it look like a token', async () => {
  const { proxy } = await startProxyBeforeMock({ config: logTo('audit.jsonl') });
  const pod = '/api/v1/namespaces/a/pods/b';
  const kept = [`${pod}/exec?command=sh&command=-c&command=:?token=%3Breboot`, `${pod}/proxy/&token=/../drop?all=1`];
  for (const target of [...kept, `${PODS}?token=a&limit=1&id_token=b?c`]) await proxy.send(target, ANN);
  const ended = () => proxy.linesOf('audit.jsonl').filter(({ stage }) => stage === 'ResponseComplete');
  await expect
    .poll(() => ended().map(({ requestURI }) => requestURI))
    .toEqual([...kept, `${PODS}?token=[token]&limit=1&id_token=[token]`]);
});

test('a token is hidden when it is escaped, and when the request is refused before the login', async () => {
  const token = 'very+secret/token==';
  const { proxy } = await startProxyBeforeMock({ config: logTo('audit.jsonl') });
  const headers = bearer(token);
  await proxy.send(`${PODS}?key=${encodeURIComponent(token)}`, { headers });
  await proxy.send(`${PODS}?key=${token}`, { headers, method: 'TRACE' });
  await proxy.send(`${PODS}?key=${token}`, { headers: { ...headers, 'impersonate-group': 'with-no-user' } });
  expect((await eventsOf(proxy, 3)).map(({ requestURI }) => requestURI)).toEqual(Array(3).fill(`${PODS}?key=[token]`));
});

test.each([
  ['GET', `${PODS}/a`, 'get', 'forbid'],
  // The apiserver has no verb for this method.
  ['OPTIONS', `${PODS}/a`, '', 'forbid'],
  // The pod itself can send these words, after the request has reached it.
  ['GET', `${PODS}/a/proxy/drop`, 'get', undefined],
])("a 403 in RBAC's words to %s %s has the right decision, or none", async (method, target, verb, decision) => {
  const { proxy, upstream } = await startProxyBeforeMock({ config: logTo('audit.jsonl') });
  const message = `pods "a" is forbidden: User "ann" cannot ${verb} resource "pods" in API group ""`;
  upstream.handle = (_, response) => response.writeHead(403).end(JSON.stringify({ status: 'Failure', message }));
  await proxy.send(target, { ...ANN, method });
  const [{ annotations }] = await eventsOf(proxy, 1);
  expect(annotations['authorization.k8s.io/decision']).toBe(decision);
});

test('a reload turns it on, SIGHUP follows a rotation, and a full disk is a fault', async () => {
  const { proxy } = await startProxyBeforeMock({ kind: ProxyProcess });
  const pollLog = () => expect.poll(() => proxy.send(PODS, ANN).then(() => proxy.linesOf('audit.jsonl').length));
  await proxy.configure(logTo('audit.jsonl'));
  await pollLog().toBeGreaterThan(0);
  renameSync(join(proxy.dir, 'audit.jsonl'), join(proxy.dir, 'old.jsonl'));
  proxy.child.process.kill('SIGHUP');
  await pollLog().toBeGreaterThan(0);

  await proxy.configure(logTo('missing/audit.jsonl'));
  await expect.poll(() => proxy.output).toContain('proxy.auditLog.file: cannot open');
  await proxy.configure(logTo('/dev/full'));
  await expect
    .poll(() => proxy.send(PODS, ANN).then(() => proxy.command('status', '--strict')), { timeout: 20_000 })
    .toMatchObject({ status: 1, stdout: expect.stringContaining('the audit log cannot be written') });
});

test('two logs on one slow pipe keep their lines whole', async () => {
  const path = join(tempDir(), 'pipe');
  await run('mkfifo', [path]);
  const reader = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  onCleanup(() => closeSync(reader));
  const lines = ['a', 'b'].map((letter) => letter.repeat(9999));
  for (const line of lines) {
    const sink = new LineSink(openSync(path, constants.O_WRONLY | constants.O_NONBLOCK), { batchLength: 32_768 });
    onCleanup(() => sink.close());
    for (let count = 0; count < 40; count++) sink.write(`${line}\n`);
  }
  let text = '';
  const readSome = () => {
    const buffer = Buffer.alloc(12_288);
    text += buffer.toString('latin1', 0, readSync(reader, buffer));
    return text.length;
  };
  await expect.poll(readSome, { interval: 2, timeout: 30_000 }).toBe(800_000);
  expect(text.split('\n').filter((line) => !lines.includes(line)).length).toBe(1);
});

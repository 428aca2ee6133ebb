import { chmodSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { startBridge } from '../support/bridge.js';
import { runCli } from '../support/processes.js';

async function start() {
  const bridge = await startBridge({
    plugins: { local: { builtin: 'static', config: { issuedTokens: 'issued.json' } } },
    authentication: [{ plugin: 'local' }],
  });
  const token = (...args) => runCli(['token', ...args, '--config', bridge.configFile]);
  const issue = async (...args) => JSON.parse((await token('new', '-o', 'json', ...args)).stdout);
  const logsIn = (secret) => expect.poll(async () => (await bridge.authenticate(secret)).authenticated);
  return { bridge, token, issue, logsIn };
}

test('tokens made at once all log in, are stored only as hashes, and end when revoked or expired', async () => {
  const { bridge, token, issue, logsIn } = await start();
  const issued = await Promise.all(
    ['ann', 'ann', 'bob', 'eve'].map((user) => issue('--user', user, '--group', 'dev', '--ttl', '30d')),
  );
  for (const one of issued) await logsIn(one.token).toBe(true);
  expect((await bridge.authenticate(issued[2].token)).user).toMatchObject({ username: 'bob', groups: ['dev'] });
  const stored = readFileSync(join(bridge.dir, 'issued.json'), 'utf8') + (await token('list')).stdout;
  for (const one of issued)
    expect([stored.includes(one.token.slice(4)), stored.includes(one.id)]).toEqual([false, true]);

  expect((await token('revoke', issued[2].id)).stdout).toMatch(/Revoked 1 token.*apiserver's caches/);
  expect((await token('revoke', '--user', 'ann')).stdout).toContain('Revoked 2 tokens');
  for (const [index, one] of issued.entries()) await logsIn(one.token).toBe(index === 3);

  const brief = await issue('--user', 'tim', '--ttl', '1s');
  const reason = async () => (await bridge.authenticate(brief.token), bridge.decisions.at(-1)?.reason);
  await expect.poll(reason).toContain(`${brief.id} expired`);
});

test('mistakes are named, and a damaged file is never written over', async () => {
  const { bridge, token } = await start();
  expect(await token('new', '--user', 'a', '--group', 'system:masters')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('allowReserved'),
  });
  expect(await token('revoke', 'abc')).toMatchObject({ status: 1, stderr: expect.stringContaining('no such token') });
  await bridge.write({ 'issued.json': '{"version":1' });
  expect(await token('new', '--user', 'a')).toMatchObject({
    status: 1,
    stdout: '',
    stderr: expect.stringContaining('restore it'),
  });
});

test('token new and revoke leave a private file private', async () => {
  const { bridge, token, issue } = await start();
  const file = join(bridge.dir, 'issued.json');
  await issue('--user', 'ann');
  chmodSync(file, 0o600);
  await issue('--user', 'bob');
  await token('revoke', '--user', 'ann');
  expect(statSync(file).mode & 0o777).toBe(0o600);
});

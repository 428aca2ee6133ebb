import { existsSync, statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { onCleanup } from '../support/cleanup.js';
import { CLI, run, start } from '../support/processes.js';
import { putOnPath } from '../support/toolsets.js';

await putOnPath('curl');
await putOnPath('procps');

/** Runs `dev`, pastes each command that it prints into a shell, and interrupts it. */
async function tryDev(args) {
  const dev = start(process.execPath, [CLI, 'dev', ...args]);
  onCleanup(() => dev.stop('SIGINT'));
  await dev.waitUntil(() => dev.output.includes('Press Ctrl-C'));
  const dir = /tokens\.csv in (\S+)/.exec(dev.output)[1];
  const outputs = [];
  for (const [, command] of dev.output.matchAll(/^# .*\n(.*)$/gm)) {
    const { stdout, stderr } = await run('sh', ['-c', command], { env: { HOME: dir } });
    outputs.push(stdout + stderr);
  }
  for (const [, kubeconfig] of dev.output.matchAll(/(\/\S+dev-user\.kubeconfig)/g))
    expect(statSync(kubeconfig).mode & 0o077).toBe(0);
  const children = (await run('pgrep', ['-P', `${dev.process.pid}`])).stdout.trim().split('\n');

  expect(await dev.stop('SIGINT')).toBe(0);
  expect(existsSync(dir)).toBe(false);
  await expect
    .poll(async () => (await run('ps', ['-o', 'stat=', '-p', children.join()])).stdout.replace(/Z\S*/g, '').trim())
    .toBe('');
  return { outputs, children };
}

test('dev prints commands that work, and leaves nothing behind', async () => {
  const { outputs, children } = await tryDev([]);
  expect(children).toHaveLength(1);
  expect(outputs).toEqual([
    expect.stringContaining('"username":"dev-user"'),
    expect.stringContaining('"allowed":true'),
    expect.stringContaining('"denied":true,"reason":"developers may not touch secrets"'),
    expect.stringMatching(/^ready$/m),
  ]);
});

test.each(['--cluster', '--cluster --proxy'])('dev %s does the same with kubectl', async (flags) => {
  const { outputs, children } = await tryDev(flags.split(' '));
  expect(children).toHaveLength(3);
  expect(outputs).toEqual([
    expect.stringContaining('dev-user'),
    expect.stringContaining('kube-system'),
    expect.stringMatching(/Forbidden.*developers may not touch secrets/),
    expect.stringContaining('You must be logged in'),
    expect.stringContaining('Pending: it needs 1 more approval'),
    expect.stringContaining('dev-user is in the group on-call until'),
    expect.stringContaining('No resources found'),
    expect.stringMatching(/(webhook|proxy) +yes/),
    expect.stringMatching(/Forbidden.*locked by the AccessLock "user-dev-user-\w+" until \S+: leaving/),
    expect.stringContaining('Removed user-dev-user-'),
  ]);
});

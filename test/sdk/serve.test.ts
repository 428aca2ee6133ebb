import { readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import * as sdk from '../../src/sdk/index.js';
import { connectTo } from '../support/connect.js';
import { startPluginProcess } from '../support/plugin-processes.js';
import { socketAddress, startSdkPlugin } from '../support/plugins.js';
import { run } from '../support/processes.js';

const plugin = { authorize: () => sdk.allow() };

test('the released exports are all there', () => {
  expect(Object.keys(sdk).sort()).toEqual([
    'Decision',
    'EnrichOutcome',
    'Outcome',
    'PluginError',
    'PluginState',
    'SignOutcome',
    'abstain',
    'allow',
    'authenticated',
    'callHandler',
    'deny',
    'enriched',
    'issued',
    'noOpinion',
    'reaches',
    'refuse',
    'reject',
    'rejectUser',
    'servePlugin',
  ]);
});

test('importing the SDK loads nothing of the bridge', async () => {
  const hooks =
    "export const load = (url, context, next) => (process.getBuiltinModule('fs').writeSync(1, url + ' '), next(url, context));";
  const script = `import { register } from 'node:module'; register(${JSON.stringify(`data:text/javascript,${hooks}`)}); await import('kube-auth-bridge/sdk');`;
  const { stdout } = await run(process.execPath, ['--input-type=module', '-e', script]);
  expect(new Set(stdout.match(/(?<=dist\/src\/)\w+(?=\/\S+\.js)/g))).toEqual(
    new Set(['sdk', 'support', 'wire', 'net', 'files', 'kubernetes']),
  );
  expect(stdout).not.toMatch(/dist\/src\/kubernetes\/(?!model\/)/);
  expect(stdout).not.toMatch(/node_modules\/(zod|yaml|commander)\//);
});

test("a dead process's socket is taken over, but not a live one or a file", async () => {
  const listen = socketAddress();
  const first = await startPluginProcess('team', listen);
  await expect(startSdkPlugin(plugin, { listen })).rejects.toThrow('it is in use');
  await first.stop();
  await startSdkPlugin(plugin, { listen });

  const path = socketAddress().replace('unix://', '');
  writeFileSync(path, 'precious');
  await expect(startSdkPlugin(plugin, { listen: `unix://${path}` })).rejects.toThrow('it is in use');
  expect(readFileSync(path, 'utf8')).toBe('precious');
});

test('a plugin with no handler, or in the clear beyond loopback, is refused', async () => {
  await expect(startSdkPlugin({})).rejects.toThrow('no handler');
  await expect(startSdkPlugin(plugin, { listen: '0.0.0.0:0' })).rejects.toThrow('add TLS');
});

test('closing lets an open call finish', async () => {
  let finish;
  const server = await startSdkPlugin({ authorize: () => new Promise((resolve) => (finish = resolve)) });
  const { ask, client } = await connectTo(server.address, { transport: 'stream' });
  const answer = ask('ann');
  await expect.poll(() => finish).toBeDefined();
  const closed = server.close();
  await expect.poll(() => client.status().ready).toBe(false);
  finish(sdk.allow('late'));
  expect((await answer).reason).toBe('late');
  await closed;
});

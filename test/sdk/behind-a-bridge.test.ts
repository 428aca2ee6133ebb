import { expect, test } from 'vitest';
import { allow, authenticated, PluginError, PluginState } from '../../src/sdk/index.js';
import { startBridge } from '../support/bridge.js';
import { onePlugin } from '../support/local-bridge.js';
import { startSdkPlugin } from '../support/plugins.js';

const KEPT = { cacheForMs: 300_000 };

test('cached logins end when the plugin turns not ready', async () => {
  const state = new PluginState();
  let calls = 0;
  const authenticate = () => {
    calls++;
    if (!state.ready) throw new PluginError('UNAVAILABLE', 'lost the directory');
    return authenticated({ username: 'ann' }, KEPT);
  };
  const { address } = await startSdkPlugin({ state, authenticate });
  const bridge = await startBridge({ plugins: { p: { endpoint: address } }, authentication: [{ plugin: 'p' }] });
  const isCached = async (before = calls) => (await bridge.authenticate('t')).authenticated && calls === before;
  await expect.poll(() => isCached()).toBe(true);
  state.update({ ready: false });
  await expect.poll(async () => (await bridge.authenticate('t')).authenticated).toBeFalsy();
});

test('status and the log say why answers are not cached, until they are', async () => {
  let revision = 'old';
  const state = new PluginState({ revision: 'new' });
  const { address } = await startSdkPlugin({ state, authorize: () => ({ ...allow('', KEPT), revision }) });
  const bridge = await startBridge(onePlugin({ endpoint: address }, { authentication: undefined }));
  const status = async () => {
    await bridge.decide('ann', { verb: 'get' });
    return (await bridge.command('status')).stdout;
  };
  await expect.poll(status).toContain('not cached: a verdict has the revision "old", but Watch announced "new"');
  await expect.poll(() => JSON.stringify(bridge.logs)).toContain('answers are not cached');
  revision = 'new';
  await expect.poll(status).not.toContain('not cached');
});

test("the cluster's name reaches a plugin with each request", async () => {
  const { address } = await startSdkPlugin({
    authenticate: ({ cluster }) => authenticated({ username: `from-${cluster}` }),
    authorize: ({ cluster }) => (cluster === 'prod-eu' ? allow() : undefined),
  });
  const bridge = await startBridge(onePlugin({ endpoint: address }, { cluster: 'prod-eu' }));
  expect((await bridge.authenticate('t')).user.username).toBe('from-prod-eu');
  expect(await bridge.decide('ann', { verb: 'get' })).toBe('allow');
});

import { once } from 'node:events';
import { expect, test } from 'vitest';
import { allow, PluginState } from '../../src/sdk/index.js';
import { startBridge } from '../support/bridge.js';
import { onePlugin } from '../support/local-bridge.js';
import { startPluginProcess } from '../support/plugin-processes.js';
import { socketAddress, startSdkPlugin } from '../support/plugins.js';

const PODS = { verb: 'get', resource: 'pods' };

test('the bridge starts first, is live, and is ready only when its required plugins are', async () => {
  const [endpoint, absent] = [socketAddress(), socketAddress()];
  const bridge = await startBridge(
    {
      plugins: { main: { endpoint }, spare: { endpoint: absent }, trial: { endpoint: absent } },
      authorization: [{ plugin: 'spare', onFailure: 'skip' }, { plugin: 'trial', mode: 'shadow' }, { plugin: 'main' }],
    },
    { ready: false },
  );
  expect((await bridge.probe('/livez')).code).toBe(200);
  await expect
    .poll(() => bridge.probe('/readyz'))
    .toEqual({ code: 503, text: expect.stringMatching(/\[-\] main not ready: .*ENOENT/) });
  expect(await bridge.decide('ann')).toBe('failure');

  const state = new PluginState({ ready: false, message: 'loading\npolicies' });
  await startSdkPlugin({ state, authorize: () => allow() }, { listen: endpoint });
  await expect
    .poll(() => bridge.probe('/readyz'))
    .toEqual({ code: 503, text: expect.stringContaining('main not ready: loading policies\n') });
  expect(await bridge.decide('ann'), 'a plugin that is NOT_SERVING is still asked').toBe('allow');

  state.update({ ready: true });
  await expect
    .poll(() => bridge.probe('/readyz'))
    .toEqual({ code: 200, text: expect.stringContaining('[-] spare not ready (not required)') });
  expect(await bridge.metric('plugin_failures_total', { plugin: 'spare', cause: 'unavailable' })).toBe(2);
});

test.each(['auto', 'unary'])(
  'a frozen plugin is noticed, fails at once, and is used again when it thaws (%s)',
  async (transport) => {
    const endpoint = socketAddress();
    const plugin = await startPluginProcess('team', endpoint);
    const bridge = await startBridge(onePlugin({ endpoint, transport, timeout: '10m' }));
    plugin.process.kill('SIGSTOP');
    await expect
      .poll(() => bridge.probe('/readyz'))
      .toEqual({ code: 503, text: expect.stringContaining('does not answer health checks') });
    expect((await bridge.authenticate('jane')).error).toContain('(unavailable)');
    plugin.process.kill('SIGCONT');
    await expect.poll(() => bridge.decide('jane', PODS, ['dev'])).toBe('allow');
  },
);

test('on SIGTERM it turns not ready, finishes what is in flight, writes its log and exits 0', async () => {
  let finish;
  const plugin = await startSdkPlugin({ authorize: () => new Promise((resolve) => (finish = resolve)) });
  const bridge = await startBridge(onePlugin({ endpoint: plugin.address, timeout: '10m' }));
  const decision = bridge.decide('ann');
  await expect.poll(() => finish).toBeDefined();
  const exited = bridge.child.stop('SIGTERM');
  await expect
    .poll(() => bridge.probe('/readyz'))
    .toEqual({ code: 503, text: expect.stringContaining('shutting down') });
  finish(allow());
  expect([await decision, await exited]).toEqual(['allow', 0]);
  expect(bridge.decisions).toMatchObject([{ result: 'allow' }]);
});

test('an idle connection is sent away gracefully', async () => {
  const bridge = await startBridge({ plugins: {}, authorization: [], server: { idleTimeout: '200ms' } });
  await bridge.decide('ann');
  expect((await once(bridge.session, 'goaway'))[0]).toBe(0);
  expect(await bridge.decide('ann')).toBe('no_opinion');
});

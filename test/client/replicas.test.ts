import { expect, test } from 'vitest';
import { allow, PluginState } from '../../src/sdk/index.js';
import { connectTo } from '../support/connect.js';
import { never } from '../support/load.js';
import { startPluginProcess } from '../support/plugin-processes.js';
import { socketAddress, startRawPlugin, startSdkPlugin } from '../support/plugins.js';

const named = (name, state) => startSdkPlugin({ state, authorize: () => allow(name) });
const askMany = (ask, count) => Promise.all(Array.from({ length: count }, async () => (await ask('ann')).reason));

test.each(['stream', 'unary'])(
  'replicas share the load, and losing one fails only its open calls (%s)',
  async (transport) => {
    const doomed = socketAddress();
    const process = await startPluginProcess('team', doomed);
    const { ask, client } = await connectTo([(await named('a')).address, (await named('b')).address, doomed], {
      transport,
    });
    expect((await askMany(ask, 6)).sort()).toEqual(['', '', 'a', 'a', 'b', 'b']);

    process.process.kill('SIGSTOP');
    const open = Promise.allSettled([ask('ann'), ask('ann'), ask('ann')]);
    await process.stop();
    expect((await open).map(({ status }) => status).sort()).toEqual(['fulfilled', 'fulfilled', 'rejected']);
    await expect.poll(() => client.status().addresses[2].ready).toBe(false);
    expect((await askMany(ask, 4)).sort()).toEqual(['a', 'a', 'b', 'b']);
    expect(client.status().ready).toBe(true);
  },
);

test('a replica that is NOT_SERVING is passed over while another serves', async () => {
  const state = new PluginState({ ready: false });
  const { ask, client } = await connectTo([(await named('a', state)).address, (await named('b')).address]);
  await expect.poll(() => client.status().ready).toBe(true);
  expect(await askMany(ask, 4)).toEqual(['b', 'b', 'b', 'b']);
});

test('a revision is current only while every address announces it', async () => {
  const states = [new PluginState({ revision: '1' }), new PluginState({ revision: '1' })];
  const { client } = await connectTo([(await named('a', states[0])).address, (await named('b', states[1])).address]);
  await expect.poll(() => client.isCurrent('1')).toBe(true);
  const { epoch } = client;
  states[0].announce('2');
  await expect.poll(() => client.epoch).not.toBe(epoch);
  expect([client.isCurrent('1'), client.isCurrent('2')]).toEqual([false, false]);
  states[1].announce('2');
  await expect.poll(() => client.isCurrent('2')).toBe(true);
});

test('a lost Watch drops what was cached, and nothing is current until it is back', async () => {
  const watchers = [];
  const { address } = await startRawPlugin({
    PluginService: { Watch: (stream) => watchers.push(stream) },
    AuthorizerService: { Authorize: never },
  });
  const { client } = await connectTo(address);
  await expect.poll(() => watchers).toHaveLength(1);
  expect(client.isCurrent('')).toBe(false);
  watchers[0].write({ revision: '1' });
  await expect.poll(() => client.isCurrent('1')).toBe(true);

  const { epoch } = client;
  watchers[0].end();
  await expect.poll(() => watchers).toHaveLength(2);
  expect([client.epoch === epoch, client.isCurrent('1')]).toEqual([false, false]);
  watchers[1].write({ revision: '1' });
  await expect.poll(() => client.isCurrent('1')).toBe(true);
});

test('a name is resolved to its addresses', async () => {
  const { address } = await startSdkPlugin({ authorize: () => allow('tcp') }, { listen: '127.0.0.1:0' });
  const { ask, client } = await connectTo(`dns:///${address.replace('127.0.0.1', 'localhost')}`);
  await expect.poll(() => client.status().addresses).toContainEqual({ address, ready: true, reason: '' });
  expect((await ask('ann')).reason).toBe('tcp');
});

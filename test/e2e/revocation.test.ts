import { expect, test } from 'vitest';
import { TestBridge } from '../support/bridge.js';
import { startCluster } from '../support/cluster.js';
import { onePlugin } from '../support/local-bridge.js';
import { serveStatic } from '../support/plugin-processes.js';

test("with the apiserver's cache off and ours on, a removed permission stops working", async () => {
  const rules = [{ effect: 'allow', users: ['ann'], verbs: ['list'], apiGroups: [''], resources: ['pods'] }];
  const bridge = await TestBridge.prepare();
  await bridge.write({ 'rules.yaml': { rules } });
  await bridge.configure(onePlugin(await serveStatic(bridge)));
  await bridge.start();
  const ann = await (await startCluster(bridge.flags)).as({ username: 'ann' });
  const listPods = () => ann('get --raw /api/v1/pods');
  expect([(await listPods()).status, (await listPods()).status]).toEqual([0, 0]);
  expect(await bridge.metric('cache_lookups_total', { result: 'hit' })).toBe(1);

  await bridge.write({ 'rules.yaml': { rules: [] } });
  await expect.poll(async () => (await listPods()).stderr).toContain('Forbidden');
});

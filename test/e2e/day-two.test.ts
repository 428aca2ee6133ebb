import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parseCertificates } from '../../src/net/tls-files.js';
import { packageFile } from '../../src/support/package-files.js';
import { apiClient } from '../support/api-client.js';
import { TestBridge } from '../support/bridge.js';
import { onCleanup } from '../support/cleanup.js';
import { startCluster } from '../support/cluster.js';
import { CLI, runCli, start } from '../support/processes.js';
import { toolset } from '../support/toolsets.js';

const python = await toolset('python');

async function prepareBridge() {
  const bridge = await TestBridge.prepare();
  await bridge.write({
    'tokens.csv': 'anns-token,ann,1,dev',
    'rules.yaml': {
      rules: [{ effect: 'allow', groups: ['dev'], verbs: ['list'], apiGroups: [''], resources: ['pods'] }],
    },
  });
  return bridge;
}

/** Four clients whose every request needs both webhooks, since the apiserver's caches are off. */
function startTraffic(cluster) {
  const { send } = apiClient(cluster);
  const traffic = { served: 0, failures: [], isOn: true };
  const loops = Array.from({ length: 4 }, async () => {
    while (traffic.isOn) {
      const { code, text } = await send('GET', '/api/v1/pods', { token: 'anns-token' }).catch((error) => ({
        text: `${error}`,
      }));
      if (code === 200) traffic.served++;
      else traffic.failures.push(text);
    }
  });
  traffic.flows = () =>
    expect
      .poll(() => traffic.served + traffic.failures.length, { timeout: 30_000 })
      .toBeGreaterThan(traffic.served + 100);
  traffic.stop = async () => {
    traffic.isOn = false;
    await Promise.all(loops);
    return traffic.failures;
  };
  onCleanup(traffic.stop);
  return traffic;
}

describe('under steady traffic through a real apiserver', { timeout: 240_000 }, () => {
  test('restarts of the bridge on a held socket fail no request', async () => {
    const bridge = await prepareBridge();
    const script = packageFile('test/support/fixtures/hold-socket.py');
    const holder = start(python('python3'), [
      script,
      `${bridge.port}`,
      process.execPath,
      CLI,
      'serve',
      '-c',
      bridge.configFile,
    ]);
    const pid = () => Number(holder.output.match(/(?<=^started )\d+/gm).at(-1));
    onCleanup(async () => {
      holder.process.kill('SIGKILL');
      process.kill(pid(), 'SIGKILL');
    });
    await bridge.ready();
    const traffic = startTraffic(await startCluster(bridge.flags));
    for (let restart = 0; restart < 3; restart++) {
      await traffic.flows();
      const old = pid();
      process.kill(old, 'SIGTERM');
      await expect.poll(pid, { timeout: 30_000 }).not.toBe(old);
    }
    await traffic.flows();
    expect(await traffic.stop()).toEqual([]);
  });

  test("a whole CA rotation fails no request, the apiserver's restarts aside", async () => {
    const bridge = await prepareBridge();
    await bridge.start();
    const cluster = await startCluster(bridge.flags);
    const authorities = () => parseCertificates(readFileSync(join(bridge.dir, 'pki/ca.crt'), 'utf8'), 'ca').map(String);
    const [old] = authorities();
    const rotate = (step) => runCli(['init', '--dir', bridge.dir, '--rotate-ca', step]);
    /** Each step is taken twice, which must do no harm. */
    const underTraffic = async (step) => {
      const traffic = startTraffic(cluster);
      await traffic.flows();
      const reloads = () => bridge.metric('reloads_total', { source: 'tls', result: 'success' }).catch(() => 0);
      const before = await reloads();
      expect([await rotate(step), await rotate(step)]).toMatchObject([{ status: 0 }, { status: 0 }]);
      await expect.poll(reloads).toBeGreaterThan(before);
      await traffic.flows();
      expect(await traffic.stop(), step).toEqual([]);
      expect((await bridge.command('check')).status).toBe(0);
    };

    await underTraffic('begin');
    expect((await rotate('finish')).stderr).toContain('run init --rotate-ca switch first');
    await cluster.start(bridge.flags);
    await underTraffic('switch');
    await underTraffic('finish');
    expect(authorities()).toEqual([expect.not.stringContaining(old)]);
    await cluster.start(bridge.flags);
    expect((await apiClient(cluster).send('GET', '/api/v1/pods', { token: 'anns-token' })).code).toBe(200);
  });

  test('a switch before the restart of the apiserver fails at once, finish refuses, and begin goes back', async () => {
    const bridge = await prepareBridge();
    await bridge.start();
    const { send } = apiClient(await startCluster(bridge.flags));
    const code = async () => (await send('GET', '/api/v1/pods', { token: 'anns-token' })).code;
    const rotate = (step) => runCli(['init', '--dir', bridge.dir, '--rotate-ca', step]);
    expect(await code()).toBe(200);
    for (const step of ['begin', 'switch']) await rotate(step);
    await expect.poll(code, { timeout: 30_000 }).not.toBe(200);
    expect((await rotate('finish')).stderr).toContain("no review with the apiserver's new certificate");
    await rotate('begin');
    await expect.poll(code, { timeout: 30_000 }).toBe(200);
  });
});

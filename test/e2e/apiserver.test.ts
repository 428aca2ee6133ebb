import { readFileSync } from 'node:fs';
import { Agent, request } from 'undici';
import { beforeAll, describe, expect, test } from 'vitest';
import { TestBridge } from '../support/bridge.js';
import { kubernetes, startCluster } from '../support/cluster.js';
import { onePlugin } from '../support/local-bridge.js';
import { startPluginProcess } from '../support/plugin-processes.js';
import { socketAddress } from '../support/plugins.js';
import { CLI } from '../support/processes.js';
import { toolset } from '../support/toolsets.js';

const SERVERS = { '1.30': await toolset('oldestKubernetes'), '1.34': kubernetes };

/** The files and flags of the real `init` command, and a cluster that uses them. */
async function setUp(version, release, initFlags) {
  const bridge = await TestBridge.initWith(CLI, '--cache-ttl', '0', '--exempt-user', 'o"dd\\name', ...initFlags);
  const flags = bridge.flags.map((flag) => flag.replace('webhook-version=v1', `webhook-version=${version}`));
  const authorization = readFileSync(`${bridge.dir}/authorization-config.yaml`, 'utf8');
  await bridge.write({
    'authorization-config.yaml': authorization.replace(
      ' subjectAccessReviewVersion: v1',
      ` subjectAccessReviewVersion: ${version}`,
    ),
  });
  const cluster = await startCluster(flags, SERVERS[release]);
  expect(JSON.parse(await cluster.kubectl('get --raw /version')).gitVersion).toContain(release);
  await cluster.kubectl('create clusterrole reader --verb=get,list --resource=secrets,configmaps');
  await cluster.kubectl(
    'create clusterrolebinding reader --clusterrole=reader --group=dev --user=system:kube-auth-bridge',
  );
  return { bridge, cluster };
}

describe.each([
  ['1.34', 'v1', ['--kubernetes-version', '1.34']],
  ['1.34', 'v1beta1', []],
  ['1.30', 'v1', ['--kubernetes-version', '1.30']],
])('a real kube-apiserver %s that sends %s reviews, after init %j', (release, version, initFlags) => {
  let bridge, cluster;
  beforeAll(async () => ({ bridge, cluster } = await setUp(version, release, initFlags)) && undefined);

  async function serve(plugin = {}, program = 'team') {
    const endpoint = socketAddress();
    const process = await startPluginProcess(program, endpoint);
    await bridge.configure(onePlugin({ endpoint, ...plugin }));
    await bridge.start();
    await bridge.ready();
    return { endpoint, process };
  }

  test.each(['auto', 'unary'])('is answered by a plugin in another process, with transport %s', async (transport) => {
    await serve({ transport });
    const jane = await cluster.as({ token: `jane-${transport}` });

    expect(JSON.parse((await jane('auth whoami -o json')).stdout).status.userInfo).toEqual({
      username: 'jane',
      uid: '42',
      groups: ['dev', 'qa', 'system:authenticated'],
      extra: { 'example.com/team': ['blue', 'green'] },
    });
    expect((await jane('get pods')).status).toBe(0);
    expect((await jane('get secrets')).stderr).toMatch(/Forbidden.*secrets are off limits to dev/);
    expect((await jane('get configmaps')).status).toBe(0);
    expect((await jane('get services')).stderr).toMatch(/Forbidden/);
    const stranger = await cluster.as({ token: 'wrong' });
    expect((await stranger('get --raw /api')).stderr).toMatch(/You must be logged in/);
  });

  test('refuses while the plugin is dead, and serves again once it is back', async () => {
    const { endpoint, process } = await serve({ timeout: '10m' });
    const jane = await cluster.as({ username: 'jane', groups: ['dev'] });
    expect((await jane('get --raw /api/v1/configmaps')).status).toBe(0);

    await process.stop();
    // RBAC allows this one. "unavailable" shows that no timeout was waited for.
    expect((await jane('get --raw /api/v1/configmaps')).stderr).toMatch(
      /InternalError.*plugin \\?"test\\?" failed \(unavailable\); request id/,
    );
    expect((await (await cluster.as({ token: 'jane-outage' }))('get --raw /api')).stderr).toMatch(
      /You must be logged in/,
    );

    await startPluginProcess('team', endpoint);
    await bridge.ready();
    expect((await jane('get pods')).status).toBe(0);
    expect((await (await cluster.as({ token: 'jane-outage' }))('get pods')).status).toBe(0);
  });

  test('keeps the control plane working while the bridge is stopped', async () => {
    const dispatcher = new Agent({ connect: { ca: cluster.ca.cert } });
    for (const path of ['/livez', '/readyz', '/healthz'])
      expect((await request(cluster.url + path, { dispatcher })).statusCode).toBe(200);
    await dispatcher.destroy();

    const get = async (user, path) => (await cluster.as(user))(`get --raw ${path}`);
    const node = { username: 'system:node:a', groups: ['system:nodes'] };
    expect((await get(node, '/api/v1/services')).status).toBe(0);
    expect((await get(node, '/api')).status).toBe(0);
    expect((await get({ username: 'system:kube-controller-manager' }, '/api/v1/pods')).status).toBe(0);
    expect((await get({ username: 'system:kube-scheduler' }, '/api/v1/pods')).status).toBe(0);
    expect((await get({ username: 'system:kube-auth-bridge' }, '/api/v1/configmaps')).status).toBe(0);
    expect((await get({ username: 'o"dd\\name' }, '/api')).status).toBe(0);

    const kubeletClient = { username: 'kube-apiserver-kubelet-client' };
    await cluster.kubectl(
      `create clusterrolebinding kubelets --clusterrole=system:kubelet-api-admin --user=${kubeletClient.username}`,
    );
    await expect.poll(async () => (await get(kubeletClient, '/api/v1/nodes/a/proxy/logs')).stderr).toMatch(/NotFound/);

    for (const user of [
      kubeletClient,
      { username: 'jane', groups: ['dev'] },
      { username: 'system:node:a' },
      { username: 'x', groups: ['system:nodes'] },
    ]) {
      expect((await get(user, '/api/v1/configmaps')).stderr).toMatch(/InternalError/);
    }
  });

  test('works with a plugin on bare grpc-js that has only Authorize', async () => {
    await serve({}, 'bare');
    expect((await (await cluster.as({ username: 'jane' }))('get pods')).status).toBe(0);
    expect((await (await cluster.as({ username: 'joe' }))('get pods')).stderr).toMatch(/Forbidden/);
  });
});

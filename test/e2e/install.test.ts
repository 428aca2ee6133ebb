import { chmodSync, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { packageFile } from '../../src/support/package-files.js';
import { TestBridge } from '../support/bridge.js';
import { tempDir } from '../support/cleanup.js';
import { kubernetes, startCluster } from '../support/cluster.js';
import { underLoad } from '../support/load.js';
import { CLI, run, runCli, startNode } from '../support/processes.js';
import { apiserverTls, WebhookClient } from '../support/webhook-client.js';

const readYaml = (...path) => parse(readFileSync(join(...path), 'utf8'));

async function renderApiserver(dir) {
  const scratch = tempDir();
  const configuration = { ...readYaml(dir, 'kubeadm/cluster-configuration.yaml'), kubernetesVersion: 'v1.34.3' };
  // A documentation address: kubeadm refuses loopback, and only writes this one down.
  const initConfiguration = {
    apiVersion: configuration.apiVersion,
    kind: 'InitConfiguration',
    localAPIEndpoint: { advertiseAddress: '192.0.2.1' },
    nodeRegistration: { criSocket: 'unix:///dev/null' },
    patches: { directory: join(dir, 'kubeadm/patches') },
  };
  const script = 'cat > config.yaml && "$0" init phase control-plane apiserver --config config.yaml --dry-run';
  const input = `${stringify(configuration)}---\n${stringify(initConfiguration)}`;
  const { status, stderr } = await run('sh', ['-c', script, kubernetes('kubeadm')], {
    cwd: scratch,
    input,
    env: { KUBEADM_INIT_DRYRUN_DIR: scratch },
  });
  expect(status, stderr).toBe(0);
  return readYaml(scratch, 'kube-apiserver.yaml');
}

describe('installed as the guide says', () => {
  let bridge, cluster, apiserverPod, bridgePod;
  beforeAll(async () => {
    bridge = await TestBridge.prepare();
    chmodSync(bridge.dir, 0o755);
    await bridge.write({
      'rules.yaml': {
        rules: [{ effect: 'allow', users: ['ann'], verbs: ['list'], apiGroups: [''], resources: ['pods'] }],
      },
    });
    bridgePod = readYaml(bridge.dir, 'static-pod.yaml');
    const [node, program, ...args] = bridgePod.spec.containers[0].command;
    expect([node, program]).toEqual(['node', CLI.replace(packageFile(), '/app')]);
    bridge.child = await startNode([CLI, ...args]);

    apiserverPod = await renderApiserver(bridge.dir);
    cluster = await startCluster(
      apiserverPod.spec.containers[0].command.filter((flag) => /^--(authentication|authorization)-/.test(flag)),
    );
  });

  test("kubeadm's apiserver is served by the static pod's bridge", async () => {
    const ann = await cluster.as({ username: 'ann' });
    expect([(await ann('get pods')).status, (await ann('get secrets')).status]).toEqual([0, 1]);
    const { httpGet } = bridgePod.spec.containers[0].readinessProbe;
    expect((await fetch(`http://${httpGet.host}:${httpGet.port}${httpGet.path}`)).status).toBe(200);
  });

  test("both pods have the CA's key covered, and the bridge's user owns what it must read and write", () => {
    const keyFolder = join(realpathSync(join(bridge.dir, 'pki/ca.key')), '..');
    for (const { spec } of [apiserverPod, bridgePod]) {
      const mountAt = (path) =>
        spec.volumes.find(
          ({ name }) => name === spec.containers[0].volumeMounts.find(({ mountPath }) => mountPath === path).name,
        );
      expect([mountAt(bridge.dir).hostPath.path, mountAt(keyFolder).emptyDir]).toEqual([bridge.dir, {}]);
    }
    for (const name of ['pki/server.key', 'tokens.csv', 'run'])
      expect(statSync(join(bridge.dir, name)).uid).toBe(bridgePod.spec.securityContext.runAsUser);
  });

  test('init --renew keeps the CA and fails no request', async () => {
    const ann = await cluster.as({ username: 'ann' });
    const before = apiserverTls(bridge.dir);
    const serial = async () => {
      const client = new WebhookClient(bridge.url, apiserverTls(bridge.dir));
      expect(await client.decide('ann', { verb: 'list', resource: 'pods' })).toBe('allow');
      return client.session.socket.getPeerCertificate().serialNumber;
    };
    const oldSerial = await serial();
    const load = underLoad(async () => (await ann('get --raw /api/v1/pods')).status, 2);
    expect((await runCli(['init', '--dir', bridge.dir, '--renew'])).status).toBe(0);
    await expect.poll(serial).not.toBe(oldSerial);
    await load.advance(4);
    expect(await load.stop()).toEqual(['0']);
    const after = apiserverTls(bridge.dir);
    expect([after.ca.equals(before.ca), after.cert.equals(before.cert)]).toEqual([true, false]);
  });

  test('every API object in deploy/ passes a server-side dry run', async () => {
    const base = packageFile('deploy/base');
    expect(readYaml(base, 'kustomization.yaml').resources.toSorted()).toEqual(
      readdirSync(base).filter((name) => name !== 'kustomization.yaml'),
    );
    await cluster.kubectl('create namespace kube-auth-bridge');
    await cluster.kubectl('create serviceaccount default -n kube-system');
    for (const source of [
      ['-k', base],
      ['-f', packageFile('deploy/plugin')],
      ['-f', packageFile('deploy/static-pod')],
      ['-f', join(bridge.dir, 'static-pod.yaml')],
    ]) {
      expect(await cluster.kubectl(['apply', '--dry-run=server', '--validate=strict', ...source])).toContain(
        '(server dry run)',
      );
    }
  });
});

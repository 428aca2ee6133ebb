import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { createCa, issueLeaf } from '../../src/setup/pki.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { packageFile } from '../../src/support/package-files.js';
import { runBuiltin } from '../support/builtin.js';
import { tempDir } from '../support/cleanup.js';
import { startCluster } from '../support/cluster.js';
import { Kubelet } from '../support/kubelet.js';
import { underLoad } from '../support/load.js';
import { run, runCli } from '../support/processes.js';
import { bearer, STATIC, TestProxy } from '../support/proxy.js';
import { buildRelease, RELEASES } from '../support/released.js';
import { toolset } from '../support/toolsets.js';

const helm = await toolset('helm');
const release = await buildRelease(RELEASES.at(-1));
const SLOW = 300_000;
const TOKENS = 'ann-token,ann,1,dev\n';
const deny = (namespace) => ({
  effect: 'deny',
  users: ['ann'],
  actions: ['write'],
  apiGroups: [''],
  resources: ['configmaps'],
  namespaces: [namespace],
});
const forbid = (namespace) =>
  `forbid (principal, action == k8s::Action::"create", resource is k8s::Resource) when { resource has namespace && resource.namespace == "${namespace}" };\n`;
const rules = (...list) => stringify({ rules: list });
const withCedar = (...stores) => ({
  plugins: { local: STATIC, cedar: { builtin: 'cedar', config: { stores } } },
  authorization: ['local', 'cedar'].map((plugin) => ({ plugin, may: ['deny'] })),
});
const POLICY = { apiVersion: 'cedar.k8s.aws/v1alpha1', kind: 'Policy', metadata: { name: 'frozen' } };

let cluster;
beforeAll(async () => {
  cluster = await startCluster();
  await cluster.kubectl('create clusterrolebinding dev --clusterrole=cluster-admin --group=dev');
  for (const name of ['production', 'staging', 'frozen']) await cluster.kubectl(`create namespace ${name}`);
});

/** A function that gives the status of a write by Ann, through the pod that is serving. */
const writer = (kubelet, ca) => async (namespace) => {
  const proxy = new TestProxy({ dir: '', port: kubelet.endpoints[0].portOf('https'), probePort: 0, tls: { ca } });
  const { code } = await proxy.send(`/api/v1/namespaces/${namespace}/configmaps?dryRun=All`, {
    method: 'POST',
    headers: { ...bearer('ann-token'), 'content-type': 'application/json' },
    body: JSON.stringify({ metadata: { name: 'change' } }),
  });
  return code;
};

async function expectOk(command) {
  const { status, stdout, stderr } = await command;
  expect(status, stdout + stderr).toBe(0);
  return stdout;
}

test(
  "a deny holds while init's folder is installed, gains a policy folder, is upgraded and is rolled back",
  async () => {
    const [dir, before] = [tempDir(), tempDir()];
    await expectOk(run(process.execPath, [release.cli, 'init', '--proxy', '--dir', dir]));
    const config = parse(readFileSync(join(dir, 'bridge.yaml'), 'utf8'));
    await writeFiles(dir, { 'tokens.csv': TOKENS, 'rules.yaml': rules(deny('production')) });
    cpSync(dir, before, { recursive: true, verbatimSymlinks: true });
    const kubelet = new Kubelet(cluster, 'kube-auth-bridge');
    const write = writer(kubelet, readFileSync(join(dir, 'pki/ca.crt')));
    const check = () => runCli(['check', '--strict', '--config', join(dir, 'bridge.yaml')]);
    const apply = (folder) => cluster.kubectl(['apply', '--server-side', '--force-conflicts', '-k', folder]);
    const upgrade = async () => {
      await expectOk(runCli(['init', '--update', '--dir', dir]));
      await expectOk(check());
      await apply(dir);
    };

    await cluster.kubectl(['apply', '-k', dir]);
    const first = await kubelet.rollOut();
    expect([await write('production'), await write('staging')]).toEqual([403, 201]);
    const load = underLoad(() => write('production'), 1);

    // The deny moves to a file that the running pod does not mount.
    await writeFiles(dir, {
      'bridge.yaml': stringify({ ...config, ...withCedar({ directory: 'policies' }, { crd: true }) }),
      'rules.yaml': rules(),
      'policies/production.cedar': forbid('production'),
    });
    expect(await check()).toMatchObject({ status: 1, stdout: expect.stringContaining('policies/production.cedar') });
    await upgrade();
    await kubelet.syncVolumes();
    expect(first.read('rules.yaml')).toContain('production');
    const second = await kubelet.rollOut();
    expect(second).not.toBe(first);
    await cluster.apply({ ...POLICY, spec: { content: forbid('frozen') } });
    await expect.poll(() => write('frozen')).toBe(403);

    // An edit needs no new pod, even one that is too large for the annotation of a client-side apply.
    const many = Array.from({ length: 2000 }, (_, index) => deny(`team-${index}`));
    await writeFiles(dir, { 'rules.yaml': rules(...many, deny('staging')) });
    await expect(cluster.kubectl(['apply', '--dry-run=server', '-k', dir])).rejects.toThrow('Too long');
    await upgrade();
    expect(await kubelet.rollOut()).toBe(second);
    await expect.poll(() => write('staging')).toBe(403);

    await apply(before);
    await kubelet.rollOut();
    expect(await write('staging')).toBe(201);
    expect(await load.stop()).toEqual(['403']);
  },
  SLOW,
);

test(
  'a deny holds while the released chart is installed, is upgraded, gains a policy folder, refuses a typo and is rolled back',
  async () => {
    const dir = tempDir();
    const ca = await createCa('test');
    const { cert, key } = await issueLeaf(ca, { commonName: 'proxy', hosts: ['127.0.0.1'] });
    await cluster.kubectl('delete crd policies.cedar.k8s.aws --ignore-not-found');
    await cluster.kubectl('create namespace sso');
    const metadata = { name: 'kube-auth-bridge-tls', namespace: 'sso' };
    await cluster.apply({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata,
      stringData: { 'tls.crt': cert, 'tls.key': key },
    });
    const kubelet = new Kubelet(cluster, 'sso');
    const write = writer(kubelet, ca.cert);
    const kubeconfig = await cluster.kubeconfig({ username: 'admin', groups: ['system:masters'] });
    const runHelm = (...args) =>
      kubelet.runJobsDuring(
        run(helm('helm'), [...args, '-n', 'sso', '--kubeconfig', kubeconfig], { env: { HOME: dir } }),
      );
    const upgrade = async (config, files, more = {}, chart = packageFile('deploy/helm')) => {
      const values = {
        config: { authentication: [{ plugin: 'local' }], ...config },
        files: { 'tokens.csv': TOKENS, ...files },
      };
      await writeFiles(dir, { 'values.yaml': stringify({ ...values, ...more }) });
      return runHelm('upgrade', '--install', 'sso', chart, '-f', join(dir, 'values.yaml'));
    };

    const plain = { plugins: { local: STATIC }, authorization: [{ plugin: 'local', may: ['deny'] }] };
    await expectOk(upgrade(plain, { 'rules.yaml': rules(deny('production')) }, {}, join(release.dir, 'deploy/helm')));
    await kubelet.rollOut();
    const load = underLoad(() => write('production'), 1);

    await expectOk(upgrade(plain, { 'rules.yaml': rules(deny('production')) }));
    expect(kubelet.jobLog).toMatch(/^OK$/m);
    const first = await kubelet.rollOut();
    expect([await write('production'), await write('staging')]).toEqual([403, 201]);
    await expect.poll(() => first.child.output).toContain('"audit.k8s.io/v1"');

    const typo = rules(deny('production'), deny('staging')).replace('namespaces', 'namespace');
    expect((await upgrade(plain, { 'rules.yaml': typo })).stderr).toContain('pre-upgrade hooks failed');
    expect(kubelet.jobLog).toMatch(/^error: \/etc\/kube-auth-bridge\/rules.yaml:\d+: .*"namespaces"/m);
    await kubelet.syncVolumes();
    expect(first.read('rules.yaml')).not.toContain('staging');

    const cedar = withCedar({ directory: 'policies' }, { crd: true });
    const files = { 'rules.yaml': rules(), 'policies/production.cedar': forbid('production') };
    await expectOk(upgrade(cedar, files, { controllers: ['cedar'] }));
    await kubelet.syncVolumes();
    expect(first.read('rules.yaml')).toContain('production');
    expect(await kubelet.rollOut()).not.toBe(first);
    await cluster.apply({ ...POLICY, spec: { content: forbid('frozen') } });
    await expect.poll(() => write('frozen')).toBe(403);

    // The revision before this one is the one with the typo.
    expect((await runHelm('rollback', 'sso')).status).toBe(1);
    await expectOk(runHelm('rollback', 'sso', '1'));
    await kubelet.rollOut();
    expect(await write('frozen')).toBe(201);
    expect(await cluster.kubectl('get policies -o name')).toContain('frozen');
    expect(await load.stop()).toEqual(['403']);
  },
  SLOW,
);

test('the chart leaves a CRD that something else installed as it is', async () => {
  await cluster.kubectl(['apply', '-f', packageFile('deploy/base/iam-identity-mapping-crd.yaml')]);
  const kubeconfig = await cluster.kubeconfig({ username: 'admin', groups: ['system:masters'] });
  const controllers = 'controllers={aws-auth,csr-signer,iam-identity-mapping}';
  const args = ['install', 'aws', packageFile('deploy/helm'), '--no-hooks', '--set', controllers];
  await expectOk(run(helm('helm'), [...args, '--kubeconfig', kubeconfig], { env: { HOME: tempDir() } }));
  for (const what of ['iamidentitymappings', 'configmaps/aws-auth -n kube-system', 'certificatesigningrequests'])
    expect(await cluster.kubectl(`auth can-i watch ${what} --as system:serviceaccount:default:aws-proxy`)).toBe(
      'yes\n',
    );
});

test('the chart installs locks and grants, with an admission policy that an upgrade leaves in force', async () => {
  const kubeconfig = await cluster.kubeconfig({ username: 'admin', groups: ['system:masters'] });
  const args = [
    'access',
    packageFile('deploy/helm'),
    '--no-hooks',
    '--set',
    'controllers={locks,grants}',
    '--kubeconfig',
    kubeconfig,
  ];
  for (const verb of ['install', 'upgrade'])
    await expectOk(run(helm('helm'), [verb, ...args], { env: { HOME: tempDir() } }));
  const token = await cluster.kubectl('create token access-proxy');
  const kubernetes = { kubeconfig: await cluster.kubeconfig({ token }) };
  const roles = { role: { group: 'on-call', maxDuration: '1h', approvals: 1 } };
  const plugins = [
    await runBuiltin('locks', {}, { kubernetes }),
    await runBuiltin('grants', { roles }, { kubernetes }),
  ];
  await expect.poll(() => plugins.map(({ state }) => [state.ready, state.message])).toEqual(Array(2).fill([true, '']));
});

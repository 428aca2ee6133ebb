import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { findNarrowedOut } from '../../src/kubernetes/model/narrowing.js';
import { renderContext } from '../../src/setup/kubeconfig.js';
import { createCa, issueLeaf } from '../../src/setup/pki.js';
import { startBridge, TestBridge } from '../support/bridge.js';
import { tempDir } from '../support/cleanup.js';
import { openssl } from '../support/csr.js';
import { run, runCli } from '../support/processes.js';
import { buildRelease } from '../support/released.js';
import { apiserverTls, WebhookClient } from '../support/webhook-client.js';

const DAY_MS = 86_400_000;
const read = ({ dir }, name) => readFileSync(join(dir, name), 'utf8');
const authorityOf = (bridge) => ({ cert: read(bridge, 'pki/ca.crt'), key: read(bridge, 'pki/ca.key') });
const edit = (bridge, name, from, to) => bridge.write({ [name]: read(bridge, name).replace(from, to) });
const useClient = (bridge, { cert, key }) => bridge.write({ 'pki/apiserver.crt': cert, 'pki/apiserver.key': key });
const RULES = {
  plugins: { local: { builtin: 'static', config: { tokens: 'tokens.csv', rules: 'rules.yaml' } } },
  authentication: [{ plugin: 'local' }],
  authorization: [{ plugin: 'local' }],
};

async function issueWithDaysLeft(ca, days) {
  vi.setSystemTime(Date.now() + (days - 365) * DAY_MS);
  return issueLeaf(ca, { commonName: 'kube-apiserver' }).finally(() => vi.useRealTimers());
}

test.each([
  [
    'an expired client certificate',
    async (bridge) => useClient(bridge, await issueWithDaysLeft(authorityOf(bridge), -1)),
    1,
    /apiserver.crt: has expired/,
  ],
  [
    'one that soon will be',
    async (bridge) => useClient(bridge, await issueWithDaysLeft(authorityOf(bridge), 20.5)),
    0,
    /warning: .*apiserver.crt: expires in 20 days/,
  ],
  [
    'one from another CA',
    async (bridge) => useClient(bridge, await issueLeaf(await createCa('other'), { commonName: 'x' })),
    1,
    /the bridge would refuse/,
  ],
  [
    'a key of another pair',
    (bridge) => bridge.write({ 'pki/apiserver.key': read(bridge, 'pki/server.key') }),
    1,
    /error: .*key/,
  ],
  [
    'a name that the server lacks',
    (bridge) => edit(bridge, 'authn-webhook.kubeconfig', '127.0.0.1', 'localhost'),
    1,
    /authn-webhook.kubeconfig: the apiserver would refuse/,
  ],
  [
    'swapped routes',
    (bridge) => edit(bridge, 'authz-webhook.kubeconfig', '/authorize', '/authenticate'),
    1,
    /this webhook is at \/authorize/,
  ],
  [
    'a file for a newer Kubernetes',
    (bridge) => edit(bridge, 'init-settings.json', /(?<="kubernetesMinor": ?)34/, '31'),
    1,
    /would not start/,
  ],
])('check finds %s', async (_, spoil, status, message) => {
  const bridge = await TestBridge.prepare();
  await spoil(bridge);
  expect(await bridge.command('check')).toMatchObject({ status, stdout: expect.stringMatching(message) });
});

test("check judges files as the bridge's user, whoever runs it", async () => {
  const bridge = await TestBridge.prepare();
  await bridge.configure(RULES);
  chmodSync(join(bridge.dir, 'rules.yaml'), 0o600);
  const { status, stdout } = await runCli(['check', '-c', bridge.configFile, '--user', '4242']);
  expect(status).toBe(1);
  expect(stdout).toMatch(
    /rules.yaml: uid 4242, as which the bridge runs, cannot read it[^]*decisionLog.file: uid 4242.* cannot write/,
  );
});

test("status --strict and the metrics show that the apiserver's certificate has expired, until a review comes", async () => {
  const bridge = await startBridge(RULES);
  const strict = async () => (await bridge.command('status', '--strict')).status;
  const callWith = (leaf) =>
    new WebhookClient(bridge.url, { ...apiserverTls(bridge.dir), ...leaf }).decide('ann').catch(() => 'refused');
  expect([await strict(), await bridge.metric('last_review_timestamp_seconds')]).toEqual([0, 0]);

  expect(await callWith(await issueLeaf(await createCa('other'), { commonName: 'stranger' }))).toBe('refused');
  await expect.poll(() => bridge.metric('tls_handshake_failures_total', { cause: 'unknown_ca' })).toBe(1);
  expect(await strict(), 'a stranger cannot make the bridge look ill').toBe(0);

  expect(await callWith(await issueWithDaysLeft(authorityOf(bridge), -1))).toBe('refused');
  await expect.poll(() => bridge.metric('tls_handshake_failures_total', { cause: 'expired' })).toBe(1);
  expect(await strict()).toBe(1);

  expect(await callWith(await issueWithDaysLeft(authorityOf(bridge), 10))).toBe('no_opinion');
  expect(await strict()).toBe(0);
  const daysTo = async (...metric) => ((await bridge.metric(...metric)) * 1000 - Date.now()) / DAY_MS;
  expect(await daysTo('last_review_timestamp_seconds')).toBeCloseTo(0);
  expect(await daysTo('certificate_expiry_timestamp_seconds', { certificate: 'client' })).toBeCloseTo(10);
});

test('status --strict fails beside an edit that is not in force', async () => {
  const bridge = await startBridge(RULES);
  await bridge.write({ 'tokens.csv': 'only-a-token' });
  await expect.poll(() => bridge.metric('reload_problems')).toBe(1);
  expect([(await bridge.command('status')).status, (await bridge.command('status', '--strict')).status]).toEqual([
    0, 1,
  ]);
});

test.each([
  ['kubernetes', { kubernetes: { kubeconfig: 'k' } }],
  ['proxy', { proxy: { tls: { cert: 'pki/server.crt', key: 'pki/server.key' }, kubeconfig: 'k' } }],
  ['a plugin', { plugins: { local: { builtin: 'webhook', config: { kubeconfig: 'k' } } } }],
])("check judges the files that the kubeconfig of %s names as the bridge's user too", async (_, settings) => {
  const bridge = await TestBridge.prepare();
  await bridge.configure({ ...RULES, ...settings });
  const cluster = { server: 'https://127.0.0.1:1', 'certificate-authority': 'pki/ca.crt' };
  await bridge.write({ k: renderContext('c', cluster, 'u', { tokenFile: 'own.token' }), 'own.token': 'abc' });
  chmodSync(join(bridge.dir, 'own.token'), 0o600);
  const { stdout } = await runCli(['check', '-c', bridge.configFile, '--user', '4242']);
  expect(stdout).toMatch(/own.token: uid 4242, as which the bridge runs, cannot read it/);
});

test('bridges share a policy hash while they decide alike', async () => {
  const bridges = [await startBridge(RULES), await startBridge(RULES)];
  const countHashes = async () =>
    new Set(
      await Promise.all(
        bridges.map(async (bridge) => /policy_info\{.*/.exec((await bridge.probe('/metrics')).text)[0]),
      ),
    ).size;
  expect(await countHashes()).toBe(1);
  for (const [index, bridge] of bridges.entries()) {
    await bridge.write({
      'rules.yaml': { rules: [{ effect: 'deny', users: ['ann'], verbs: ['get'], nonResourceURLs: ['*'] }] },
    });
    await expect.poll(countHashes).toBe(2 - index);
  }
});

test("no plugin can log in the apiserver's kubelet client", async () => {
  const bridge = await startBridge(RULES, { files: { 'tokens.csv': 'a,kube-apiserver-kubelet-client,1\nb,ann,2' } });
  expect(
    [await bridge.authenticate('a'), await bridge.authenticate('b')].map(({ authenticated }) => authenticated),
  ).toEqual([false, true]);
});

test('a narrowed file that keeps requests from a widened match fails check, and is a problem of the running bridge', async () => {
  const matching = (...resources) => ({ ...RULES, authorization: [{ plugin: 'local', match: { resources } }] });
  const bridge = await startBridge(matching('secrets'));
  const update = (...flags) => runCli(['init', '--dir', bridge.dir, '--update', ...flags]);
  await update('--narrow');
  expect((await bridge.command('check')).status).toBe(0);
  await bridge.configure(matching('secrets', 'pods'));
  expect(await bridge.command('check')).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('keeps away requests'),
  });
  await expect.poll(() => bridge.metric('reload_problems')).toBe(1);
  await update();
  await expect.poll(() => bridge.metric('reload_problems')).toBe(0);
});

test(
  'init --update brings a folder of the first release up to date, and keeps what is its own',
  { timeout: 600_000 },
  async () => {
    const folder = { dir: tempDir() };
    const flags = [
      '--port',
      '7443',
      '--cache-ttl',
      '2s',
      '--kubernetes-version',
      '1.31',
      '--exempt-namespace',
      'calico',
      '--exempt-user',
      'o"dd',
    ];
    await run(process.execPath, [(await buildRelease('2e34a78')).cli, 'init', '--dir', folder.dir, ...flags]);
    const KEPT = [
      'bridge.yaml',
      'tokens.csv',
      'rules.yaml',
      'pki/ca.crt',
      'pki/ca.key',
      'pki/server.key',
      'pki/apiserver.crt',
      'authz-webhook.kubeconfig',
    ];
    const before = KEPT.map((name) => read(folder, name));
    const update = (...more) => runCli(['init', '--dir', folder.dir, '--update', ...more]);
    expect(await update('--exempt-user', 'backup')).toMatchObject({
      status: 0,
      stdout: expect.stringContaining('authorization-config.yaml'),
    });
    expect(KEPT.map((name) => read(folder, name))).toEqual(before);
    for (const kept of ['calico', 'o\\"dd', 'backup', 'kube-apiserver-kubelet-client', 'v1beta1', 'authorizedTTL: 2s'])
      expect(read(folder, 'authorization-config.yaml')).toContain(kept);
    expect((await update()).stdout).toContain('is up to date');
    expect(await runCli(['check', '-c', join(folder.dir, 'bridge.yaml')])).toMatchObject({ status: 0 });
  },
);

test('a file narrowed to those who have logged in is seen to keep out those who have not', () => {
  const problems = (set) =>
    findNarrowedOut('f', [{ groups: ['system:authenticated'] }], [{ plugin: 'p', mode: 'enforce', match: [set] }])
      .problems.length;
  const sets = [
    { users: ['system:anonymous'] },
    { groups: ['system:unauthenticated'] },
    { users: ['ann'] },
    { groups: ['dev'] },
  ];
  expect(sets.map(problems)).toEqual([1, 1, 0, 0]);
});

test('a rotation drops every certificate of the old key', async () => {
  const bridge = await TestBridge.prepare();
  const again = openssl(['req', '-x509', '-key', join(bridge.dir, 'pki/ca.key'), '-subj', '/CN=issued again']);
  await bridge.write({ 'pki/ca.crt': read(bridge, 'pki/ca.crt') + again });
  for (const step of ['begin', 'switch', 'finish'])
    await runCli(['init', '--dir', bridge.dir, '--rotate-ca', step, '--force']);
  expect(read(bridge, 'pki/ca.crt').match(/BEGIN/g)).toHaveLength(1);
  expect((await bridge.command('check')).status).toBe(0);
});

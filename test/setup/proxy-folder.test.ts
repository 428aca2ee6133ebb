import { mkdirSync, readFileSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { check, checkManifests } from '../../src/analysis/lint/check.js';
import { runInit } from '../../src/cli/init-actions.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { tempDir } from '../support/cleanup.js';
import { run } from '../support/processes.js';
import { toolset } from '../support/toolsets.js';

const kubernetes = await toolset('kubernetes');
const FORBID = 'forbid (principal, action == k8s::Action::"impersonate", resource);\n';

async function createFolder() {
  const dir = tempDir();
  await runInit({ dir, proxy: true });
  const read = (name) => readFileSync(join(dir, name), 'utf8');
  const edit = (name, change) => {
    const documents = parseAllDocuments(read(name)).map((document) => document.toJS());
    change(...documents);
    return writeFiles(dir, { [name]: documents.map((data) => stringify(data)).join('---\n') });
  };
  const addCedar = (...stores) =>
    edit('bridge.yaml', (config) => {
      config.plugins.cedar = { builtin: 'cedar', config: { stores } };
      config.authorization.push({ plugin: 'cedar', may: ['deny'] });
    });
  /** What real kustomize makes of the folder. */
  const render = async () => {
    const { status, stdout, stderr } = await run(kubernetes('kubectl'), ['kustomize', dir]);
    expect(status, stderr).toBe(0);
    const objects = parseAllDocuments(stdout).map((document) => document.toJS());
    const pod = objects.find(({ kind }) => kind === 'Deployment').spec.template.spec;
    const { secretName, items } = pod.volumes.find(({ name }) => name === 'config').secret;
    const { data } = objects.find(({ kind, metadata }) => kind === 'Secret' && metadata.name === secretName);
    const files = new Map(items.map(({ key, path }) => [path, Buffer.from(data[key], 'base64').toString()]));
    return { text: stdout, objects, pod, secretName, files };
  };
  return {
    dir,
    read,
    edit,
    addCedar,
    render,
    write: (files) => writeFiles(dir, files),
    update: () => runInit({ dir, update: true }),
    errors: async (offline = false) => (await check({ config: join(dir, 'bridge.yaml'), offline })).errors.join('\n'),
  };
}

test('a new folder is up to date, listens on both IP families, logs for audit and is probed for serving', async () => {
  const folder = await createFolder();
  expect(await folder.update()).toBe(`${folder.dir} is up to date.`);
  const { pod, files, text } = await folder.render();
  expect(parse(files.get('bridge.yaml'))).toMatchObject({
    proxy: { listen: '[::]:8443', auditLog: { file: '-' } },
    probes: { listen: '[::]:8444' },
  });
  expect(pod.containers[0].readinessProbe.httpGet.path).toBe('/readyz/serving');
  await folder.write({ 'out.yaml': text });
  expect(await checkManifests({ manifests: join(folder.dir, 'out.yaml'), strict: true })).toMatchObject({ ok: true });
});

test('whatever its files are named, the pods get just those of a policy folder, each with its own content', async () => {
  const parts = ['a', 'A', '-', '_', '.', ' ', 'é', ': ', '#', '"', ',', '__proto__', 'no', '$(x)', 'x'.repeat(60)];
  const drawn = fc.sample(fc.array(fc.constantFrom(...parts), { maxLength: 3 }), 100);
  const name = () => `p${drawn.pop().join('')}q`;
  const folder = await createFolder();
  const directories = [name(), `${name()}/${name()}`, '.'];
  const paths = directories.flatMap((directory) =>
    Array.from({ length: 30 }, () => join(directory, `${name()}.cedar`)),
  );
  const policies = Object.fromEntries(paths.map((path, index) => [path, `// ${index}\r\n`]));
  await folder.write({ ...policies, [`${directories[0]}/notes.txt`]: 'private' });
  await folder.addCedar(...directories.map((directory) => ({ directory })));
  await folder.update();
  const { files } = await folder.render();
  expect(Object.fromEntries([...files].filter(([path]) => /\.(cedar|txt)$/.test(path)))).toEqual(policies);
  expect(await folder.update()).toContain('up to date');
});

test('check fails whenever the list of files is stale, and only a new list gets a new Secret', async () => {
  const folder = await createFolder();
  const names = [];
  const expectMended = async (error) => {
    expect(await folder.errors()).toMatch(error);
    expect(await folder.errors(true)).toMatch(error);
    await folder.update();
    expect(await folder.errors()).toBe('');
    names.push((await folder.render()).secretName);
  };
  mkdirSync(join(folder.dir, 'policies'));
  await folder.addCedar({ directory: 'policies' });
  await expectMended(/policies: bridge.yaml needs it/);
  await folder.write({ 'policies/a.cedar': FORBID });
  await expectMended(/a.cedar: bridge.yaml needs it/);
  renameSync(join(folder.dir, 'policies/a.cedar'), join(folder.dir, 'policies/b.cedar'));
  await expectMended(/b.cedar: bridge.yaml needs it[^]*a.cedar, which is gone/);
  await folder.write({ 'policies/b.cedar': `${FORBID}\n` });
  await expectMended(/^$/);
  expect(new Set(names).size).toBe(3);
  expect(names[3]).toBe(names[2]);
});

test('an update keeps what was added by hand, and drops a file that bridge.yaml no longer names', async () => {
  const folder = await createFolder();
  const sidecar = { name: 'on-call', image: 'on-call:1' };
  await folder.write({ 'roots.pem': 'roots', 'policies/a.cedar': FORBID });
  await folder.addCedar({ directory: 'policies' });
  await folder.edit('kustomization.yaml', (kustomization) => {
    kustomization.secretGenerator[0].files.push('roots.pem', 'policies/a.cedar');
    kustomization.replicas = [{ name: 'kube-auth-bridge-proxy', count: 5 }];
  });
  await folder.edit('proxy-deployment.yaml', ({ spec: { template } }, _, service) => {
    template.spec.containers.push(sidecar);
    template.spec.volumes[0].secret.items.push({ key: 'roots.pem', path: 'roots.pem' });
    template.spec.volumes[0].secret.items.push({ key: 'a.cedar', path: 'policies/a.cedar' });
    service.spec.loadBalancerSourceRanges = ['10.0.0.0/8'];
  });
  expect(await folder.errors()).toBe('');
  await folder.update();
  expect((await folder.render()).files.get('policies/a.cedar')).toBe(FORBID);

  await folder.edit('bridge.yaml', (config) => (config.plugins.cedar.config.stores = [{ crd: true }]));
  expect(await folder.errors()).toContain('lacks the rights of the controller "cedar"');
  await folder.update();
  const { files, pod, text } = await folder.render();
  expect([files.get('roots.pem'), files.has('policies/a.cedar'), pod.containers[1]]).toEqual(['roots', false, sidecar]);
  expect(text).toMatch(/10\.0\.0\.0\/8[^]*replicas: 5/);
});

test.each(['policies/team/b.cedar', 'policies/b.cedar.txt', 'policies/b.cedar ', 'b.CEDAR', 'polices/b.cedar'])(
  'an update and check both say that %j is not in force',
  async (path) => {
    const folder = await createFolder();
    const ignored = ['policies/a.cedar~', 'policies/.#a.cedar', '.git/a.cedar', 'node_modules/a/a.cedar'];
    await folder.write(Object.fromEntries(['policies/a.cedar', path, ...ignored].map((name) => [name, FORBID])));
    await folder.addCedar({ directory: 'policies' });
    const warning = `${join(folder.dir, path)}: bridge.yaml does not lead to it, so it is not in force`;
    expect(await folder.update()).toContain(warning);
    for (const offline of [false, true]) {
      const { warnings } = await check({ config: join(folder.dir, 'bridge.yaml'), offline });
      expect(warnings).toEqual([expect.stringContaining(warning)]);
    }
  },
);

test('check says that rules which were only added to the manifests are not in force', async () => {
  const folder = await createFolder();
  await folder.write({ 'more.yaml': 'rules: []' });
  await folder.edit('kustomization.yaml', ({ secretGenerator }) => secretGenerator[0].files.push('more.yaml'));
  await folder.edit('proxy-deployment.yaml', ({ spec: { template } }) =>
    template.spec.volumes[0].secret.items.push({ key: 'more.yaml', path: 'more.yaml' }),
  );
  const { warnings } = await check({ config: join(folder.dir, 'bridge.yaml') });
  expect(warnings).toEqual([expect.stringMatching(/more.yaml: .* not in force/)]);
});

test('an update names each value that it resets, and nothing else', async () => {
  const folder = await createFolder();
  await folder.write({ 'policies/a.cedar': FORBID });
  await folder.addCedar({ directory: 'policies' });
  await folder.edit('proxy-deployment.yaml', (deployment, _, service) => {
    deployment.spec.template.spec.containers[0].resources.limits.memory = '4Gi';
    deployment.metadata.annotations = { team: 'platform' };
    service.spec.type = 'ClusterIP';
  });
  await folder.edit('proxy-rbac.yaml', (_, account, role) => {
    account.metadata.annotations = { role: 'proxy' };
    role.rules[0].resourceNames = ['ann'];
  });
  expect((await folder.update()).split('\n').filter((line) => line.startsWith('proxy-'))).toEqual([
    'proxy-rbac.yaml: ServiceAccount[proxy].metadata.annotations is no longer there',
    expect.stringMatching(/^proxy-rbac.yaml: ClusterRole.*rules was .*"ann"/),
    expect.stringContaining('containers[bridge].resources.limits.memory was "4Gi", and is now "1Gi"'),
    'proxy-deployment.yaml: Service[kube-auth-bridge-proxy].spec.type was "ClusterIP", and is now "LoadBalancer"',
  ]);
});

test('check does not vouch for a Deployment that kustomize would not apply', async () => {
  const folder = await createFolder();
  await folder.edit('kustomization.yaml', ({ resources }) => resources.pop());
  expect(await folder.errors()).toContain('lack proxy-deployment.yaml');
  rmSync(join(folder.dir, 'kustomization.yaml'));
  const { leftOut } = await check({ config: join(folder.dir, 'bridge.yaml') });
  expect(leftOut).toEqual([expect.stringContaining('the manifests')]);
});

test('a checkout without the tokens does not take them from the pods', async () => {
  const folder = await createFolder();
  rmSync(join(folder.dir, 'tokens.csv'));
  expect(await folder.update()).toContain('tokens.csv: is not there, so kubectl cannot apply');
  expect(folder.read('kustomization.yaml')).toContain('tokens.csv');
  expect(await check({ config: join(folder.dir, 'bridge.yaml'), offline: true, strict: true })).toMatchObject({
    ok: true,
  });
});

test('the commands that init prints work for a folder with any name', async () => {
  const dir = join(tempDir(), "Ann's $HOME");
  const commands = (await runInit({ dir, proxy: true })).split('\n').filter((line) => line.startsWith('  '));
  const printLastWords = commands.map((line) => `set -- ${line}; shift $(($# - 1)); echo "$1"`).join('\n');
  expect((await run('sh', ['-c', printLastWords])).stdout).toBe(`${dir}\n${dir}\n`);
});

test('the grace period follows proxy.drain', async () => {
  const folder = await createFolder();
  await folder.edit('bridge.yaml', (config) => (config.proxy.drain = '10m'));
  expect((await check({ config: join(folder.dir, 'bridge.yaml') })).warnings).toEqual([expect.stringContaining('605')]);
  await folder.update();
  expect((await folder.render()).pod.terminationGracePeriodSeconds).toBe(605);
});

const nameRules = (folder, path) => folder.edit('bridge.yaml', (config) => (config.plugins.local.config.rules = path));

test.each([
  [
    'an absolute path into the folder',
    (folder) => nameRules(folder, join(folder.dir, 'rules.yaml')),
    'write rules.yaml',
  ],
  ['a path outside it', (folder) => nameRules(folder, '../rules.yaml'), 'is outside the folder'],
  ['a file in run/', (folder) => nameRules(folder, 'run/rules.yaml'), 'move it out'],
  ["the CA's key", (folder) => nameRules(folder, 'pki/ca.key'), 'never go to the pods'],
  ['a missing policy folder', (folder) => folder.addCedar({ directory: 'polices' }), 'cannot be listed'],
  ['more than a Secret holds', (folder) => folder.write({ 'tokens.csv': '\n'.repeat(2 ** 20) }), 'takes 1048576'],
  ['another port', (folder) => folder.edit('bridge.yaml', ({ proxy }) => (proxy.listen = '[::]:1')), 'does not expose'],
  ['no probes', (folder) => folder.edit('bridge.yaml', (config) => delete config.probes), 'is probed on port 8444'],
  [
    'a log on the read-only mount',
    (folder) => folder.edit('bridge.yaml', ({ proxy }) => (proxy.auditLog.file = 'audit.log')),
    'cannot write /etc/kube-auth-bridge/audit.log',
  ],
  [
    'a link that leaves the folder',
    (folder) => {
      symlinkSync(process.execPath, join(folder.dir, 'linked.yaml'));
      return nameRules(folder, 'linked.yaml');
    },
    'copy it in',
  ],
])('an update refuses %s, and so does check', async (_, makeMistake, advice) => {
  const folder = await createFolder();
  await makeMistake(folder);
  await expect(folder.update()).rejects.toThrow(advice);
  expect(await folder.errors()).not.toBe('');
});

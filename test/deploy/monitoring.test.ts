import { cpSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import '../../src/fronts/proxy/front.js';
import '../../src/fronts/webhook/front.js';
import '../../src/plugins/grants/grant-store.js';
import '../../src/plugins/oidc/index.js';
import '../../src/runtime/bridge.js';
import { families } from '../../src/support/metrics.js';
import { packageFile } from '../../src/support/package-files.js';
import { prepareDebianRoot } from '../support/debian-root.js';
import { run } from '../support/processes.js';
import { fromDebian, toolset } from '../support/toolsets.js';

const promtool = `${await fromDebian('servers')}/usr/bin/promtool`;
const clients = await toolset('clients');
const read = (name) => readFileSync(packageFile(name), 'utf8');

test('each alert fires when it should, and the dashboard holds valid queries', async () => {
  expect(await run(promtool, ['test', 'rules', packageFile('deploy/monitoring/alerts.test.yaml')])).toMatchObject({
    status: 0,
  });
  const rules = JSON.parse(read('deploy/monitoring/dashboard.json')).panels.map(({ id, targets }) => ({
    record: `panel${id}`,
    expr: targets[0].expr.replace('$__rate_interval', '5m'),
  }));
  const input = JSON.stringify({ groups: [{ name: 'dashboard', rules }] });
  expect(await run('sh', ['-c', `cat | ${promtool} check rules /dev/stdin`], { input })).toMatchObject({ status: 0 });
});

test.each(['alerts.yaml', 'dashboard.json'])('every metric that %s names exists', (file) => {
  const named = read(`deploy/monitoring/${file}`).match(/kube_auth_bridge_\w+/g);
  const served = families.map(({ name, kind }) => (kind === 'histogram' ? `${name}_bucket` : name));
  expect(named.length).toBeGreaterThan(5);
  expect(served).toEqual(expect.arrayContaining(named));
});

test('the manual lists every metric of the bridge', () => {
  const manual = ['observability', 'proxy', 'logins/oidc', 'access']
    .map((page) => read(`docs/operators/${page}.md`))
    .join();
  expect(
    families.map(({ name }) => name.replace('kube_auth_bridge_', '')).filter((name) => !manual.includes(`\`${name}\``)),
  ).toEqual([]);
});

test('systemd accepts the units', async () => {
  const { inRoot, dir, home } = await prepareDebianRoot();
  cpSync(packageFile('deploy/systemd'), dir, { recursive: true });
  const units = ['service', 'socket'].map((kind) => `${home}/kube-auth-bridge.${kind}`);
  expect(await run(...inRoot('/usr/bin/systemd-analyze', 'verify', ...units))).toEqual({
    status: 0,
    stdout: '',
    stderr: '',
  });
});

test('actionlint accepts the workflows', async () => {
  const workflows = ['.github/workflows/ci.yaml', 'examples/policy-repository/.github/workflows/policy.yaml'];
  expect(
    await run(
      clients('actionlint'),
      workflows.map((file) => packageFile(file)),
    ),
  ).toMatchObject({ status: 0 });
});

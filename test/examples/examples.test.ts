import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { copyExample } from '../../src/setup/scaffold.js';
import { startBridge } from '../support/bridge.js';
import { tempDir } from '../support/cleanup.js';
import { kubernetes, startCluster } from '../support/cluster.js';
import { run, runCli, start } from '../support/processes.js';
import { fromDebian, toolset } from '../support/toolsets.js';

const python = await toolset('python');
const go =
  python &&
  fromDebian(
    '/usr/share/gocode/src/google.golang.org/grpc',
    'golang-google-grpc-dev golang-github-golang-protobuf-1-5-dev protoc-gen-go protoc-gen-go-grpc',
  ) &&
  (await toolset('go'));

const env = {
  PATH: [go && dirname(go('go')), python && dirname(python('python3')), process.env.PATH].filter(Boolean).join(':'),
  GO111MODULE: 'off',
  GOPATH: '/usr/share/gocode',
  // The linked package is built already, and other tests are running it.
  npm_config_ignore_scripts: 'true',
  npm_config_prefer_offline: 'true',
  npm_config_audit: 'false',
};

/** Follows the README of a new plugin, runs the kit on it, and puts it behind a real bridge. */
async function followReadme(example, section) {
  const cwd = tempDir();
  if (example === 'typescript-connect') await copyExample(example, cwd);
  else expect((await runCli(['plugin', 'new', cwd, '--language', example])).status).toBe(0);
  const readme = readFileSync(join(cwd, 'README.md'), 'utf8');
  const [steps, [kit]] = [...readme.matchAll(/```sh\n([^`]*)\n```/g)].map(([, block]) => block.split('\n'));
  const last = steps.pop();
  for (const step of steps) expect(await run('sh', ['-c', step], { cwd, env }), step).toMatchObject({ status: 0 });
  // npm's own shell would stand between the test and the process that it has to end.
  const serve = last === 'npm start' ? JSON.parse(readFileSync(join(cwd, 'package.json'), 'utf8')).scripts.start : last;
  const plugin = start('sh', ['-c', `exec ${serve}`], { cwd, env });
  await plugin.waitUntil(() => plugin.output.includes('listening'));

  const { status, stdout } = await runCli([...kit.split(' ').slice(1), '--timeout', '30s'], { cwd });
  expect(status, stdout).toBe(0);
  const chain = parse(/```yaml\n([^`]*)```/.exec(readme)[1])[section];
  const bridge = await startBridge({ plugins: { mine: { endpoint: `unix://${cwd}/plugin.sock` } }, [section]: chain });
  return { bridge, report: stdout };
}

test('TypeScript on the SDK', async () => {
  const { bridge } = await followReadme('typescript', 'authorization');
  expect(await bridge.decide('ann', { verb: 'list', resource: 'pods', namespace: 'blue' }, ['team:blue'])).toBe(
    'allow',
  );
});

test('TypeScript on connect-node', async () => {
  const { bridge } = await followReadme('typescript-connect', 'authentication');
  expect((await bridge.authenticate('key_example-only')).user.username).toBe('build-robot');
});

test.skipIf(!go)('Go, on the stream', { timeout: 600_000 }, async () => {
  const { bridge, report } = await followReadme('go', 'authorization');
  expect(report).toContain('ok    authorize.stream.once');
  await expect.poll(async () => (await bridge.command('status')).stdout).toMatch(/mine +ready +stream/);
  expect(await bridge.decide('ann', { verb: 'delete', resource: 'namespaces' })).toBe('deny');
});

test.skipIf(!python || !kubernetes)('Python, deciding a real kubectl request', async () => {
  const { bridge } = await followReadme('python', 'authorization');
  const cluster = await startCluster(bridge.flags);
  await cluster.kubectl('create clusterrolebinding all --clusterrole=cluster-admin --user=ann');
  const exec = async (groups) =>
    (await (await cluster.as({ username: 'ann', groups }))('get --raw /api/v1/namespaces/prod/pods/web/exec')).stderr;
  expect(await exec([])).toContain('only on-call may enter pods in prod');
  expect(await exec(['on-call'])).toContain('NotFound');
});

test('plugin new overwrites nothing', async () => {
  const args = ['plugin', 'new', tempDir(), '--language', 'go'];
  await runCli(args);
  expect(await runCli(args)).toMatchObject({ status: 1, stderr: expect.stringContaining('choose an empty folder') });
});

import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { freePort } from '../../src/net/listen.js';
import { createCa, issueLeaf } from '../../src/setup/pki.js';
import { copyExample } from '../../src/setup/scaffold.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { packageFile } from '../../src/support/package-files.js';
import { startBridge } from '../support/bridge.js';
import { onCleanup, tempDir } from '../support/cleanup.js';
import { kubernetes, startCluster } from '../support/cluster.js';
import { CLI, run, runCli, start } from '../support/processes.js';
import { fromDebian, toolset } from '../support/toolsets.js';

const python = await toolset('python');
const go = await toolset('go');
const grpcGo = await fromDebian('grpcGo');

const folders = [go('go'), python('python3'), kubernetes('kubectl')].map((path) => dirname(path));
const env = {
  PATH: [...folders, `${grpcGo}/usr/bin`, process.env.PATH].join(':'),
  GO111MODULE: 'off',
  // Dependencies that this system has were not unpacked.
  GOPATH: `${grpcGo}/usr/share/gocode:/usr/share/gocode`,
  npm_config_prefer_offline: 'true',
  npm_config_audit: 'false',
};

async function startIn(cwd, command, more = {}) {
  const child = start('sh', ['-c', `exec ${command}`], { cwd, env: { ...env, ...more } });
  await child.waitUntil(() => child.output.includes('listening'));
  return child;
}

/** Follows the README of a new plugin, after moving its folder, as far as the kit. Returns the commands that remain. */
async function followReadme(example) {
  const [made, cwd] = [join(tempDir(), 'made'), join(tempDir(), 'moved')];
  if (example === 'typescript-connect') await copyExample(example, made);
  else expect((await runCli(['plugin', 'new', made, '--language', example])).status).toBe(0);
  renameSync(made, cwd);
  expect((await run('grep', ['-rlF', packageFile(), cwd])).stdout).toBe('');
  const readme = readFileSync(join(cwd, 'README.md'), 'utf8');
  const [steps, [kit], ...rest] = [...readme.matchAll(/```sh\n([^`]*)\n```/g)].map(([, block]) => block.split('\n'));
  let serve = steps.pop();
  if (serve === 'npm start') {
    // npm's own shell would stand between the test and the process that it has to end.
    steps.push('npm run prestart --if-present');
    serve = JSON.parse(readFileSync(join(cwd, 'package.json'), 'utf8')).scripts.start;
  }
  for (const step of steps) expect(await run('sh', ['-c', step], { cwd, env }), step).toMatchObject({ status: 0 });
  await startIn(cwd, serve);

  const { status, stdout } = await runCli([...kit.split(' ').slice(1), '--timeout', '30s'], { cwd });
  expect(status, stdout).toBe(0);
  return { cwd, serve, report: stdout, rest: rest.flat(), config: parse(/```yaml\n([^`]*)```/.exec(readme)[1]) };
}

async function expectMutualTls(cwd, serve) {
  const [ca, address] = [await createCa('plugins'), `127.0.0.1:${await freePort()}`];
  const server = await issueLeaf(ca, { commonName: 'plugin', hosts: ['127.0.0.1'] });
  const client = await issueLeaf(ca, { commonName: 'bridge' });
  const files = { 'ca.crt': ca.cert, 'tls.crt': server.cert, 'tls.key': server.key };
  await writeFiles(join(cwd, 'tls'), { ...files, 'client.crt': client.cert, 'client.key': client.key });
  await startIn(cwd, `${serve} ${address}`, { TLS_DIR: 'tls' });
  const kit = (flags) => runCli(`plugin test ${address} --only health --tls-ca tls/ca.crt${flags}`.split(' '), { cwd });
  const results = await Promise.all([kit(' --tls-cert tls/client.crt --tls-key tls/client.key'), kit('')]);
  expect(results).toMatchObject([{ status: 0 }, { status: 1 }]);
}

for (const [language, refusal] of [
  ['typescript', 'nobody may delete the namespace prod'],
  ['go', 'only the platform group may delete namespaces'],
  ['python', 'only on-call may enter pods in prod'],
]) {
  test(`${language}: from plugin new to a refused kubectl`, { timeout: 600_000 }, async () => {
    const { cwd, serve, report, rest, config } = await followReadme(language);
    for (const id of ['authorize.stream.once', 'health.serving']) expect(report).toContain(`ok    ${id}`);
    expect(config.authorization[0].may).toContain('deny');
    const [devCommand, kubectl] = rest;
    const dev = start(process.execPath, [CLI, ...devCommand.split(' ').slice(1)], { cwd });
    onCleanup(() => dev.stop('SIGINT'));
    await dev.waitUntil(() => dev.output.includes('Press Ctrl-C'));
    expect((await run('sh', ['-c', kubectl], { cwd, env: { ...env, HOME: cwd } })).stderr).toContain(refusal);
    await dev.stop('SIGINT');
    await expectMutualTls(cwd, serve);
  });
}

test('TypeScript on connect-node', async () => {
  const { cwd, config } = await followReadme('typescript-connect');
  const bridge = await startBridge({ ...config, plugins: { mine: { endpoint: `unix://${cwd}/plugin.sock` } } });
  expect((await bridge.authenticate('key_example-only')).user.username).toBe('build-robot');
});

test("the apiserver accepts the scaffolds' Deployment, and the pod with their sidecar", async () => {
  const [cluster, dir] = [await startCluster(), tempDir()];
  expect((await runCli(['init', '--dir', dir])).status).toBe(0);
  const patch = `--patch-file ${packageFile('examples/deploy/sidecar-patch.yaml')}`;
  const pod = await cluster.kubectl(`patch --local -f ${dir}/static-pod.yaml ${patch} -o yaml`);
  expect(parse(pod).spec.containers.map(({ name }) => name)).toEqual(['bridge', 'mine']);
  await cluster.kubectl('create namespace kube-auth-bridge');
  await cluster.kubectl('create serviceaccount default -n kube-system');
  await cluster.kubectl('create --dry-run=server -f -', pod);
  await cluster.kubectl(`create --dry-run=server -f ${packageFile('examples/deploy/deployment.yaml')}`);
});

test('dev --dir keeps edits, and refuses a folder that is in use or not its own', async () => {
  const dir = tempDir();
  const startDev = async () => {
    const dev = start(process.execPath, [CLI, 'dev', '--dir', dir]);
    onCleanup(() => dev.stop('SIGINT'));
    await dev.waitUntil(() => dev.output.includes('Press Ctrl-C'));
    return dev;
  };
  const first = await startDev();
  expect((await runCli(['dev', '--dir', dir])).stderr).toContain('it is in use');
  await first.stop('SIGINT');
  writeFileSync(join(dir, 'rules.yaml'), 'rules: []\n');
  await startDev();
  expect(readFileSync(join(dir, 'rules.yaml'), 'utf8')).toBe('rules: []\n');
  expect((await runCli(['dev', '--dir', join(dir, 'pki')])).stderr).toContain('files that dev did not write');
  expect((await runCli(['dev', '--plugin', `unix://${dir}/none.sock`])).stderr).toContain('start the plugin');
});

test('plugin new overwrites nothing', async () => {
  const args = ['plugin', 'new', tempDir(), '--language', 'go'];
  await runCli(args);
  expect(await runCli(args)).toMatchObject({ status: 1, stderr: expect.stringContaining('choose an empty folder') });
});

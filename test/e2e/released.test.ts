import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { loadConfig } from '../../src/config/load.js';
import { freePort } from '../../src/net/listen.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { packageFile } from '../../src/support/package-files.js';
import { TestBridge } from '../support/bridge.js';
import { tempDir } from '../support/cleanup.js';
import { startCluster } from '../support/cluster.js';
import { socketAddress } from '../support/plugins.js';
import { CLI, run, runCli, startNode } from '../support/processes.js';
import { ProxyProcess } from '../support/proxy-process.js';
import { bearer, STATIC } from '../support/proxy.js';
import { buildRelease, RELEASES } from '../support/released.js';
import { toolset } from '../support/toolsets.js';

const helm = await toolset('helm');

const withServingProbe = (objects) => JSON.parse(JSON.stringify(objects).replace('"/readyz"', '"/readyz/serving"'));

describe.each(RELEASES)('what release %s wrote or offered', (commit) => {
  let release;
  beforeAll(async () => {
    release = await buildRelease(commit);
  }, 600_000);

  /** Runs a bridge on the release's files and plugin, and returns what a user of it can see. */
  async function observe(cli) {
    const bridge = await TestBridge.initWith(release.cli);
    expect((await run(process.execPath, [cli, 'check', '--config', bridge.configFile])).status).toBe(0);
    bridge.child = await startNode([cli, 'serve', '--config', bridge.configFile]);
    await bridge.ready();

    const endpoint = socketAddress();
    await startNode([join(release.dir, 'test/support/fixtures/team.mjs'), endpoint]);
    const config = parse(readFileSync(bridge.configFile, 'utf8'));
    config.plugins.team = { endpoint };
    for (const section of ['authentication', 'authorization']) config[section].push({ plugin: 'team' });
    await bridge.write({ 'bridge.yaml': config, 'tokens.csv': 'a-token,ann,1,ops' });
    await expect.poll(async () => (await bridge.authenticate('a-token')).authenticated).toBe(true);
    await expect.poll(() => bridge.decide('jane', { verb: 'get', resource: 'pods' }, ['dev'])).toBe('allow');
    const answers = [
      await bridge.authenticate('jane-1'),
      await bridge.authenticate('a-token'),
      await bridge.authenticate('nobody'),
      await bridge.decide('jane', { verb: 'get', resource: 'secrets' }, ['dev']),
      await bridge.decide('bob'),
    ];
    return { answers, metrics: (await bridge.probe('/metrics')).text.match(/^# TYPE .*/gm) };
  }

  test("today's bridge answers as it did, on the files of its init and with a plugin on its SDK", async () => {
    const [before, now] = [await observe(release.cli), await observe(CLI)];
    expect(now.answers).toEqual(before.answers);
    expect(now.answers[0].user.username).toBe('jane');
    expect(now.metrics).toEqual(expect.arrayContaining(before.metrics));
  });

  test.each(['sdk', 'conformance'])('every export of its %s is still there', async (name) => {
    const script = `console.log(JSON.stringify(Object.keys(await import('kube-auth-bridge/${name}'))))`;
    const exportsIn = async (cwd) =>
      JSON.parse((await run(process.execPath, ['--input-type=module', '-e', script], { cwd })).stdout);
    expect(await exportsIn(packageFile())).toEqual(expect.arrayContaining(await exportsIn(release.dir)));
  });
});

// The first release had no proxy, no issued tokens and no narrowing.
describe.each(RELEASES.slice(1))('the newer files of release %s', (commit) => {
  let release;
  beforeAll(async () => {
    release = await buildRelease(commit);
  }, 600_000);
  const runOld = (...args) => run(process.execPath, [release.cli, ...args]);

  test("today's proxy serves from what its init and token commands wrote, also after today's has added a token", async () => {
    const [dir, port, probePort] = [tempDir(), await freePort(), await freePort()];
    await runOld('init', '--proxy', '--dir', dir, '--port', `${port}`, '--probe-port', `${probePort}`);
    const proxy = new ProxyProcess({ dir, port, probePort, tls: { ca: readFileSync(join(dir, 'pki/ca.crt')) } });
    const cluster = await startCluster();
    await cluster.kubectl(['apply', '-f', join(dir, 'proxy-rbac.yaml')]);
    await cluster.kubectl('create clusterrolebinding dev --clusterrole=cluster-admin --group=dev');
    const account = (await cluster.kubectl('create token proxy -n kube-auth-bridge')).trim();
    const config = parse(readFileSync(proxy.configFile, 'utf8'));
    Object.assign(config.proxy, {
      listen: `127.0.0.1:${port}`,
      kubeconfig: await cluster.kubeconfig({ token: account }),
    });
    config.probes.listen = `127.0.0.1:${probePort}`;
    config.plugins.local.config.issuedTokens = 'issued.json';
    const deny = { effect: 'deny', groups: ['dev'], verbs: ['list'], apiGroups: [''], resources: ['secrets'] };
    await proxy.write({ 'bridge.yaml': config, 'rules.yaml': { rules: [deny] } });
    const issue = ['token', 'new', '-c', proxy.configFile, '--user', 'ann', '--group', 'dev', '-o', 'json'];
    const { token } = JSON.parse((await runOld(...issue)).stdout);
    const list = ['token', 'list', '-c', proxy.configFile, '-o', 'json'];
    expect(JSON.parse((await runCli(list)).stdout)).toEqual(JSON.parse((await runOld(...list)).stdout));

    expect((await runCli(issue)).status).toBe(0);
    expect(await proxy.command('check')).toMatchObject({ status: 0 });
    await proxy.start();
    await proxy.ready();
    const codeOf = async (path) => (await proxy.send(path, { headers: bearer(token) })).code;
    await expect.poll(() => codeOf('/api/v1/pods')).toBe(200);
    expect(await codeOf('/api/v1/secrets')).toBe(403);
  });

  test('a file that it narrowed still passes check', async () => {
    const bridge = await TestBridge.initWith(release.cli);
    const match = { apiGroups: [''], resources: ['secrets', 'serviceaccounts'] };
    await bridge.configure({ plugins: { local: STATIC }, authorization: [{ plugin: 'local', match }] });
    expect((await runOld('init', '--dir', bridge.dir, '--update', '--narrow')).status).toBe(0);
    expect(await bridge.command('check')).toMatchObject({ status: 0, stdout: expect.stringContaining('1.36') });
    await runCli(['init', '--dir', bridge.dir, '--update']);
    expect((await bridge.command('check', '--strict')).status).toBe(0);
  });

  test('init --update and --renew keep the settings that its init was given', async () => {
    const dir = tempDir();
    await runOld(
      'init',
      '--proxy',
      '--dir',
      dir,
      '--host',
      'k8s.example.com',
      '--port',
      '8444',
      '--image',
      'example.com/i:1',
    );
    const objectsIn = (name) => parseAllDocuments(readFileSync(join(dir, name), 'utf8')).map((each) => each.toJS());
    const contents = () =>
      Object.fromEntries(
        readdirSync(dir)
          .filter((name) => name.endsWith('.yaml'))
          .map((name) => [name, objectsIn(name)]),
      );
    const before = withServingProbe(contents());
    expect((await runCli(['check', '--strict', '--config', join(dir, 'bridge.yaml')])).status).toBe(0);
    for (const action of ['--update', '--renew']) expect((await runCli(['init', '--dir', dir, action])).status).toBe(0);
    expect(contents()).toMatchObject(before);
  });

  test("today's chart makes of its values what its own chart did", async () => {
    const dir = tempDir();
    const manual = readFileSync(join(release.dir, 'docs/operators/proxy.md'), 'utf8');
    writeFileSync(join(dir, 'values.yaml'), /```yaml\n(# values.yaml[^]*?)```/.exec(manual)[1]);
    const values = [
      '-f',
      join(release.dir, 'deploy/helm/values.yaml'),
      '-f',
      join(dir, 'values.yaml'),
      '--set',
      'image.tag=v1',
    ];
    const render = async (root) => {
      const { status, stdout, stderr } = await run(helm('helm'), ['template', join(root, 'deploy/helm'), ...values], {
        env: { HOME: dir },
      });
      expect(status, stderr).toBe(0);
      return parseAllDocuments(stdout).map((document) => document.toJS());
    };
    const [before, now] = [await render(release.dir), await render(packageFile())];
    const parsed = (data) => Object.fromEntries(Object.entries(data).map(([name, text]) => [name, parse(text)]));
    const onBothFamilies = (data) => JSON.parse(JSON.stringify(data).replaceAll('0.0.0.0:', '[::]:'));
    for (const { kind, metadata, spec = {}, data = {}, rules = [] } of withServingProbe(before)) {
      const same = now.find((object) => object.kind === kind && object.metadata.name === metadata.name);
      expect({ spec: {}, rules: [], ...same }).toMatchObject({ spec, rules });
      expect(parsed(same.data ?? {})).toMatchObject(onBothFamilies(parsed(data)));
    }
    await writeFiles(dir, before.find(({ kind }) => kind === 'ConfigMap').data);
    expect((await loadConfig(join(dir, 'bridge.yaml'))).proxy).toBeDefined();
  });
});

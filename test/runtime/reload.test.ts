import { mkdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { allow, deny, PluginState } from '../../src/sdk/index.js';
import { keyPairFiles } from '../../src/setup/init.js';
import { createCa, issueLeaf } from '../../src/setup/pki.js';
import { startBridge, TestBridge } from '../support/bridge.js';
import { underLoad } from '../support/load.js';
import { onePlugin } from '../support/local-bridge.js';
import { serveStatic } from '../support/plugin-processes.js';
import { socketAddress, startSdkPlugin } from '../support/plugins.js';
import { WebhookClient } from '../support/webhook-client.js';

const rules = (effect) =>
  JSON.stringify({ rules: [{ effect, users: ['ann'], verbs: ['*'], apiGroups: ['*'], resources: ['*'] }] });
const STATIC = onePlugin({ builtin: 'static', config: { tokens: 'tokens.csv', rules: 'rules.yaml' } });

test("the kubelet's swap of a mounted folder takes effect, cached verdicts included, and drops no request", async () => {
  const bridge = await TestBridge.prepare();
  const at = (name) => join(bridge.dir, name);
  const mount = (effect) => {
    mkdirSync(at(effect));
    writeFileSync(at(`${effect}/rules.yaml`), rules(effect));
    symlinkSync(effect, at('..data_tmp'));
    renameSync(at('..data_tmp'), at('..data'));
  };
  mount('allow');
  rmSync(at('rules.yaml'));
  symlinkSync('..data/rules.yaml', at('rules.yaml'));
  await bridge.configure(onePlugin(await serveStatic(bridge)));
  await bridge.start();

  const load = underLoad(() => bridge.decide('ann'));
  await expect.poll(() => bridge.metric('cache_lookups_total', { result: 'hit' })).toBeGreaterThan(0);
  mount('deny');
  await expect.poll(() => load.counts.deny).toBeGreaterThan(0);
  expect(await load.stop()).toEqual(['allow', 'deny']);
});

test('a broken, empty or missing file keeps the last good state, and shows in the log, a metric and status', async () => {
  const bridge = await startBridge(STATIC, { files: { 'rules.yaml': rules('deny'), 'tokens.csv': 't,ann,1' } });
  const config = readFileSync(bridge.configFile, 'utf8');
  const breakages = [
    [() => bridge.write({ 'rules.yaml': rules('allow').slice(0, 40) }), 'rules.yaml:1: not valid YAML'],
    [() => bridge.write({ 'rules.yaml': '' }), 'rules.yaml: is empty'],
    [() => rmSync(join(bridge.dir, 'rules.yaml')), 'rules.yaml: no such file'],
    [() => bridge.write({ 'tokens.csv': 'u,bob' }), 'tokens.csv:1: has 2'],
    [() => bridge.write({ 'bridge.yaml': `${config}cache: {oops` }), 'bridge.yaml:'],
    [() => bridge.write({ 'pki/server.crt': '-----BEGIN CERTIFICATE-----\nMIIB' }), 'server.crt: holds a damaged'],
  ];
  for (const [breakIt, message] of breakages) {
    await breakIt();
    await expect
      .poll(() => bridge.logs)
      .toContainEqual(expect.objectContaining({ level: 'error', problem: expect.stringContaining(message) }));
    const fresh = new WebhookClient(bridge.url, bridge.tls);
    expect([await fresh.decide('ann'), (await fresh.authenticate('t')).authenticated]).toEqual(['deny', true]);
  }
  expect(await bridge.metric('reloads_total', { result: 'failure' })).toBe(6);
  expect((await bridge.command('status')).stdout.match(/^NOT IN FORCE/gm)).toHaveLength(4);

  rmSync(join(bridge.dir, 'tokens.csv'));
  await bridge.write({ 'rules.yaml': 'rules: []' });
  await expect.poll(() => bridge.metric('reload_problems')).toBe(2);
  expect([await bridge.decide('ann'), (await bridge.authenticate('t')).authenticated]).toEqual(['no_opinion', false]);
});

test('a new configuration takes over only when its new plugin is ready, and says what needs a restart', async () => {
  const bridge = await startBridge(STATIC, { files: { 'rules.yaml': rules('allow') } });
  const endpoint = socketAddress();
  const load = underLoad(() => bridge.decide('ann'));
  await bridge.configure(onePlugin({ endpoint }, { server: { idleTimeout: '3m' } }));
  await expect
    .poll(async () => (await bridge.command('status')).stdout)
    .toMatch(/server needs a restart[^]*not in force until its new plugins are ready/);
  await startSdkPlugin({ authorize: () => deny('new') }, { listen: endpoint });
  await expect.poll(() => load.counts.deny).toBeGreaterThan(0);
  expect(await load.stop()).toEqual(['allow', 'deny']);
  expect(await bridge.metric('reload_problems')).toBe(1);
});

test('a configuration that was saved before the file that it names takes over when that arrives', async () => {
  const bridge = await startBridge(STATIC);
  await bridge.configure(onePlugin({ builtin: 'static', config: { tokens: 'tokens.csv', rules: 'later.yaml' } }));
  await expect.poll(() => bridge.metric('reload_problems')).toBe(1);
  await bridge.write({ 'later.yaml': rules('deny') });
  await expect.poll(() => bridge.decide('ann')).toBe('deny');
  expect(await bridge.metric('reload_problems')).toBe(0);
});

test('SIGHUP reloads, which drops the cache and reopens the decision log', async () => {
  const plugin = await startSdkPlugin({ authorize: () => allow('', { cacheForMs: 60_000 }) });
  const bridge = await startBridge(onePlugin({ endpoint: plugin.address }));
  await expect.poll(async () => (await bridge.decide('ann'), bridge.metric('cache_entries'))).toBe(1);
  renameSync(join(bridge.dir, 'decisions.jsonl'), join(bridge.dir, 'rotated.jsonl'));
  bridge.child.process.kill('SIGHUP');
  await expect.poll(() => bridge.metric('cache_entries')).toBe(0);
  await bridge.decide('bob');
  await expect.poll(() => bridge.decisions).toMatchObject([{ user: 'bob' }]);
});

test('a shadow entry changes nothing, is counted when it disagrees, and is promoted by a reload', async () => {
  const trial = await startSdkPlugin({
    state: new PluginState({ revision: 'r7' }),
    authorize: ({ user }) => (user.username === 'slow' ? new Promise(() => undefined) : deny('new policy')),
  });
  const config = (mode) => ({
    plugins: { ...STATIC.plugins, trial: { endpoint: trial.address, timeout: '10m' } },
    authorization:
      mode === 'shadow' ? [{ plugin: 'test' }, { plugin: 'trial', mode }] : [{ plugin: 'trial' }, { plugin: 'test' }],
  });
  const bridge = await startBridge(config('shadow'), { files: { 'rules.yaml': rules('allow') } });
  expect([await bridge.decide('slow'), await bridge.decide('ann')]).toEqual(['no_opinion', 'allow']);
  await expect
    .poll(() => Object.fromEntries(bridge.decisions.map((line) => [line.user, line])))
    .toMatchObject({
      ann: {
        result: 'allow',
        shadow: [{ plugin: 'trial', result: 'deny', revision: 'r7', reason: 'new policy', disagrees: true }],
      },
      slow: { result: 'no_opinion', shadow: [{ plugin: 'trial', result: 'pending', disagrees: false }] },
    });
  expect(await bridge.metric('shadow_disagreements_total', { plugin: 'trial' })).toBe(1);
  expect(JSON.parse((await bridge.command('status', '-o', 'json')).stdout).plugins[1]).toMatchObject({
    name: 'trial',
    shadowDisagreements: 1,
  });

  await bridge.configure(config('enforce'));
  await expect.poll(() => bridge.decide('ann')).toBe('deny');
  await bridge.child.stop();
});

test("every certificate and CA is replaced without a restart, the plugin's too", async () => {
  const bridge = await TestBridge.prepare();
  const rotate = async () => {
    const ca = await createCa('next');
    const [server, client] = [
      await issueLeaf(ca, { commonName: 's', hosts: ['127.0.0.1'] }),
      await issueLeaf(ca, { commonName: 'c' }),
    ];
    await bridge.write({
      ...keyPairFiles('ca', ca),
      ...keyPairFiles('server', server),
      ...keyPairFiles('client', client),
    });
    return new WebhookClient(bridge.url, { ...client, ca: ca.cert });
  };
  const before = await rotate();
  const pki = (name) => join(bridge.dir, 'pki', name);
  const plugin = await startSdkPlugin(
    { authorize: () => allow() },
    { listen: '127.0.0.1:0', tls: { cert: pki('server.crt'), key: pki('server.key'), clientCA: pki('ca.crt') } },
  );
  await bridge.configure(
    onePlugin({ endpoint: plugin.address, tls: { ca: 'pki/ca.crt', cert: 'pki/client.crt', key: 'pki/client.key' } }),
  );
  await bridge.start();
  await bridge.ready();
  expect(await before.decide('ann')).toBe('allow');

  const after = await rotate();
  await expect.poll(() => after.decide('ann')).toBe('allow');
  await expect(before.decide('ann')).rejects.toThrow();
  await expect
    .poll(() => bridge.logs.filter(({ msg }) => msg === 'plugin is serving'), {
      message: 'a second connection, with the new files',
    })
    .toHaveLength(2);
  expect(await after.decide('ann')).toBe('allow');
});

test.each([
  ['a typo', (bridge) => bridge.write({ 'bridge.yaml': 'version: [' })],
  [
    'a missing file',
    (bridge) => bridge.configure(onePlugin({ builtin: 'static', config: { tokens: 't', rules: 'gone' } })),
  ],
])('a configuration that waits is withdrawn by a later save with %s', async (_, save) => {
  const bridge = await startBridge(STATIC, { files: { 'rules.yaml': rules('deny') } });
  const status = async () => (await bridge.command('status')).stdout;
  const endpoint = socketAddress();
  await bridge.configure(onePlugin({ endpoint }, { server: { idleTimeout: '3m' } }));
  await expect.poll(status).toContain('not in force until');
  await save(bridge);
  await expect.poll(() => bridge.metric('reloads_total', { source: 'config', result: 'failure' })).toBe(1);
  await startSdkPlugin({ authorize: () => allow() }, { listen: endpoint });
  expect(await status()).not.toMatch(/not in force until|needs a restart/);
  expect([await bridge.decide('ann'), await bridge.metric('reload_problems')]).toEqual(['deny', 1]);
});

test("a shadow's broken file is a problem, which stops nothing and ends when the file is mended", async () => {
  const bridge = await startBridge(
    {
      plugins: { ...STATIC.plugins, trial: { builtin: 'static', config: { rules: 'next.yaml' } } },
      authorization: [{ plugin: 'trial', mode: 'shadow' }, { plugin: 'test' }],
    },
    { files: { 'rules.yaml': rules('allow'), 'next.yaml': 'rules: [' } },
  );
  expect(await bridge.decide('ann')).toBe('allow');
  expect((await bridge.command('status')).stdout).toMatch(/NOT IN FORCE: .*next.yaml:1/);
  expect(await bridge.command('check')).toMatchObject({ status: 1, stdout: expect.stringContaining('next.yaml:1') });
  await bridge.write({ 'next.yaml': rules('deny') });
  await expect.poll(() => bridge.metric('reload_problems')).toBe(0);
  await bridge.decide('ann');
  await expect.poll(() => bridge.metric('shadow_disagreements_total')).toBe(1);
});

test('a Cedar directory that becomes empty is a warning in the log and in status, until it has a policy again', async () => {
  const files = { 'policies/a.cedar': 'forbid (principal, action, resource);' };
  const plugins = { cedar: { builtin: 'cedar', config: { stores: [{ directory: 'policies' }] } } };
  const bridge = await startBridge({ plugins, authorization: [{ plugin: 'cedar' }] }, { files });
  const status = async () => (await bridge.command('status')).stdout;
  rmSync(join(bridge.dir, 'policies/a.cedar'));
  await expect.poll(status).toMatch(/warning: cedar: .*policies: has no policies/);
  expect(bridge.logs).toContainEqual(
    expect.objectContaining({ level: 'warn', msg: expect.stringContaining('has no policies') }),
  );
  await bridge.write(files);
  await expect.poll(status).not.toContain('warning');
});

test('each reload is logged with the old and the new revision', async () => {
  const bridge = await startBridge(STATIC);
  const revision = async () => JSON.parse((await bridge.command('status', '-o', 'json')).stdout).plugins[0].revision;
  const oldRevision = await revision();
  await bridge.write({ 'rules.yaml': rules('deny') });
  await expect.poll(() => bridge.decide('ann')).toBe('deny');
  const newRevision = await revision();
  await bridge.configure({ ...STATIC, cache: { maxEntries: 5 } });
  await expect
    .poll(() => bridge.logs.filter((line) => line.oldRevision !== line.newRevision).slice(-2))
    .toMatchObject([{ plugin: 'test', oldRevision, newRevision }, { msg: 'the new configuration is in force' }]);
});

test('a plugin that a reload removes leaves no metric series', async () => {
  const named = (name) => ({
    plugins: { [name]: STATIC.plugins.test },
    authorization: [{ plugin: name }, { plugin: name, mode: 'shadow' }],
  });
  const bridge = await startBridge(named('first'));
  await bridge.decide('ann');
  await bridge.configure(named('second'));
  await expect.poll(() => bridge.metric('plugin_ready', { plugin: 'second' })).toBe(1);
  await expect.poll(async () => (await bridge.probe('/metrics')).text).not.toContain('plugin="first"');
});

test('status finds its socket in a file that is broken elsewhere', async () => {
  const bridge = await startBridge(STATIC);
  const good = readFileSync(bridge.configFile, 'utf8');
  for (const text of [
    `${good}cache: {oops`,
    `cache:\n\tmaxTtl: 1\n${good}`,
    '{"admin": {"socket": "admin.sock"}, "plugins": [}',
  ]) {
    await bridge.write({ 'bridge.yaml': text });
    expect((await bridge.command('status')).stdout).toContain('is ready');
  }
});

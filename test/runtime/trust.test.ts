import { once } from 'node:events';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { allow } from '../../src/sdk/index.js';
import { keyPairFiles } from '../../src/setup/init.js';
import { createCa, issueLeaf } from '../../src/setup/pki.js';
import { startBridge, TestBridge } from '../support/bridge.js';
import { never, underLoad } from '../support/load.js';
import { onePlugin } from '../support/local-bridge.js';
import { authenticationConfig, createKey, nowSeconds, startProvider } from '../support/oidc-provider.js';
import { startStatic } from '../support/plugin-processes.js';
import { startSdkPlugin } from '../support/plugins.js';

const EVERYTHING = { rules: [{ effect: 'allow', users: ['ann'], verbs: ['*'], apiGroups: ['*'], resources: ['*'] }] };
const stranger = await createCa('plugins');

/** A bridge and a plugin over mutual TLS. Each end has a CA file of its own. */
async function connectOverTls(servePlugin) {
  const bridge = await TestBridge.prepare();
  const ca = await createCa('plugins');
  const serverPair = async () => keyPairFiles('plugin', await issueLeaf(ca, { commonName: 'p', hosts: ['127.0.0.1'] }));
  const clientPair = async () => keyPairFiles('client', await issueLeaf(ca, { commonName: 'c' }));
  await bridge.write({
    'servers.crt': ca.cert,
    'clients.crt': ca.cert,
    ...(await serverPair()),
    ...(await clientPair()),
  });
  const at = (name) => join(bridge.dir, name);
  const endpoint = await servePlugin(
    { cert: at('pki/plugin.crt'), key: at('pki/plugin.key'), clientCA: at('clients.crt') },
    bridge,
  );
  const configure = (more = {}, file = 'servers.crt') =>
    bridge.configure(
      onePlugin({
        endpoint,
        timeout: '10m',
        tls: { ca: file, cert: 'pki/client.crt', key: 'pki/client.key' },
        ...more,
      }),
    );
  return { bridge, ca, configure, serverPair, clientPair };
}

async function inOwnProcess({ cert, key, clientCA }, bridge) {
  await bridge.write({ 'rules.yaml': EVERYTHING });
  const flags = ['--tls-cert', cert, '--tls-key', key, '--tls-client-ca', clientCA, '--listen', '127.0.0.1:0'];
  const child = await startStatic(bridge, ...flags);
  return /127\.0\.0\.1:\d+/.exec(child.output)[0];
}

test.each(['auto', 'unary'])(
  "replacing a plugin's CA ends its open calls and its cached verdicts (%s)",
  async (transport) => {
    let isHeld = false;
    const authorize = ({ user }) =>
      user.username === 'held' ? ((isHeld = true), never()) : allow('', { cacheForMs: 600_000 });
    const { bridge, ca, configure } = await connectOverTls(
      async (tls) => (await startSdkPlugin({ authorize }, { listen: '127.0.0.1:0', tls })).address,
    );
    await configure({ transport });
    await bridge.start();
    await expect.poll(async () => (await bridge.decide('ann'), bridge.metric('cache_entries'))).toBe(1);
    const held = bridge.decide('held');
    await expect.poll(() => isHeld).toBe(true);

    await bridge.write({ 'servers.crt': stranger.cert });
    await expect.poll(() => bridge.decide('ann')).toBe('failure');
    expect([await held, (await bridge.probe('/readyz')).code]).toEqual(['failure', 503]);
    await bridge.write({ 'servers.crt': ca.cert });
    await expect.poll(() => bridge.decide('ann')).toBe('allow');
  },
);

test.each([
  [
    'tls.ca names another file',
    async ({ bridge, configure }) => (await bridge.write({ 'other.crt': stranger.cert }), configure({}, 'other.crt')),
  ],
  ["the SDK's clientCA is replaced", ({ bridge }) => bridge.write({ 'clients.crt': stranger.cert })],
])('no verdict comes over the old connection once %s', async (_, withdraw) => {
  const link = await connectOverTls(inOwnProcess);
  await link.configure();
  await link.bridge.start();
  await expect.poll(() => link.bridge.decide('ann')).toBe('allow');
  await withdraw(link);
  await expect.poll(() => link.bridge.decide('ann')).toBe('failure');
});

test('adding a CA, renewing both certificates and dropping the unused CA again fail no call', async () => {
  const { bridge, ca, configure, serverPair, clientPair } = await connectOverTls(inOwnProcess);
  await configure();
  await bridge.start();
  await bridge.ready();
  const load = underLoad((index) => bridge.decide('ann', { verb: 'get', resource: 'pods', name: `pod-${index}` }));
  const trust = (pem) => ({ 'servers.crt': pem, 'clients.crt': pem });
  const changes = [
    trust(stranger.cert + ca.cert),
    { ...(await serverPair()), ...(await clientPair()) },
    trust(ca.cert),
  ];
  for (const [index, files] of changes.entries()) {
    await bridge.write(files);
    await expect
      .poll(() => bridge.logs.filter(({ msg }) => msg === 'plugin is serving').length)
      .toBeGreaterThan(index + 1);
    await load.advance();
  }
  expect(await load.stop()).toEqual(['allow']);
});

test("replacing the webhook's clientCA ends a connection that keeps a request open", async () => {
  const bridge = await startBridge({
    plugins: {},
    authorization: [],
    server: { bodyTimeout: '10m', idleTimeout: '10m' },
  });
  const { reply } = bridge.open('/authorize');
  await bridge.decide('ann');
  const ended = Promise.allSettled([once(bridge.session, 'close'), reply]);
  await bridge.write({ 'pki/ca.crt': stranger.cert });
  expect((await ended)[1].status).toBe('rejected');
});

async function startWithIssuer(provider, config = {}) {
  const plugins = { sso: { builtin: 'oidc', config: { file: 'authn.yaml', ...config } } };
  const files = { 'authn.yaml': authenticationConfig(provider.entry()) };
  return startBridge({ plugins, authentication: [{ plugin: 'sso', usernamePrefix: 'sso:' }] }, { files });
}

test("replacing an issuer's CA drops the keys that were fetched under the old one", async () => {
  const provider = await startProvider();
  const bridge = await startWithIssuer(provider);
  const token = provider.token();
  expect((await bridge.authenticate(token)).authenticated).toBe(true);
  await bridge.write({
    'authn.yaml': authenticationConfig(provider.entry({ issuer: { certificateAuthority: stranger.cert } })),
  });
  await expect.poll(async () => (await bridge.authenticate(token)).error).toContain('failed');
});

test.each(['is gone', 'keeps its stale keys'])('an issuer moves its keys, and the old address %s', async (fate) => {
  const provider = await startProvider();
  const bridge = await startWithIssuer(provider, { keyRefresh: '1s' });
  const key = createKey('moved');
  const json = (body) => (_, response) => response.end(JSON.stringify(body));
  provider.routes['/.well-known/openid-configuration'] = json({
    issuer: provider.url,
    jwks_uri: `${provider.url}/moved`,
  });
  provider.routes['/moved'] = json({ keys: [key.jwk] });
  if (fate === 'is gone') provider.routes['/keys'] = (_, response) => response.writeHead(404).end();
  await expect.poll(async () => (await bridge.authenticate(provider.token({}, key))).authenticated).toBe(true);
});

test('the log names the owner of an expired token only if the issuer signed it', async () => {
  const provider = await startProvider();
  const bridge = await startWithIssuer(provider);
  const claims = { sub: 'ann', exp: nowSeconds() - 60 };
  for (const key of [provider.keys[0], createKey('k1')]) {
    expect(await bridge.authenticate(provider.token(claims, key))).toEqual({ authenticated: false });
  }
  await expect
    .poll(() => bridge.decisions.map(({ user, result }) => [user, result]))
    .toEqual([
      ['sso:ann', 'rejected'],
      [undefined, 'rejected'],
    ]);
});

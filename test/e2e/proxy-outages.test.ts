import { readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { beforeAll, beforeEach, expect, test } from 'vitest';
import { parse } from 'yaml';
import { createCa, issueLeaf } from '../../src/setup/pki.js';
import { kubernetes, startCluster } from '../support/cluster.js';
import { CLIENT_SECRET, startOAuthProvider } from '../support/fake-logins.js';
import { FAKE_NODE_FLAGS } from '../support/fake-node.js';
import { serveOnLoopback } from '../support/http-server.js';
import { authenticationConfig, nowSeconds, startProvider } from '../support/oidc-provider.js';
import { runCli } from '../support/processes.js';
import { alertsDuring } from '../support/proxy-alerts.js';
import { ProxyProcess, startProxyBefore } from '../support/proxy-process.js';
import { bearer, STATIC } from '../support/proxy.js';

const SLOWLY = { timeout: 60_000 };
const TOKENS = 'admin,root,1,admins\nviewer,viewer,2,viewers';
let cluster, first, second, oauth, proxy, tokens;

const codeOf = async (token, to = proxy) => (await to.send('/api', { headers: bearer(token) })).code;
const codes = async (to = proxy) =>
  Object.fromEntries(
    await Promise.all(Object.entries(tokens).map(async ([who, token]) => [who, await codeOf(await token(), to)])),
  );
const EVERYONE = { admin: 200, first: 200, second: 200, oauth: 200 };
const statusAs = async (token, ...more) => runCli(['status', '--kubeconfig', await proxy.kubeconfig(token), ...more]);
const applyRbac = () => cluster.kubectl(['apply', '-f', join(proxy.dir, 'proxy-rbac.yaml')]);

async function renewCredential() {
  const token = (await cluster.kubectl('create token proxy -n kube-auth-bridge')).trim();
  await proxy.write({ 'upstream.kubeconfig': readFileSync(await cluster.kubeconfig({ token }), 'utf8') });
}

const config = () => ({
  proxy: { tokenPassthrough: true },
  cache: { maxTtl: '0s' },
  plugins: {
    local: STATIC,
    sso: { builtin: 'oidc', config: { file: 'authn.yaml', keyRefresh: '1s' }, timeout: '30s' },
    oauth: { builtin: 'introspection', config: oauth.config, timeout: '30s' },
  },
  authentication: [{ plugin: 'local' }, { plugin: 'sso' }, { plugin: 'oauth' }],
});
const files = () => ({
  ...oauth.files,
  'tokens.csv': TOKENS,
  'rules.yaml': { rules: [{ effect: 'deny', groups: ['oidc:banned'], nonResourceURLs: ['*'], verbs: ['*'] }] },
  'authn.yaml': authenticationConfig(first.entry(), second.entry()),
});

beforeAll(async () => {
  cluster = await startCluster(['--authorization-mode=RBAC', ...FAKE_NODE_FLAGS]);
  await cluster.kubectl('create clusterrolebinding admins --clusterrole=cluster-admin --group=admins');
  [first, second, oauth] = [await startProvider(), await startProvider(), await startOAuthProvider()];
  tokens = {
    admin: () => 'admin',
    first: () => first.token(),
    second: () => second.token(),
    oauth: () => oauth.issue(),
  };
  proxy = await startProxyBefore(cluster, config(), files());
});
beforeEach(() => expect.poll(codes, SLOWLY).toEqual(EVERYONE));

/** Waits until the keys of both issuers have been fetched again, or have failed to be. */
async function waitForFetches(to) {
  const count = () =>
    Promise.all([first, second].map(({ url }) => to.metric('oidc_key_fetches_total', { issuer: url })));
  const before = await count();
  await expect.poll(async () => (await count()).every((now, at) => now > before[at]), SLOWLY).toBe(true);
}

test('when all is well there is no alert', async () => {
  expect(await alertsDuring(proxy, () => codes().then(() => waitForFetches(proxy)))).toEqual([]);
});

test('with one issuer stopped, an old replica serves everyone and a new one serves the rest', async () => {
  second.status = 503;
  await expect.poll(() => proxy.output, SLOWLY).toContain(`cannot fetch the keys of ${second.url}`);
  expect(await codes()).toEqual(EVERYONE);
  expect(await alertsDuring(proxy, () => waitForFetches(proxy))).toEqual(['IssuerUnreachable']);

  const fresh = await ProxyProcess.prepare();
  await fresh.write({
    ...files(),
    'upstream.kubeconfig': readFileSync(join(proxy.dir, 'upstream.kubeconfig'), 'utf8'),
  });
  await fresh.configure(config());
  await fresh.start();
  await expect.poll(() => codes(fresh), SLOWLY).toEqual({ ...EVERYONE, second: 503 });
  expect((await fresh.probe('/readyz/serving')).code).toBe(200);
  expect(await fresh.command('status')).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('only some users'),
  });
  expect(await alertsDuring(fresh, () => waitForFetches(fresh))).toEqual([
    'IssuerUnreachable',
    'NotReady',
    'PluginNotReady',
  ]);
  second.status = 200;
  await fresh.ready();
});

test("with one plugin's secret expired, the other plugins' users are served", async () => {
  await proxy.write({ 'oauth-secret': 'expired' });
  await expect.poll(codes, SLOWLY).toEqual({ ...EVERYONE, oauth: 503 });
  expect([(await proxy.probe('/readyz')).code, (await proxy.probe('/readyz/serving')).code]).toEqual([503, 200]);
  expect(await alertsDuring(proxy, codes)).toEqual([
    'NotReady',
    'PluginNotReady',
    'ProxyRequestsFailing',
    'ReviewsFailing',
  ]);
  await proxy.write({ 'oauth-secret': CLIENT_SECRET });
});

test("with the proxy's credential revoked, status and an alert say so, even with no traffic", async () => {
  await cluster.kubectl('delete serviceaccount proxy -n kube-auth-bridge');
  await expect
    .poll(() => proxy.command('status'), SLOWLY)
    .toMatchObject({ status: 1, stdout: expect.stringMatching(/NOT READY[^]*FAULT: .*own credential/) });
  expect(await alertsDuring(proxy, () => undefined)).toEqual(['ProxyCredentialRefused']);
  expect(await codes()).toEqual({ admin: 502, first: 502, second: 502, oauth: 502 });
  const blame = { code: 502, message: expect.stringContaining('own credential') };
  for (const path of ['/api/v1/namespaces/default/pods/web/log', '/apis/apps/v1/deployments?watch=1'])
    expect((await proxy.send(path, { headers: bearer('admin') })).json).toMatchObject(blame);
  expect(await statusAs('admin')).toMatchObject({ status: 1, stderr: expect.stringContaining('own credential') });

  await applyRbac();
  await renewCredential();
  await expect.poll(() => proxy.metric('proxy_apiserver_problem'), SLOWLY).toBe(0);
});

test('without its right to impersonate it is not ready, and with that right for some names it is', async () => {
  await cluster.kubectl('delete clusterrolebinding kube-auth-bridge-proxy');
  await expect.poll(() => codeOf('admin'), SLOWLY).toBe(403);
  await expect.poll(() => proxy.metric('proxy_apiserver_problem', { cause: 'rights' }), SLOWLY).toBe(1);
  expect(await alertsDuring(proxy, () => codeOf('admin'))).toEqual(['ProxyImpersonationsRefused', 'ProxyLacksRights']);
  expect((await proxy.command('status')).status).toBe(1);
  await cluster.kubectl('create clusterrole some --verb=impersonate --resource=users --resource-name=u1');
  await cluster.kubectl('create clusterrolebinding some --clusterrole=some --serviceaccount=kube-auth-bridge:proxy');
  await expect.poll(() => proxy.command('status'), SLOWLY).toMatchObject({ status: 0 });
  expect(await proxy.command('status', '--strict')).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/FAULT: .*cannot impersonate resource "users"/),
  });
  await applyRbac();
  await expect.poll(() => codeOf('admin'), SLOWLY).toBe(200);
  expect((await proxy.command('status')).stdout).not.toContain('FAULT');
});

test('a kubeconfig with no credential is not taken for one that works', async () => {
  const kubeconfig = parse(readFileSync(join(proxy.dir, 'upstream.kubeconfig'), 'utf8'));
  kubeconfig.users[0].user = {};
  await proxy.write({ 'upstream.kubeconfig': kubeconfig });
  await expect
    .poll(() => proxy.command('status'), SLOWLY)
    .toMatchObject({ status: 1, stdout: expect.stringContaining('takes the proxy for system:anonymous') });
  await renewCredential();
});

test("a kubelet's own 401 reaches the client, and is not blamed on the proxy's credential", async () => {
  const tls = await issueLeaf(await createCa('node'), { commonName: 'node', hosts: ['127.0.0.1'] });
  const { server } = await serveOnLoopback((_, response) => response.writeHead(401).end('Unauthorized'), tls);
  const status = {
    addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
    daemonEndpoints: { kubeletEndpoint: { Port: server.address().port } },
  };
  const spec = { nodeName: 'stern', containers: [{ name: 'main', image: 'none' }] };
  await cluster.apply(
    { apiVersion: 'v1', kind: 'Node', metadata: { name: 'stern' }, status },
    { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'web' }, spec },
  );
  const log = await proxy.send('/api/v1/namespaces/default/pods/web/log', { headers: bearer('admin') });
  expect([log.code, log.json.details]).toEqual([401, { name: 'web', kind: 'pods/log' }]);
  const admin = await proxy.kubectl(kubernetes('kubectl'), 'admin');
  expect((await admin('exec web -- true')).stderr).toMatch(/unable to upgrade connection: Unauthorized/);
  expect(await proxy.metric('proxy_apiserver_problem')).toBe(0);
});

test('status answers through the proxy, to those whom the chain and RBAC allow its path', async () => {
  expect(await statusAs('admin')).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(new RegExp(`is ready.*\\n.*replica ${hostname()}[^]*sso +ready`)),
  });
  expect(JSON.parse((await statusAs('admin', '-o', 'json')).stdout)).toMatchObject({ ready: true, serving: true });
  const refused = (why) => ({ status: 1, stdout: '', stderr: expect.stringMatching(why) });
  expect(await statusAs('viewer')).toMatchObject(refused(/403.*you need "get" on the nonResourceURL/));
  expect(await statusAs(first.token({ exp: 1 }))).toMatchObject(refused(/401.*expired/));

  await cluster.kubectl('create clusterrole status --verb=get --non-resource-url=/kube-auth-bridge/status');
  await cluster.kubectl('create clusterrolebinding status --clusterrole=status --group=viewers --group=oidc:banned');
  await expect.poll(() => statusAs('viewer'), SLOWLY).toMatchObject({ status: 0 });
  expect(await statusAs(first.token({ groups: ['banned'] }))).toMatchObject(refused(/403.*rules\.yaml/));

  // The apiserver checks the --as of a token that is passed through, but it never sees this request.
  await cluster.kubectl('create serviceaccount robot');
  const robot = bearer((await cluster.kubectl('create token robot')).trim());
  const headers = { ...robot, 'impersonate-user': 'root', 'impersonate-group': 'admins' };
  expect((await proxy.send('/kube-auth-bridge/status', { headers })).json.message).toContain('cannot impersonate');

  const direct = await cluster.kubeconfig({ username: 'root', groups: ['admins'] });
  expect(await runCli(['status', '--kubeconfig', direct])).toMatchObject(refused(/404.*must be the proxy/));
});

test('kubectl shows why a token was refused, with or without a cache of discovery', async () => {
  const expired = await proxy.kubectl(kubernetes('kubectl'), first.token({ exp: nowSeconds() - 60 }));
  const why = /Unauthorized: the token expired at .*; request id [\da-f-]{36}/;
  expect((await expired(['--cache-dir', join(proxy.dir, 'empty'), 'get', 'pods'])).stderr).toMatch(why);
  await (
    await proxy.kubectl(kubernetes('kubectl'), 'admin')
  )('get pods');
  expect((await expired('get pods')).stderr).toMatch(why);
});

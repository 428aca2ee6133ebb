import { expect, test } from 'vitest';
import { abstain, noOpinion, PluginState } from '../../../src/sdk/index.js';
import { authenticationConfig, startProvider } from '../../support/oidc-provider.js';
import { socketAddress, startSdkPlugin } from '../../support/plugins.js';
import { bearer, startProxyBeforeMock, STATIC } from '../../support/proxy.js';

const SERVING = { code: 200, text: expect.stringMatching(/^serving$/m) };
const notServing = (why) => ({ code: 503, text: expect.stringContaining(`not serving: ${why}`) });
const pollServing = (proxy) => expect.poll(() => proxy.probe('/readyz/serving'));

test('it serves once one of two issuers has answered, though it is not ready', async () => {
  const [first, second] = [await startProvider({ status: 503 }), await startProvider({ status: 503 })];
  const { proxy } = await startProxyBeforeMock({
    config: {
      plugins: { local: STATIC, sso: { builtin: 'oidc', config: { file: 'authn.yaml' } } },
      authentication: [{ plugin: 'sso' }],
    },
    files: { 'authn.yaml': authenticationConfig(first.entry(), second.entry()) },
  });
  expect(await proxy.probe('/readyz/serving')).toEqual(notServing('no plugin can log anyone in'));
  first.status = 200;
  await pollServing(proxy).toEqual(SERVING);
  expect((await proxy.probe('/readyz')).code).toBe(503);
  expect((await proxy.send('/api', { headers: bearer(first.token()) })).code).toBe(200);
  expect((await proxy.send('/api', { headers: bearer(second.token()) })).code).toBe(503);
});

test('a login with no tokens does not stand in for an issuer that is down', async () => {
  const provider = await startProvider({ status: 503 });
  const { proxy } = await startProxyBeforeMock({
    config: {
      plugins: { local: STATIC, sso: { builtin: 'oidc', config: { file: 'authn.yaml' } } },
      authentication: [{ plugin: 'local' }, { plugin: 'sso' }],
    },
    files: { 'authn.yaml': authenticationConfig(provider.entry()), 'tokens.csv': '' },
  });
  expect(await proxy.probe('/readyz/serving')).toEqual(notServing('no plugin can log anyone in'));
  await proxy.write({ 'tokens.csv': 'ann,ann,1' });
  await pollServing(proxy).toEqual(SERVING);
});

const FAR = { plugin: 'far' };
const LOCAL = { plugin: 'local' };
const MATCHED = { plugin: 'far', match: { tokenPrefix: ['far-'] } };

test.each([
  ['an authenticator that comes later', { authentication: [LOCAL, FAR] }, true],
  ['an authenticator with a match', { authentication: [MATCHED, LOCAL] }, true],
  ['an authenticator that is skipped', { authentication: [{ ...FAR, onFailure: 'skip' }, LOCAL] }, true],
  ['an authenticator that sees every token first', { authentication: [FAR, LOCAL] }, false],
  ['the only enforcing authenticator', { authentication: [MATCHED, { ...LOCAL, mode: 'shadow' }] }, false],
  ["the only entry's enricher", { authentication: [{ ...LOCAL, enrich: [FAR] }] }, false],
  ['an authorizer', { authorization: [LOCAL, FAR] }, false],
  ['an authorizer that is skipped', { authorization: [LOCAL, { ...FAR, onFailure: 'skip' }] }, true],
])('with %s down, the probe says whether anyone is served', async (_, chains, isServed) => {
  const plugins = { local: STATIC, far: { endpoint: socketAddress() } };
  const { proxy } = await startProxyBeforeMock({ config: { plugins, ...chains } });
  const probe = await proxy.probe('/readyz/serving');
  const reply = await proxy.send('/api', { headers: bearer('ann') });
  expect([probe.code === 200, reply.code === 200]).toEqual([isServed, isServed]);
});

test('passthrough counts, unless a plugin that is down fails its tokens', async () => {
  const plugins = { local: STATIC, far: { endpoint: socketAddress() } };
  const config = (entry) => ({ plugins, proxy: { tokenPassthrough: true }, authentication: [entry] });
  const { proxy } = await startProxyBeforeMock({ config: config(MATCHED) });
  expect(await proxy.probe('/readyz/serving')).toEqual(SERVING);
  const other = await startProxyBeforeMock({ config: config({ ...FAR, onFailure: 'skip' }) });
  expect(await other.proxy.probe('/readyz/serving')).toEqual(notServing('no plugin'));
});

test('a remote plugin can say that it is partly ready', async () => {
  const state = new PluginState({ ready: false, partlyReady: true });
  const { address } = await startSdkPlugin({ state, authenticate: () => abstain(), authorize: () => noOpinion() });
  const plugins = { local: STATIC, far: { endpoint: address } };
  const { proxy } = await startProxyBeforeMock({ config: { plugins, authentication: [FAR] } });
  await pollServing(proxy).toEqual(SERVING);
  state.update({ partlyReady: false });
  await pollServing(proxy).toEqual(notServing('no plugin'));
});

import { gzipSync } from 'node:zlib';
import { describe, expect, test, vi } from 'vitest';
import { startProxy } from '../../net/clients.js';
import { onCleanup } from '../../support/cleanup.js';
import { createKey, startProvider } from '../../support/oidc-provider.js';
import { runIssuers } from './run.js';

const DISCOVERY = '/.well-known/openid-configuration';
const USER = { username: 'u1' };

/** Stops the clock that limits refetches, and returns a function that moves it past the limit. */
function holdRefetchClock() {
  let now = performance.now();
  const spy = vi.spyOn(performance, 'now').mockImplementation(() => now);
  onCleanup(() => spy.mockRestore());
  return () => void (now += 5001);
}

describe('keys', () => {
  test('a new key works after one shared fetch, whatever max-age said, and junk IDs cause few', async () => {
    const provider = await startProvider();
    const { ask } = await runIssuers(provider.entry());
    const passLimit = holdRefetchClock();
    expect(await ask(provider.token())).toMatchObject(USER);
    const k2 = createKey('k2');
    provider.keys.push(k2);
    for (const user of await Promise.all([1, 2, 3].map(() => ask(provider.token({}, k2)))))
      expect(user).toMatchObject(USER);
    expect(provider.count('/keys')).toBe(2);

    passLimit();
    const answers = [];
    for (let n = 0; n < 100; n++) answers.push(await ask(provider.token({}, k2, { kid: `random-${n}` })));
    expect(provider.count('/keys')).toBe(3);
    expect(answers[0]).toBe('rejected: the issuer publishes no usable key with the ID "random-0"');
    // The apiserver would cache a rejection of what may be a new key.
    expect(answers[99]).toMatch(/^failure: cannot look for the key/);

    passLimit();
    provider.status = 503;
    expect(await ask(provider.token({}, createKey('k3')))).toMatch(/^failure: .*answered 503/);
    expect(await ask(provider.token())).toMatchObject(USER);
  });

  test('a key that is replaced under the same ID is picked up', async () => {
    const provider = await startProvider({ keys: [createKey('same')] });
    const { ask } = await runIssuers(provider.entry());
    provider.keys = [createKey('same')];
    expect(await ask(provider.token())).toBe('rejected: the signature is invalid');
    await expect.poll(() => ask(provider.token())).toMatchObject(USER);
  });

  test('withdrawing every key ends all logins', async () => {
    const provider = await startProvider();
    const { ask, state } = await runIssuers(provider.entry(), { keyRefresh: '1s' });
    const token = provider.token();
    provider.keys = [];
    await expect.poll(() => ask(token)).toMatch(/^failure: .*no usable key/);
    expect(state.ready).toBe(true);
  });
});

describe('readiness', () => {
  test('needs no timer with a healthy provider', async () => {
    const provider = await startProvider();
    const { state } = await runIssuers(provider.entry(), { ready: false });
    const messages = [];
    await new Promise((resolve) => state.subscribe(() => (state.ready ? resolve() : messages.push(state.message))));
    expect(messages).toEqual([]);
    expect(provider.requests.map(({ path }) => path)).toEqual([DISCOVERY, '/keys']);
  });

  const json = (body) => (_, response) => response.end(JSON.stringify(body));
  test.each([
    [
      'another issuer',
      DISCOVERY,
      (url) => json({ issuer: `${url}/`, jwks_uri: `${url}/keys` }),
      'must be exactly that',
    ],
    ['a login page', DISCOVERY, () => (_, response) => response.end('<html>'), 'is no discovery document'],
    [
      'keys over HTTP',
      DISCOVERY,
      (url) => json({ issuer: url, jwks_uri: url.replace('https', 'http') }),
      'is not HTTPS',
    ],
    [
      'a redirect loop',
      '/keys',
      () => (_, response) => response.writeHead(302, { location: '/keys' }).end(),
      'over 10 redirects',
    ],
    ['a huge reply', '/keys', () => json('x'.repeat(9 << 20)), 'over 8388608 bytes'],
    ['only a shared secret', '/keys', () => json({ keys: [{ kty: 'oct', k: 'c2VjcmV0' }] }), 'has no usable key'],
  ])('is withheld for %s', async (_, path, handler, reason) => {
    const provider = await startProvider();
    provider.routes[path] = handler(provider.url);
    const { state, ask } = await runIssuers(provider.entry(), { ready: false });
    await expect.poll(() => state.message).toContain(reason);
    expect(state.ready).toBe(false);
    expect(await ask(provider.token())).toMatch(/^failure: no keys of/);
  });

  test('an issuer that is down or untrusted does not stop the others', async () => {
    const [up, untrusted] = [await startProvider(), await startProvider()];
    const entries = [up.entry(), untrusted.entry({ issuer: { certificateAuthority: up.ca } })];
    const { state, ask } = await runIssuers(entries, { ready: false });
    await expect.poll(() => ask(up.token())).toMatchObject(USER);
    await expect.poll(() => ask(untrusted.token())).toMatch(/^failure: .*certificate/);
    expect(state.ready).toBe(false);
  });

  test('an offline start reaches no provider', async () => {
    const provider = await startProvider();
    const { ask } = await runIssuers(provider.entry(), { ready: false, offline: true });
    expect(await ask(provider.token())).toMatch(/^failure/);
    await runIssuers(provider.entry());
    expect(provider.count(DISCOVERY)).toBe(1);
  });

  test('HTTPS_PROXY needs no scheme, and applies to all but loopback', async () => {
    const [provider, tunnels] = [await startProvider(), []];
    vi.stubEnv('HTTPS_PROXY', new URL(await startProxy(tunnels)).host);
    onCleanup(() => vi.unstubAllEnvs());
    await runIssuers(provider.entry());
    expect(tunnels).toEqual([]);
    const host = `idp.invalid:${new URL(provider.url).port}`;
    await runIssuers(provider.entry({ issuer: { url: `https://${host}` } }), { ready: false });
    await expect.poll(() => tunnels).toContain(host);
  });

  test('keys may come compressed', async () => {
    const provider = await startProvider();
    const keys = gzipSync(JSON.stringify({ keys: [provider.keys[0].jwk] }));
    provider.routes['/keys'] = (_, response) => response.writeHead(200, { 'content-encoding': 'gzip' }).end(keys);
    expect((await (await runIssuers(provider.entry())).ask(provider.token())).username).toBe('u1');
  });
});

describe('reloading', () => {
  test('a changed prefix takes effect with no refusal in between, even while the provider is down', async () => {
    const provider = await startProvider();
    const { ask, rewrite, state } = await runIssuers(provider.entry());
    const [token, before] = [provider.token(), state.revision];
    provider.status = 503;
    await rewrite(provider.entry({ claimMappings: { username: { claim: 'sub', prefix: 'new:' } } }));
    const seen = new Set();
    while (!seen.has('new:u1')) {
      const user = await ask(token);
      seen.add(user.username ?? user);
    }
    expect([...seen]).toEqual(['u1', 'new:u1']);
    expect(state.revision).not.toBe(before);
  });

  test('a changed discovery URL takes over only once its keys have loaded', async () => {
    const provider = await startProvider();
    const mirror = await startProvider({ keys: [createKey('m')], status: 503, authority: provider.authority });
    const { ask, rewrite, state } = await runIssuers(provider.entry());
    await rewrite(provider.entry({ issuer: { discoveryURL: `${mirror.url}/d`, certificateAuthority: mirror.ca } }));
    await expect.poll(() => state.message).toContain('using the keys of its earlier settings');
    expect(await ask(provider.token())).toMatchObject(USER);
    mirror.status = 200;
    mirror.routes['/d'] = (_, response) =>
      response.end(JSON.stringify({ issuer: provider.url, jwks_uri: `${mirror.url}/keys` }));
    await expect.poll(() => state.message).toBe('');
    expect(await ask(provider.token({}, mirror.keys[0]))).toMatchObject(USER);
    expect(await ask(provider.token())).toMatch(/^rejected/);
  });

  test('a bad or empty file keeps the last good one; a removed issuer goes at once', async () => {
    const [provider, down] = [await startProvider(), await startProvider({ status: 503 })];
    const { ask, write, rewrite, problems, state } = await runIssuers(provider.entry());
    for (const [text, problem] of [
      ['jwt: [', 'not valid YAML'],
      ['', 'is empty'],
    ]) {
      await write({ 'authn.yaml': text });
      await expect.poll(() => problems().join()).toContain(problem);
      expect(await ask(provider.token())).toMatchObject(USER);
    }
    await rewrite(down.entry());
    await expect.poll(() => ask(provider.token())).toBe('abstain');
    await expect.poll(() => state.message).toContain('answered 503');
    expect([state.ready, problems()]).toEqual([true, []]);
  });
});

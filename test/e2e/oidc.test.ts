import { createHash, randomBytes } from 'node:crypto';
import { join } from 'node:path';
import Provider from 'oidc-provider';
import { expect, test } from 'vitest';
import { HttpClient } from '../../src/net/http-client.js';
import { startBridge } from '../support/bridge.js';
import { onCleanup } from '../support/cleanup.js';
import { prepareCluster } from '../support/cluster.js';
import { authenticationConfig, createKey, rsaKey, startHttps, startProvider } from '../support/oidc-provider.js';

const bridgeFor = (entry, { keyRefresh = undefined, ready = true } = {}) =>
  startBridge(
    {
      plugins: { sso: { builtin: 'oidc', config: { file: 'authn.yaml', keyRefresh } } },
      authentication: [{ plugin: 'sso' }],
    },
    { files: { 'authn.yaml': authenticationConfig(entry) }, ready },
  );

/** The authorization code flow with PKCE, through the provider's login and consent forms. */
async function logIn({ url, ca }, login, redirect_uri) {
  const client = new HttpClient({ tls: { ca } });
  onCleanup(() => client.close());
  const cookies = new Map();
  const send = async (address, form = undefined) => {
    const reply = await client.send({
      url: new URL(address, url).href,
      method: form ? 'POST' : 'GET',
      headers: { cookie: [...cookies.values()].join('; '), 'content-type': 'application/x-www-form-urlencoded' },
      body: form && new URLSearchParams(form).toString(),
      timeoutMs: 30_000,
      maxBytes: 1 << 20,
    });
    for (const cookie of [reply.headers['set-cookie'] ?? []].flat())
      cookies.set(cookie.split('=')[0], cookie.split(';')[0]);
    return reply;
  };
  const code_verifier = randomBytes(32).toString('base64url');
  const code_challenge = createHash('sha256').update(code_verifier).digest('base64url');
  const common = { client_id: 'kubectl', redirect_uri };
  const query = {
    ...common,
    response_type: 'code',
    scope: 'openid email groups',
    code_challenge,
    code_challenge_method: 'S256',
  };
  let { location } = (await send(`/auth?${new URLSearchParams(query)}`)).headers;
  for (const form of [{ prompt: 'login', login, password: 'any' }, undefined, { prompt: 'consent' }, undefined])
    ({ location } = (await send(location, form)).headers);
  const code = new URL(location).searchParams.get('code');
  return JSON.parse((await send('/token', { ...common, grant_type: 'authorization_code', code, code_verifier })).text)
    .id_token;
}

test('a token from a real login flow logs kubectl in', async () => {
  const server = await startHttps((request, response) => provider.callback()(request, response));
  const redirect = `${server.url}/callback`;
  const provider = new Provider(server.url, {
    clients: [{ client_id: 'kubectl', token_endpoint_auth_method: 'none', redirect_uris: [redirect] }],
    jwks: { keys: [rsaKey().privateKey.export({ format: 'jwk' })] },
    cookies: { keys: [randomBytes(16).toString('hex')] },
    claims: { email: ['email', 'email_verified'], groups: ['groups'] },
    conformIdTokenClaims: false,
    ttl: { Interaction: 600, Session: 600, Grant: 600, AccessToken: 600, IdToken: 600 },
    findAccount: (_, sub) => ({
      accountId: sub,
      claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true, groups: ['dev'] }),
    }),
  });
  const bridge = await bridgeFor({
    issuer: { url: server.url, certificateAuthority: server.ca, audiences: ['kubectl'] },
    claimMappings: { username: { claim: 'email', prefix: '' }, groups: { claim: 'groups', prefix: 'sso:' } },
  });
  const cluster = await prepareCluster();
  await cluster.start([
    '--authorization-mode=RBAC',
    ...bridge.flags.filter((flag) => flag.startsWith('--authentication')),
  ]);

  const token = await logIn(server, 'ann', redirect);
  const { stdout } = await (await cluster.as({ token }))('auth whoami -o json');
  expect(JSON.parse(stdout).status.userInfo).toMatchObject({
    username: 'ann@example.com',
    groups: ['sso:dev', 'system:authenticated'],
  });
  expect((await (await cluster.as({ token: token.slice(0, -8) }))('auth whoami')).stderr).toContain('Unauthorized');
});

test('started during an outage, the bridge is live, says why it is not ready, and recovers by itself', async () => {
  const provider = await startProvider({ status: 503 });
  const bridge = await bridgeFor(provider.entry(), { keyRefresh: '1s', ready: false });
  await expect
    .poll(() => bridge.probe('/readyz'))
    .toEqual({ code: 503, text: expect.stringMatching(/sso not ready: .*openid-configuration answered 503/) });
  expect((await bridge.probe('/livez')).code).toBe(200);
  expect(await bridge.authenticate(provider.token())).toHaveProperty('error');
  expect(await bridge.authenticate(provider.token({ iss: `${provider.url}/other` }))).toEqual({ authenticated: false });

  provider.status = 200;
  await bridge.ready();
  provider.status = 503;
  await expect
    .poll(() => bridge.probe('/readyz'))
    .toEqual({ code: 200, text: expect.stringMatching(/sso ready: .*keys are \d+ s old: .*answered 503/) });
  expect((await bridge.authenticate(provider.token())).user.username).toBe('u1');
  expect(await bridge.metric('oidc_key_fetches_total', { result: 'failure' })).toBeGreaterThan(1);
  expect(await bridge.metric('oidc_keys_fetched_timestamp_seconds', { issuer: provider.url })).toBeGreaterThan(0);
});

test('a large token passes whole, a rejection is explained, and a withdrawn key ends a cached login', async () => {
  const provider = await startProvider();
  const bridge = await bridgeFor(provider.entry(), { keyRefresh: '1s' });
  const groups = Array.from({ length: 1000 }, (_, n) => `${(n * 7919) % 1000}`.padStart(36, '0'));
  const token = provider.token({ groups });
  expect((await bridge.authenticate(token)).user.groups).toEqual(groups.map((group) => `oidc:${group}`));
  expect(await bridge.metric('cache_entries')).toBe(1);

  const expired = provider.token({ exp: 1 });
  expect(await bridge.authenticate(expired)).toEqual({ authenticated: false });
  await expect.poll(() => JSON.stringify(bridge.decisions)).toContain('the token expired at 1970');
  await bridge.write({ token: expired });
  expect((await bridge.command('explain', '--token-file', join(bridge.dir, 'token'))).stdout).toContain(
    'the token expired at 1970',
  );

  provider.keys = [createKey('k2')];
  await expect.poll(async () => (await bridge.authenticate(token)).authenticated).toBe(false);
  expect(JSON.stringify(bridge.decisions) + bridge.child.output).not.toContain(expired.split('.')[2]);
});

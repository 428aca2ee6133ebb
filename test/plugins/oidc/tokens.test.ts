import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { durationToMs } from '../../../src/support/duration.js';
import { createKey, encodePart, nowSeconds, rsaKey, startProvider } from '../../support/oidc-provider.js';
import { runIssuers, runOidc } from './run.js';

let provider;
const [es256, es384] = [createKey('es256'), createKey('es384', 'P-384')];
beforeAll(async () => {
  provider = await startProvider({ keys: [rsaKey(), es256, es384] });
});
const withEntry = (entry) => runIssuers(provider.entry(entry));

describe('outcomes', () => {
  test("another issuer's token and junk are abstentions, with no request", async () => {
    const { ask } = await withEntry();
    const before = provider.requests.length;
    expect(await ask(provider.token({ iss: `${provider.url}/` }))).toBe('abstain');
    await fc.assert(
      fc.asyncProperty(fc.string(), fc.json(), async (junk, json) => {
        expect(await ask(junk)).toBe('abstain');
        expect(await ask(`${junk}.${encodePart(json)}.${junk}`)).toBe('abstain');
      }),
    );
    expect(provider.requests).toHaveLength(before);
  });

  test('a token with any one character changed never logs in', async () => {
    const { ask } = await withEntry();
    const token = provider.token();
    // The last character has bits that decoding drops.
    const changes = [fc.nat(token.length - 2), fc.constantFrom(...'Aa0_-.= ')];
    await fc.assert(
      fc.asyncProperty(...changes, async (at, character) => {
        fc.pre(token[at] !== character);
        expect(await ask(token.slice(0, at) + character + token.slice(at + 1))).toBeTypeOf('string');
      }),
    );
  });

  test.each([
    [{ exp: 1 }, 'the token expired at 1970-01-01T00:00:01.000Z'],
    [{ exp: undefined }, 'the claim exp is missing'],
    [{ nbf: 4102444800 }, 'the token is not valid before 2100-01-01T00:00:00.000Z'],
    [{ aud: 'web' }, 'the audience "web" is not among ["k8s"]'],
    [{ sub: undefined }, 'the username claim "sub" is missing'],
    [{ groups: [1] }, 'a value of the groups claim "groups" is a number, not a string'],
    [{ sub: 'root' }, 'the user rule "user.username != \'root\'" is not met: no root'],
  ])('%j is rejected with its reason', async (claims, reason) => {
    const { ask } = await withEntry({
      userValidationRules: [{ expression: "user.username != 'root'", message: 'no root' }],
    });
    expect(await ask(provider.token(claims))).toBe(`rejected: ${reason}`);
  });

  test('a login is cached no longer than the token lasts, and confirms no API audience', async () => {
    const { authenticate } = await withEntry();
    const exp = nowSeconds() + 30;
    const { cacheFor, audiences } = await authenticate(provider.token({ exp }), ['k8s']);
    expect(durationToMs(cacheFor)).toBeGreaterThan(0);
    expect(Date.now() + durationToMs(cacheFor)).toBeLessThanOrEqual(exp * 1000);
    expect(audiences).toEqual([]);
  });

  test('ES256, ES384, RS512 and PS256 need no setting; HS256 and none are refused', async () => {
    const { ask } = await withEntry();
    for (const [key, alg] of [
      [es256, 'ES256'],
      [es384, 'ES384'],
      [rsaKey(), 'RS512'],
      [rsaKey(), 'PS256'],
    ])
      expect(await ask(provider.token({}, key, { alg }))).toMatchObject({ username: 'u1' });
    for (const alg of ['HS256', 'none'])
      expect(await ask(provider.token({}, rsaKey(), { alg }))).toContain(`rejected: the algorithm "${alg}"`);
  });
});

describe('email_verified', () => {
  const email = (email_verified) => provider.token({ email: 'a@x.test', email_verified });

  test('may be absent, and counts only when the username is the email', async () => {
    const { ask } = await withEntry({ claimMappings: { username: { claim: 'email', prefix: '' } } });
    for (const value of [undefined, true]) expect(await ask(email(value))).toMatchObject({ username: 'a@x.test' });
    expect(await ask(email(false))).toBe('rejected: the claim email_verified is false');
    for (const value of ['true', 'false'])
      expect(await ask(email(value))).toMatch(/^rejected: .* a string, not a boolean/);
    expect(await (await withEntry()).ask(email(false))).toMatchObject({ username: 'u1' });
  });

  test('as a string can be checked by a rule', async () => {
    const { ask } = await withEntry({
      claimMappings: { username: { expression: 'claims.email' } },
      claimValidationRules: [{ expression: 'string(claims.email_verified) == "true"' }],
    });
    expect(await ask(email('true'))).toMatchObject({ username: 'a@x.test' });
    expect(await ask(email('false'))).toMatch(/^rejected: the claim rule/);
  });
});

describe('distributed claims', () => {
  const pointing = (path, access_token = undefined) =>
    provider.token({
      _claim_names: { groups: 'src1' },
      _claim_sources: { src1: { endpoint: provider.url + path, access_token } },
    });

  test("Entra ID's group overage is never a login without groups, unless an expression says so", async () => {
    provider.routes['/getMemberObjects'] = (_, response) => response.writeHead(401).end();
    const token = pointing('/getMemberObjects');
    expect(await (await withEntry()).ask(token)).toMatch(/^rejected: distributed claims: .* answered 401/);
    const { ask } = await withEntry({ claimMappings: { groups: { expression: 'claims.?groups.orValue([])' } } });
    expect(await ask(token)).toMatchObject({ username: 'u1', groups: [] });
    expect(provider.count('/getMemberObjects')).toBe(1);
  });

  test('an outage of the source is a failure', async () => {
    provider.routes['/down'] = (_, response) => response.writeHead(503).end();
    expect(await (await withEntry()).ask(pointing('/down'))).toMatch(/^failure: distributed claims: .* answered 503/);
  });

  test('fetched groups are not cached, and the access token does not follow a redirect elsewhere', async () => {
    const other = await startProvider({ authority: provider.authority });
    other.routes['/groups'] = (_, response) => response.end(other.token({ groups: ['far'] }));
    provider.routes['/away'] = (_, response) => response.writeHead(302, { location: `${other.url}/groups` }).end();
    const { user, cacheFor } = await (await withEntry()).authenticate(pointing('/away', 'secret'));
    expect([user.groups, cacheFor]).toEqual([['oidc:far'], undefined]);
    expect(provider.requests.at(-1).headers.authorization).toBe('Bearer secret');
    expect(other.requests[0].headers).not.toHaveProperty('authorization');
  });
});

describe('flags', () => {
  const withFlags = (flags) =>
    runOidc(
      { flags: { 'oidc-issuer-url': provider.url, 'oidc-client-id': 'k8s', 'oidc-ca-file': 'ca.crt', ...flags } },
      { 'ca.crt': provider.ca },
    );
  const usernameWith = async (plugin) => (await (await plugin).ask(provider.token({ email: 'a@x.test' }))).username;

  test('the username prefix is the issuer by default, and "-" is none only in flags', async () => {
    expect(await usernameWith(withFlags())).toBe(`${provider.url}#u1`);
    expect(await usernameWith(withFlags({ 'oidc-username-prefix': '-' }))).toBe('u1');
    expect(await usernameWith(withFlags({ 'oidc-username-prefix': 'p:' }))).toBe('p:u1');
    expect(await usernameWith(withFlags({ 'oidc-username-claim': 'email' }))).toBe('a@x.test');
    expect(await usernameWith(withEntry({ claimMappings: { username: { claim: 'sub', prefix: '-' } } }))).toBe('-u1');
    await expect(withEntry({ claimMappings: { username: { claim: 'sub' } } })).rejects.toThrow('username.prefix');
  });

  test('only RS256 is taken unless oidc-signing-algs says more', async () => {
    expect(await (await withFlags()).ask(provider.token({}, es256))).toMatch(/^rejected: the algorithm/);
    const { ask } = await withFlags({ 'oidc-signing-algs': 'RS256,ES256' });
    expect(await ask(provider.token({}, es256))).toHaveProperty('username');
  });

  test('a mistake names its flag', async () => {
    await expect(withFlags({ 'oidc-required-claim': ['hd'] })).rejects.toThrow(/oidc-required-claim.*claim=value/);
    await expect(withFlags({ '--oidc-groups-claim': 'g' })).rejects.toThrow('nearest known key is "oidc-groups-claim"');
    await expect(runOidc({ keyRefresh: '1m' }, {})).rejects.toThrow('either file or flags');
  });
});

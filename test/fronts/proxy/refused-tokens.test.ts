import { beforeAll, expect, test } from 'vitest';
import { createToken, renderIssuedTokens } from '../../../src/plugins/static/issued-tokens.js';
import { reject } from '../../../src/sdk/index.js';
import { authenticationConfig, createKey, nowSeconds, startProvider } from '../../support/oidc-provider.js';
import { startSdkPlugin } from '../../support/plugins.js';
import { bearer, startProxyBeforeMock, STATIC } from '../../support/proxy.js';

const expired = createToken();
let provider, proxy;

beforeAll(async () => {
  provider = await startProvider();
  const claimValidationRules = [
    { claim: 'hd', requiredValue: 'private.example' },
    { expression: 'claims.sub != "private-name"', message: 'ask the platform team' },
    { expression: 'claims.sub != "other" || claims.private' },
  ];
  const { address } = await startSdkPlugin({
    authenticate: ({ token }) => reject('private', { holderMessage: `"${token}"\r\nwas revoked ✓` }),
  });
  ({ proxy } = await startProxyBeforeMock({
    config: {
      plugins: {
        local: { ...STATIC, config: { ...STATIC.config, issuedTokens: 'issued.json' } },
        sso: { builtin: 'oidc', config: { file: 'authn.yaml' } },
        far: { endpoint: address },
      },
      authentication: [
        { plugin: 'far', match: { tokenPrefix: ['far-'] } },
        { plugin: 'far', mode: 'shadow' },
        { plugin: 'sso' },
        { plugin: 'local' },
      ],
    },
    files: {
      'authn.yaml': authenticationConfig(provider.entry({ claimValidationRules })),
      'issued.json': renderIssuedTokens([
        { sha256: expired.sha256, user: 'ci', uid: '', groups: [], expires: '2020-01-01T00:00:00Z' },
      ]),
      'tokens.csv': 'guessed,system:admin,1',
    },
  }));
  await proxy.ready();
});

/** The message, less the request id, which every one must end in. */
async function refusalOf(headers) {
  const reply = await proxy.send('/api/v1/pods', { headers });
  const [message, id] = reply.json.message.split('; request id ');
  expect([reply.code, reply.json.reason, id]).toEqual([401, 'Unauthorized', reply.headers['audit-id']]);
  return message;
}

test.each([
  [{ exp: 1 }, 'the token expired at 1970-01-01T00:00:01.000Z'],
  [{ nbf: nowSeconds() + 3000 }, 'the token is not valid before'],
  [{ aud: 'other' }, 'the audience "other" is not among ["k8s"]'],
  [{ iss: 'https://other.example' }, 'the issuer "https://other.example" is not configured'],
  [{ sub: undefined }, 'the username claim "sub" is missing'],
  [{ hd: 'other' }, 'the required claim "hd" has the wrong value'],
  [{ sub: 'private-name' }, 'ask the platform team'],
  [{ sub: 'other' }, 'a claim rule of the cluster is not met'],
  [{ sub: 'system:admin' }, 'the login has the reserved name "system:admin"'],
])('a signed token with %j is told why, and a forged one is not', async (claims, why) => {
  const all = { hd: 'private.example', ...claims };
  const message = await refusalOf(bearer(provider.token(all)));
  expect(message).toContain(`Unauthorized: ${why}`);
  expect(message).not.toContain('private');
  const forger = createKey(provider.keys[0].kid, 2048);
  expect(await refusalOf(bearer(provider.token(all, forger)))).toBe('Unauthorized');
});

test.each([{}, bearer('junk'), bearer('guessed')])('%j gets the request id alone', async (headers) => {
  expect(await refusalOf(headers)).toBe('Unauthorized');
});

test('an issued token that has expired is told so, and one that was never issued is not', async () => {
  expect(await refusalOf(bearer(expired.token))).toMatch(/^Unauthorized: the token \w+ expired at 2020-01-01/);
  expect(await refusalOf(bearer(createToken().token))).toBe('Unauthorized');
});

test("a remote plugin's message loses the token, and stays text in a header", async () => {
  expect(await refusalOf(bearer('far-1'))).toBe('Unauthorized: "[token]" was revoked ✓');
  const { headers } = await proxy.send('/api', { version: 1, headers: bearer('far-1') });
  expect(headers.warning).toBe(`299 - "Unauthorized: \\"[token]\\" was revoked ?; request id ${headers['audit-id']}"`);
});

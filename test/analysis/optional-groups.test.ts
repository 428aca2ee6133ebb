import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { check } from '../../src/analysis/lint/check.js';
import { mapIdentity } from '../../src/plugins/oidc/identity.js';
import { loadFile } from '../../src/plugins/oidc/file.js';
import { writeFiles } from '../../src/setup/write-files.js';
import '../support/allow-processes.js';
import { tempDir } from '../support/cleanup.js';
import { NO_SECRETS } from '../support/lint.js';

const ISSUER = 'https://127.0.0.1:1';
const GROUPS = { claim: 'groups', prefix: '' };
const authn = ({ groups = GROUPS, ...rules }) =>
  JSON.stringify({
    apiVersion: 'apiserver.config.k8s.io/v1',
    kind: 'AuthenticationConfiguration',
    jwt: [
      {
        issuer: { url: ISSUER, audiences: ['k8s'] },
        claimMappings: { username: { claim: 'sub', prefix: 'sso:' }, groups },
        ...rules,
      },
    ],
  });
const claimRule = (expression) => ({ claimValidationRules: [{ expression }] });

async function warningsOf({ issuer = {}, login = {}, rule = {}, entry = {}, cedar = '', sso = undefined }) {
  const dir = tempDir();
  await writeFiles(dir, {
    'bridge.yaml': JSON.stringify({
      version: 1,
      proxy: { tls: { cert: 'a.crt', key: 'a.key' } },
      plugins: {
        sso: sso ?? { builtin: 'oidc', config: { file: 'authn.yaml' } },
        directory: { endpoint: 'unix:directory.sock' },
        guard: cedar
          ? { builtin: 'cedar', config: { stores: [{ directory: '.' }] } }
          : { builtin: 'static', config: { rules: 'rules.yaml' } },
      },
      authentication: [{ plugin: 'sso', ...login }],
      authorization: [{ plugin: 'guard', may: ['deny'], ...entry }],
    }),
    'authn.yaml': authn(issuer),
    'rules.yaml': JSON.stringify({ rules: [{ ...NO_SECRETS, ...rule }] }),
    'a.cedar': cedar,
  });
  const { errors, findings } = await check({ config: join(dir, 'bridge.yaml'), offline: true });
  expect(errors).toEqual([]);
  return findings.filter(({ code }) => code === 'optional-groups').map(({ message }) => message);
}

test.each(['groups', 'cognito:groups', "it's"])(
  'the rule that the warning gives for the claim %s ends it, and refuses just the tokens without the claim',
  async (claim) => {
    const groups = { claim, prefix: '' };
    const [warning] = await warningsOf({ issuer: { groups } });
    const mended = { groups, claimValidationRules: [parse(warning.split('claimValidationRules: ')[1])] };
    expect(await warningsOf({ issuer: mended })).toEqual([]);
    const [settings] = (await loadFile({ name: 'authn.yaml', text: authn(mended) })).issuers;
    const logIn = (claims) => mapIdentity(new Map(Object.entries({ sub: 'ann', ...claims })), settings);
    expect(logIn({ [claim]: [] }).username).toBe('sso:ann');
    expect(() => logIn({})).toThrow('the token has no groups');
  },
);

const flags = { 'oidc-issuer-url': ISSUER, 'oidc-client-id': 'k8s', 'oidc-groups-claim': 'groups' };
const forbid = (conditions) => ({ cedar: `forbid (principal, action, resource is k8s::Resource) ${conditions};` });
const MEMBER = 'principal in k8s::Group::"contractors"';
const introspection = { endpoint: ISSUER, clientId: 'a', clientSecretFile: 's', audiences: ['a'], groupsClaim: 'g' };

test.each(
  Object.entries({
    flags: { sso: { builtin: 'oidc', config: { flags } } },
    introspection: { sso: { builtin: 'introspection', config: introspection } },
    'a default in the expression': { issuer: { groups: { expression: 'claims.?groups.orValue([])' } } },
    'a rule on another claim': { issuer: claimRule('has(claims.email)') },
    'a rule that lets it be absent': { issuer: claimRule('!has(claims.groups) || size(claims.groups) < 9') },
    'a rule with a way out': { issuer: claimRule('has(claims.groups) || claims.hd == "example.com"') },
    'a rule on what the groups may be': {
      issuer: { userValidationRules: [{ expression: 'user.groups.all(g, !g.startsWith("system:"))' }] },
    },
    'both prefixes': {
      issuer: { groups: { claim: 'groups', prefix: 'b:' } },
      login: { groupPrefix: 'a:' },
      rule: { groups: ['a:b:x'] },
    },
    Cedar: { cedar: 'forbid (principal in k8s::Group::"contractors", action, resource);' },
    'a late condition in Cedar': forbid(`when { resource.resource like "secret*" && ${MEMBER} }`),
    'one of two conditions': forbid(`when { resource.resource == "secrets" || ${MEMBER} }`),
    'a double negative': forbid(`unless { !(${MEMBER}) }`),
    'a type with a group': forbid('when { principal is k8s::User in k8s::Group::"contractors" }'),
    'an if': forbid(`unless { if ${MEMBER} then false else true }`),
    'a match on a group': { entry: { plugin: 'directory', match: { groups: ['contractors'] } } },
  }),
)('it warns with %s', async (_, setting) => {
  expect(await warningsOf(setting)).toHaveLength(1);
});

test.each(
  Object.entries({
    'an expression that fails without it': { issuer: { groups: { expression: 'claims.groups' } } },
    'a rule that needs it': { issuer: claimRule('claims.hd == "example.com" && size(claims.groups) > 0') },
    'a rule on the user': { issuer: { userValidationRules: [{ expression: 'size(user.groups) > 0' }] } },
    'another prefix': { issuer: { groups: { claim: 'groups', prefix: 'sso:' } } },
    'a deny on a user': { rule: { groups: undefined, users: ['sso:ann'] } },
    'an exception for a group': { rule: { groups: ['system:authenticated'], except: { groups: ['admins'] } } },
    'an exception in Cedar': forbid(`unless { resource.resource == "pods" || ${MEMBER} }`),
    'a negated group': forbid(`when { !(${MEMBER}) }`),
    "an enricher's group": {
      login: { enrich: [{ plugin: 'directory', groupPrefix: 'ldap:' }] },
      rule: { groups: ['ldap:x'] },
    },
    'an issuer that the entry never gets': { login: { match: { jwtIssuer: ['https://127.0.0.1:2'] } } },
  }),
)('it does not warn with %s', async (_, setting) => {
  expect(await warningsOf(setting)).toEqual([]);
});

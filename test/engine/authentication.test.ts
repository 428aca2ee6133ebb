import { expect, test } from 'vitest';
import { authenticated } from '../../src/sdk/index.js';
import { chainOver } from '../support/fake-chain.js';

async function login(identity, entry = {}, { confirmed = [], asked = [], token = 't' } = {}) {
  const plugin = { authenticate: () => authenticated(identity, { audiences: confirmed }) };
  return (await chainOver({ p: plugin }, { authentication: [{ plugin: 'p', ...entry }] })).authenticate(token, asked);
}

test('prefixes apply to the username and each group, and extra passes unchanged', async () => {
  const { user } = await login(
    { username: 'ann', groups: ['a', 'system:masters'], extra: { Key: ['v'] } },
    { usernamePrefix: 'u:', groupPrefix: 'g:' },
  );
  expect(user).toEqual({
    username: 'u:ann',
    uid: '',
    groups: ['g:a', 'g:system:masters'],
    extra: new Map([['Key', { values: ['v'] }]]),
  });
});

test.each([
  [{ username: 'system:admin' }, {}, 'rejected'],
  [{ username: 'a', groups: ['dev', 'system:masters'] }, {}, 'rejected'],
  [{ username: 'a', groups: [' system:masters'] }, {}, 'rejected'],
  [{ username: 'a', groups: ['kubeadm:cluster-admins'] }, { allowReserved: ['system:*'] }, 'rejected'],
  [{ username: 'tem:admin' }, { usernamePrefix: 'sys' }, 'rejected'],
  [{ username: 'a', groups: ['system:nodes-x'] }, { allowReserved: ['system:nodes'] }, 'rejected'],
  [{ username: 'a', groups: ['system:authenticated'] }, {}, 'authenticated'],
  [
    { username: 'system:node:a', groups: ['system:nodes'] },
    { allowReserved: ['system:nodes', 'system:node:*'] },
    'authenticated',
  ],
  [{ username: '' }, { usernamePrefix: 'corp:' }, 'failure'],
  [{ username: 'x'.repeat(4097) }, {}, 'failure'],
])('the identity guard (%#)', async (identity, entry, result) => {
  expect((await login(identity, entry)).result).toBe(result);
});

test.each([
  [['a', 'b'], ['b', 'c'], 'authenticated', ['b']],
  [[], ['a'], 'authenticated', []],
  [['a'], [], 'authenticated', []],
  [['a'], ['b'], 'rejected', undefined],
])('audiences %j confirmed and %j asked for', async (confirmed, asked, result, audiences) => {
  const verdict = await login({ username: 'a' }, {}, { confirmed, asked });
  expect([verdict.result, verdict.audiences]).toEqual([result, audiences]);
});

const jwt = (claims) => `e30.${Buffer.from(JSON.stringify(claims)).toString('base64url')}.c2ln`;

test.each([
  [jwt({ iss: 'https://idp.test' }), 'authenticated'],
  [jwt({ iss: 'accounts.google.com' }), 'authenticated'],
  ['corp_1', 'authenticated'],
  [jwt({ iss: 'https://idp.test/' }), 'abstain'],
  [jwt({ iss: ['https://idp.test'] }), 'abstain'],
  [jwt(null), 'abstain'],
  ['a.b.c', 'abstain'],
])('match routes %s by any of its keys', async (token, result) => {
  const match = { tokenPrefix: ['corp_'], jwtIssuer: ['https://idp.test', 'https://accounts.google.com'] };
  expect((await login({ username: 'a' }, { match }, { token })).result).toBe(result);
});

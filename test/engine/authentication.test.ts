import { expect, test, vi } from 'vitest';
import { findRefusedNames } from '../../src/engine/authentication.js';
import { authenticated, reject } from '../../src/sdk/index.js';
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
  [{ username: 'kube-apiserver-kubelet-client' }, {}, 'rejected'],
  [{ username: ' kube-apiserver-kubelet-client' }, {}, 'rejected'],
  [{ username: 'my-kube-apiserver-kubelet-client' }, {}, 'authenticated'],
  [{ username: 'x'.repeat(4096) }, {}, 'authenticated'],
  [{ username: 'a', uid: 'x'.repeat(4097) }, {}, 'failure'],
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
  const match = { tokenPrefix: ['other_', 'corp_'], jwtIssuer: ['https://idp.test', 'https://accounts.google.com'] };
  expect((await login({ username: 'a' }, { match }, { token })).result).toBe(result);
});

test.each([
  ['', 'rejected', 0],
  ['1234', 'authenticated', 1],
  ['123é', 'rejected', 0],
])('with limits.token at 4, the token %j is %s', async (token, result, calls) => {
  const plugin = { authenticate: vi.fn(() => authenticated({ username: 'ann' })) };
  const { authenticate } = await chainOver({ p: plugin }, { limits: { token: 4 }, authentication: [{ plugin: 'p' }] });
  expect((await authenticate(token)).result).toBe(result);
  expect(plugin.authenticate).toHaveBeenCalledTimes(calls);
});

test('a rejection that names its user is no login, and the log gets the name with its prefix', async () => {
  const plugin = { authenticate: () => reject('disabled', { username: 'ann' }) };
  const { authenticate } = await chainOver(
    { p: plugin },
    { authentication: [{ plugin: 'p', usernamePrefix: 'sso:' }] },
  );
  const verdict = await authenticate('secret');
  expect(verdict).toMatchObject({ result: 'rejected', refusedUsername: 'sso:ann' });
  expect(verdict.user).toBeUndefined();
});

test.each([
  [{ tokenPrefix: ['t'] }, true],
  [undefined, undefined],
])('with the match %j, a plugin is told routed: %s', async (match, routed) => {
  const plugin = { authenticate: vi.fn(() => authenticated({ username: 'ann' })) };
  await (await chainOver({ p: plugin }, { authentication: [{ plugin: 'p', match }] })).authenticate('t');
  expect(plugin.authenticate.mock.calls[0][0].routed).toBe(routed);
});

test('the names that an entry would refuse are found with their prefixes', () => {
  const entry = { usernamePrefix: 'system:', groupPrefix: 'kubeadm:', allowReserved: ['kubeadm:b'] };
  expect(findRefusedNames(entry, 'ann', ['a', 'b'])).toEqual(['system:ann', 'kubeadm:a']);
});

test('a login that lacks some of its groups fails where there is no enricher', async () => {
  const plugin = { authenticate: () => authenticated({ username: 'ann' }, { groupsIncomplete: true }) };
  const { authenticate } = await chainOver({ p: plugin }, { authentication: [{ plugin: 'p' }] });
  expect((await authenticate('t')).result).toBe('failure');
});

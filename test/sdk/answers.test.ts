import { statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { logExceptions } from '../../src/sdk/exception-log.js';
import { allow, authenticated, callHandler, Decision, deny, enriched, PluginError } from '../../src/sdk/index.js';
import { createLog } from '../../src/support/log.js';
import { startSdkPlugin } from '../support/plugins.js';

const logIn = (identity, options) =>
  callHandler({ authenticate: () => authenticated(identity, options) }, 'authenticate', { token: 'secret' });

test.each([
  [{ username: undefined }, 'username must be a string, but is undefined'],
  [{ username: null }, 'username must be a string, but is null'],
  [{ username: { name: 'ann' } }, 'username must be a string, but is an object'],
  [{ username: Promise.resolve('ann') }, 'await it'],
  [{ username: NaN }, 'username must be a string, but is NaN'],
  [{ username: '' }, 'no username'],
  ['ann', 'user must be an object'],
  [{ username: 'ann', uid: null }, 'uid must'],
  [{ username: 'ann', groups: 'dev' }, 'groups must be an array of strings, but is a string'],
  [{ username: 'ann', groups: ['dev', undefined] }, 'groups[1] must'],
  [{ username: 'ann', extra: { team: 'blue' } }, 'extra["team"] must'],
  [{ username: 'ann', extra: [['team', ['blue']]] }, 'extra must'],
])('the identity %j fails the call', async (identity, message) => {
  await expect(logIn(identity)).rejects.toThrow(message);
});

test.each([
  ['authenticate', () => ({ outcome: 1, user: { groups: [] } }), 'username must'],
  ['authenticate', () => authenticated({ username: 'ann' }, { audiences: 'api' }), 'audiences must'],
  ['authenticate', () => allow(), 'outcome must be set by authenticated'],
  ['enrich', () => enriched({ groups: 'dev' }), 'groups must'],
  ['enrich', () => enriched(['dev']), 'the argument of enriched must'],
  ['authorize', () => undefined, 'answer must be made by allow'],
  ['authorize', () => allow, 'but is a function'],
  ['authorize', () => ({ decision: true }), 'decision must'],
  ['authorize', () => ({ decision: 0 }), 'not a verdict'],
  ['authorize', () => allow({ cacheForMs: 5 }), 'reason must'],
  ['authorize', () => allow('', { cacheForMs: '5m' }), 'cacheForMs must'],
  ['sign', () => ({ outcome: 1, certificate: {} }), 'certificate must'],
])('a wrong answer to %s fails the call: %s', async (role, handler, message) => {
  await expect(callHandler({ [role]: handler }, role, { lookup: 'ann' })).rejects.toThrow(message);
});

test('numbers, and each form of extra, arrive as they were meant', async () => {
  const forms = [{ a: [1] }, new Map([['a', ['1']]]), new Map([['a', { values: ['1'] }]])];
  for (const extra of forms) {
    expect((await logIn({ username: 'ann', uid: 1000, groups: [7n], extra })).user).toEqual({
      username: 'ann',
      uid: '1000',
      groups: ['7'],
      extra: new Map([['a', { values: ['1'] }]]),
    });
  }
});

test('callHandler fills a request as the bridge does, and keeps a deadline', async () => {
  const authorize = ({ user, resource }) => deny(JSON.stringify([user.groups, resource.namespace]));
  expect(await callHandler({ authorize }, 'authorize', { resource: { verb: 'get' } })).toMatchObject({
    verdict: 'deny',
    decision: Decision.DECISION_DENY,
    reason: '[[],""]',
  });
  const stuck = callHandler({ authorize: () => new Promise(() => undefined) }, 'authorize', {}, { timeoutMs: 1 });
  await expect(stuck).rejects.toMatchObject({ code: 'DEADLINE_EXCEEDED' });
});

test('an exception is logged with its stack and cause, and with no piece of the token', () => {
  const lines = [];
  const listener = logExceptions(createLog('info', { write: (line) => lines.push(line) }));
  const token = 'header-part.claims-part.signature-part';
  listener(new Error(`bad ${token}`, { cause: new Error('near "signature-"') }), { requestId: 'r', token });
  listener(new PluginError('UNAVAILABLE', 'meant'), { requestId: 'r' });
  expect(lines).toEqual([expect.stringMatching(/bad \[token\].*answers\.test\.ts.*caused by Error: near/)]);
  expect(lines[0]).not.toContain('signature');
});

test("a socket's mode can be set, and a decimal one is refused", async () => {
  const { address } = await startSdkPlugin({ authorize: () => allow() }, { socketMode: 0o660 });
  expect(statSync(address.replace('unix://', '')).mode & 0o777).toBe(0o660);
  await expect(startSdkPlugin({ authorize: () => allow() }, { socketMode: 660 })).rejects.toThrow('octal');
});

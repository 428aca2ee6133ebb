import assert from 'node:assert/strict';
import { test } from 'node:test';
import { callHandler, type ResourceAttributes } from 'kube-auth-bridge-sdk';
import { plugin } from './plugin.js';

async function verdictOn(resource: Partial<ResourceAttributes>): Promise<string> {
  const user = { username: 'dev-user', groups: ['team:blue'] };
  return (await callHandler(plugin, 'authorize', { user, resource })).verdict;
}

test("a member sees the team's pods, and not those of all namespaces", async () => {
  assert.equal(await verdictOn({ verb: 'list', resource: 'pods', namespace: 'blue' }), 'allow');
  assert.equal(await verdictOn({ verb: 'list', resource: 'pods' }), 'no_opinion');
});

test('nobody deletes the namespace prod', async () => {
  assert.equal(await verdictOn({ verb: 'delete', resource: 'namespaces', name: 'prod' }), 'deny');
});

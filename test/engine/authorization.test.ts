import { expect, test } from 'vitest';
import { allow, deny } from '../../src/sdk/index.js';
import { ask } from '../support/ask.js';
import { chainOver } from '../support/fake-chain.js';

const MATCH = { users: ['ann'], resources: ['secrets'], namespaces: ['prod'] };

test.each([
  ['inside its match', 'ann', { namespace: 'prod' }, 'allow', 'deny'],
  ['wider than its match', 'ann', { namespace: '' }, 'no_opinion', 'deny'],
  ['beside its match', 'ann', { namespace: 'dev' }, 'no_opinion', 'no_opinion'],
  ['from someone else', 'bob', { namespace: 'prod' }, 'no_opinion', 'no_opinion'],
])('what an entry can make of a request %s', async (_, user, where, ifAllowed, ifDenied) => {
  const results = [];
  for (const answer of [allow, deny]) {
    const settings = { authorization: [{ plugin: 'p', match: MATCH }] };
    const { authorize } = await chainOver({ p: { authorize: () => answer() } }, settings);
    results.push((await authorize(user, { verb: 'list', resource: 'secrets', ...where })).result);
  }
  expect(results).toEqual([ifAllowed, ifDenied]);
});

test.each([
  ['read', 'watch secrets', 'allow'],
  ['read', 'get pods/log web in a', 'allow'],
  ['read', 'delete namespaces a', 'no_opinion'],
  ['read', 'escalate clusterroles.rbac.authorization.k8s.io a', 'no_opinion'],
  ['read', 'impersonate groups system:masters', 'no_opinion'],
  ['read', 'get pods/exec web in a', 'no_opinion'],
  ['write', 'patch deployments.apps/scale web in a', 'allow'],
  ['write', 'create pods/exec web in a', 'no_opinion'],
  ['write', 'create serviceaccounts/token ci in a', 'no_opinion'],
])('under a match of %s, an allow of "%s" counts as %s', async (action, request, result) => {
  const settings = { authorization: [{ plugin: 'p', match: { actions: [action] } }] };
  const { authorize } = await chainOver({ p: { authorize: () => allow() } }, settings);
  expect((await authorize('ann', ask(request).resource)).result).toBe(result);
});

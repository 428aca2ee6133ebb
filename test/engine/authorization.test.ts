import { expect, test } from 'vitest';
import { allow, deny } from '../../src/sdk/index.js';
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

import { expect, test } from 'vitest';
import { TestBridge } from '../support/bridge.js';

const plugins = {
  opaque: {
    builtin: 'introspection',
    config: { endpoint: 'https://127.0.0.1:1/i', clientId: 'c', clientSecretFile: 's', audiences: ['k'] },
  },
  hub: { builtin: 'github', config: { apiUrl: 'https://127.0.0.1:2', orgs: ['a'] } },
  own: { builtin: 'github', config: { apiUrl: 'https://127.0.0.1:3', orgs: ['a'] } },
  local: { builtin: 'static', config: { tokens: 'tokens.csv' } },
};
const prefixed = (plugin, prefix, more = {}) => ({ plugin, match: { tokenPrefix: [prefix] }, ...more });

test.each([
  [[{ plugin: 'hub' }, prefixed('opaque', 'ory_at_'), { plugin: 'local' }], undefined],
  [[{ plugin: 'opaque' }], 'any opaque token'],
  [[prefixed('opaque', 'eyJ')], 'JWT tokens'],
  [[{ plugin: 'hub' }, { plugin: 'own' }], 'the tokens of plugin "own"'],
  [[prefixed('local', 'corp_ci_'), prefixed('opaque', 'corp_', { mode: 'shadow' })], 'the tokens of plugin "local"'],
])('check on %j warns of %s', async (authentication, whose) => {
  const bridge = await TestBridge.prepare();
  await bridge.write({ s: 'secret' });
  await bridge.configure({ plugins, authentication });
  const { warnings } = JSON.parse((await bridge.command('check', '-o', 'json')).stdout);
  expect(warnings.filter((warning) => warning.includes('would send'))).toEqual(
    whose ? [expect.stringContaining(whose)] : [],
  );
});

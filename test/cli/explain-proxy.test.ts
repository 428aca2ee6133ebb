import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { authenticated } from '../../src/sdk/index.js';
import { startSdkPlugin } from '../support/plugins.js';
import { ProxyProcess } from '../support/proxy-process.js';
import { bearer, startProxyBeforeMock } from '../support/proxy.js';

test('explain asks for the audiences that the proxy asks for, and so refuses the token that it refuses', async () => {
  const { address } = await startSdkPlugin({
    authenticate: () => authenticated({ username: 'ann' }, { audiences: ['wiki'] }),
  });
  const config = {
    proxy: { audiences: ['shop', 'k8s'] },
    plugins: { far: { endpoint: address } },
    authentication: [{ plugin: 'far' }],
    authorization: undefined,
  };
  const { proxy } = await startProxyBeforeMock({ kind: ProxyProcess, config });
  await proxy.ready();
  const file = join(proxy.dir, 'token');
  writeFileSync(file, 'for-the-wiki');
  const resultOf = async (...more) =>
    JSON.parse((await proxy.command('explain', '--token-file', file, '-o', 'json', ...more)).stdout).verdict.result;
  expect((await proxy.send('/api', { headers: bearer('for-the-wiki') })).code).toBe(401);
  expect([await resultOf(), await resultOf('--offline')]).toEqual(['rejected', 'rejected']);
  expect(await resultOf('--audience', 'wiki')).toBe('authenticated');
});

import { join } from 'node:path';
import { expect, test } from 'vitest';
import { diff } from '../../src/analysis/replay/diff.js';
import { bearer, startProxyBeforeMock } from '../support/proxy.js';

const deny = (resource, verb) => ({
  effect: 'deny',
  users: ['ann'],
  verbs: [verb],
  apiGroups: [''],
  resources: [resource],
});
const server = { tls: { cert: 'pki/proxy.crt', key: 'pki/proxy.key', clientCA: 'pki/ca.crt' } };

test.each([
  ['the proxy', {}],
  ['both fronts', { server }],
])("diff on the proxy's own log, with a configuration for %s, shows only what the rules change", async (_, more) => {
  const rules = [deny('pods/exec', 'create'), deny('configmaps', 'create')];
  const { proxy } = await startProxyBeforeMock({ files: { 'rules.yaml': { rules } } });
  const headers = bearer('ann');
  await proxy.send('/api/v1/namespaces/a/pods/b/exec', { headers });
  await proxy.send('/api/v1/namespaces/a/configmaps/b', { method: 'PUT', body: '{}', headers });
  await proxy.send('/api/v1/namespaces/a/secrets/b', { headers });
  await proxy.stop();
  await proxy.configure(more);
  const replay = () => diff({ config: proxy.configFile, log: [join(proxy.dir, 'decisions.jsonl')] });

  expect(await replay()).toMatchObject({ requests: 5, changes: [] });
  await proxy.write({ 'rules.yaml': { rules: [...rules, deny('secrets', 'get')] } });
  expect((await replay()).changes).toMatchObject([{ after: 'deny', count: 1 }]);
});

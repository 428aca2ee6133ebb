import { chmodSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { withClientCertificate } from '../../src/setup/kubeconfig.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { tempDir } from '../support/cleanup.js';

test.each([
  ['issued.json', '600', '600'],
  ['issued.json', '640', '640'],
  ['bridge.yaml', '664', '664'],
  ['tokens.csv', '640', '640'],
  ['server.key', '400', '400'],
  ['server.key', '644', '600'],
])('%s with mode %s is replaced by a file with mode %s', async (name, before, after) => {
  const dir = tempDir();
  await writeFiles(dir, { [name]: 'old' });
  chmodSync(join(dir, name), before);
  await writeFiles(dir, { [name]: 'new' });
  expect((statSync(join(dir, name)).mode & 0o777).toString(8)).toBe(after);
});

test('a kubeconfig that gets another certificate keeps all else, and can get the first back', () => {
  const before = '# Ours\nusers:\n  - name: a\n    user:\n      client-certificate: /a.crt\n      client-key: /a.key\n';
  const embedded = withClientCertificate(before, { pem: 'PEM' });
  expect(embedded).toBe(before.replace('client-certificate: /a.crt', 'client-certificate-data: UEVN'));
  expect(withClientCertificate(embedded, { file: '/a.crt' })).toBe(before);
});

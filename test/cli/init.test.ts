import { X509Certificate } from 'node:crypto';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { TestBridge } from '../support/bridge.js';
import { tempDir } from '../support/cleanup.js';
import { runCli } from '../support/processes.js';

async function init(...args) {
  const dir = tempDir();
  return {
    dir,
    read: (name) => readFileSync(join(dir, name), 'utf8'),
    ...(await runCli(['init', '--dir', dir, ...args])),
  };
}

test('keys are private, the certificate names each host, and nothing is overwritten unasked', async () => {
  const { dir, read } = await init('--host', 'bridge.example', '--host', '::1');
  for (const name of ['pki/ca.key', 'pki/server.key', 'pki/apiserver.key', 'tokens.csv'])
    expect(statSync(join(dir, name)).mode & 0o777).toBe(0o600);
  const certificate = new X509Certificate(read('pki/server.crt'));
  expect([certificate.checkHost('bridge.example'), certificate.checkIP('::1')]).toEqual(['bridge.example', '::1']);

  const ca = read('pki/ca.crt');
  expect(await runCli(['init', '--dir', dir])).toMatchObject({ status: 1, stderr: expect.stringContaining('--force') });
  expect(read('pki/ca.crt')).toBe(ca);
  expect((await runCli(['init', '--dir', dir, '--force'])).status).toBe(0);
  expect(read('pki/ca.crt')).not.toBe(ca);
});

test.each([
  [[], 'v1beta1', { authorizedTTL: '5s', unauthorizedTTL: '5s' }],
  [
    ['--cache-ttl', '0', '--kubernetes-version', '1.34'],
    'v1',
    { cacheAuthorizedRequests: false, cacheUnauthorizedRequests: false },
  ],
  [
    ['--cache-ttl', '0', '--kubernetes-version', 'v1.31.2'],
    'v1beta1',
    { authorizedTTL: '1ms', unauthorizedTTL: '1ms' },
  ],
])("%j sets the apiserver's cache", async (args, version, settings) => {
  const config = parse((await init(...args)).read('authorization-config.yaml'));
  expect(config.apiVersion).toBe(`apiserver.config.k8s.io/${version}`);
  expect(config.authorizers).toMatchObject([
    { type: 'Node' },
    { webhook: { ...settings, failurePolicy: 'Deny' } },
    { type: 'RBAC' },
  ]);
});

test.each([
  ['--port', '0'],
  ['--kubernetes-version', '1.29'],
  ['--cache-ttl', 'soon'],
  ['--host', 'a:1'],
])('%s %s is wrong usage', async (...args) => {
  expect((await init(...args)).status).toBe(2);
});

test('what init wrote starts a bridge that grants nothing', async () => {
  const bridge = await TestBridge.prepare();
  await bridge.start();
  await bridge.ready();
  expect([await bridge.authenticate('token'), await bridge.decide('ann')]).toEqual([
    { authenticated: false },
    'no_opinion',
  ]);
});

test('the static pod starts without its registry, and check names a file that the pod does not mount', async () => {
  const { dir, read } = await init('--image', 'example.com/bridge:latest');
  expect(parse(read('static-pod.yaml')).spec.containers[0].imagePullPolicy).toBe('IfNotPresent');
  const outside = join(tempDir(), 'rules.yaml');
  writeFileSync(outside, read('rules.yaml'));
  writeFileSync(join(dir, 'bridge.yaml'), read('bridge.yaml').replace('rules.yaml', outside));
  expect((await runCli(['check', '--config', join(dir, 'bridge.yaml')])).stdout).toContain(
    `the bridge sees ${outside}`,
  );
});

import { join } from 'node:path';
import { expect, test } from 'vitest';
import { check } from '../../src/analysis/lint/check.js';
import { writeFiles } from '../../src/setup/write-files.js';
import '../support/allow-processes.js';
import { tempDir } from '../support/cleanup.js';

const URL = 'https://127.0.0.1:1';
const INTROSPECTION = { endpoint: URL, clientId: 'a', audiences: ['a'] };
const builtin = (name, config) => ({ plugins: { it: { builtin: name, config } } });

async function checkOffline(config, files) {
  const dir = tempDir();
  const proxy = { tls: { cert: 'absent.crt', key: 'absent.key' } };
  const whole = { version: 1, proxy, plugins: {}, authentication: [], authorization: [], ...config };
  await writeFiles(dir, { 'bridge.yaml': JSON.stringify(whole), ...files });
  return check({ config: join(dir, 'bridge.yaml'), offline: true });
}

test.each(
  Object.entries({
    "oidc's file": builtin('oidc', { file: 'subject' }),
    "aws-iam's file": builtin('aws-iam', { file: 'subject', stsEndpoint: URL, ec2Endpoint: URL }),
    'a file that it names': builtin('aws-iam', { file: 'aws.yaml', stsEndpoint: URL, ec2Endpoint: URL }),
    "a webhook's kubeconfig": builtin('webhook', { kubeconfig: 'subject' }),
    'a CA beside an absent secret': builtin('introspection', {
      ...INTROSPECTION,
      clientSecretFile: 'absent',
      ca: 'subject',
    }),
    'a secret beside an absent CA': builtin('introspection', {
      ...INTROSPECTION,
      clientSecretFile: 'subject',
      ca: 'absent',
    }),
    'a certificate beside an absent key': builtin('local-ca', { cert: 'subject', key: 'absent' }),
    "a remote plugin's CA": { plugins: { it: { endpoint: '127.0.0.1:1', tls: { ca: 'subject' } } } },
    "the proxy's certificate": { proxy: { tls: { cert: 'subject', key: 'absent' } } },
    "the controllers' kubeconfig": { kubernetes: { kubeconfig: 'subject' } },
  }),
)('--offline needs no %s, and fails on one that is broken', async (_, config) => {
  const files = { 'aws.yaml': 'clusterID: a\nserver: { backendMode: [DynamicFile], dynamicfilepath: subject }' };
  expect((await checkOffline(config, files)).errors).toEqual([]);
  const { errors } = await checkOffline(config, { ...files, subject: 'a: [\nb: }\n' });
  expect(errors).toEqual([expect.stringContaining('subject')]);
});

test('it does not need the keys that a kubeconfig names, and says that they are absent', async () => {
  const kubeconfig = JSON.stringify({
    clusters: [{ name: 'a', cluster: { server: URL, 'certificate-authority': 'absent.crt' } }],
    contexts: [{ name: 'a', context: { cluster: 'a' } }],
    'current-context': 'a',
  });
  const { errors, leftOut } = await checkOffline(builtin('webhook', { kubeconfig: 'kubeconfig' }), { kubeconfig });
  expect([errors, leftOut[0]]).toEqual([[], expect.stringContaining('absent.crt')]);
});

test.each(['authn-webhook.kubeconfig', 'authz-webhook.kubeconfig'])(
  "it fails on the apiserver's broken %s",
  async (name) => {
    const config = { server: { tls: { cert: 'absent', key: 'absent', clientCA: 'absent' } } };
    expect((await checkOffline(config, {})).errors).toEqual([]);
    expect((await checkOffline(config, { [name]: 'a: [' })).errors).toEqual([expect.stringContaining(name)]);
  },
);

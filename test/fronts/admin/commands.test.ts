import { statSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { toAuthorizeRequest } from '../../../src/kubernetes/model/can-i.js';
import { allow } from '../../../src/sdk/index.js';
import { startBridge, TestBridge } from '../../support/bridge.js';
import { socketAddress, startSdkPlugin } from '../../support/plugins.js';
import { runCli } from '../../support/processes.js';

let bridge;
beforeAll(async () => {
  const open = await startSdkPlugin({ name: 'open', version: '1.2', authorize: () => allow('anything goes') });
  bridge = await startBridge(
    {
      plugins: {
        local: { builtin: 'static', config: { tokens: 'tokens.csv', rules: 'rules.yaml' } },
        open: { endpoint: open.address },
        gone: { endpoint: socketAddress() },
      },
      authentication: [{ plugin: 'gone', onFailure: 'skip', match: { tokenPrefix: ['x'] } }, { plugin: 'local' }],
      authorization: [
        { plugin: 'gone', onFailure: 'skip' },
        { plugin: 'open', mode: 'shadow' },
        { plugin: 'open', may: ['deny'] },
        { plugin: 'local' },
        { plugin: 'open' },
      ],
    },
    {
      files: {
        'tokens.csv': 'secret,ann,1,dev',
        'rules.yaml': {
          rules: [
            {
              effect: 'deny',
              groups: ['dev'],
              verbs: ['delete'],
              apiGroups: ['apps'],
              resources: ['deployments'],
              namespaces: ['prod'],
              reason: 'ask ops',
            },
          ],
        },
      },
    },
  );
});

const columns = (text) => text.split('\n').map((line) => line.split(/ {3,}/));

test('explain shows what each entry said, and which decided', async () => {
  const { stdout } = await bridge.command(
    'explain',
    '--as',
    'ann',
    '--as-group',
    'dev',
    'delete',
    'deploy/web',
    '-n',
    'prod',
  );
  const [question, table, conclusion] = stdout.trim().split('\n\n');
  expect(question).toBe(
    'May "ann" in groups ["dev","system:authenticated"] delete deployments named web (apps group) in namespace prod?',
  );
  expect(columns(table).map((row) => row.slice(0, 3).join(' '))).toEqual([
    'PLUGIN SAID EFFECT',
    'gone failure skipped',
    'open allow shadow disagrees',
    'open no_opinion passed',
    'local deny decided',
    'open - not reached',
  ]);
  expect(conclusion).toBe('DENY by local: ask ops');
});

test('explain says when the apiserver would never ask', async () => {
  expect(
    (await bridge.command('explain', '--as', 'system:serviceaccount:kube-system:x', 'get', 'pods')).stdout,
  ).toContain('its authorization file exempts it');
});

test('explain takes a token, and answers in JSON', async () => {
  const { stdout } = await runCli(['explain', '--config', bridge.configFile, '--token-file', '-', '--output', 'json'], {
    input: 'secret\r\n',
  });
  expect(JSON.parse(stdout)).toMatchObject({
    verdict: { result: 'authenticated', user: { username: 'ann' } },
    steps: [{ effect: 'not matched' }, { effect: 'decided' }],
  });
  expect((await bridge.command('explain', 'get', 'pods')).status).toBe(2);
});

test("status shows each plugin, through a socket that is its owner's alone", async () => {
  await bridge.decide('ann');
  const { stdout, status } = await bridge.command('status');
  expect(status).toBe(0);
  expect(stdout).toMatch(/^local +ready +in process +[\da-f]{16} +\d+ +<[\d.]+ms/m);
  expect(stdout).toMatch(/^open +ready +stream/m);
  expect(stdout).toMatch(/^gone +NOT READY .*ENOENT/m);
  expect(statSync(join(bridge.dir, 'admin.sock')).mode & 0o777).toBe(0o600);
});

test('status says so when no bridge runs', async () => {
  expect(await (await TestBridge.prepare()).command('status')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('check that it runs'),
  });
});

test.each([
  ['po', {}, { apiGroup: '', resource: 'pods', namespace: 'default' }],
  ['Ingress', { allNamespaces: true }, { apiGroup: 'networking.k8s.io', resource: 'ingresses', namespace: '' }],
  ['networkpolicy', {}, { resource: 'networkpolicies' }],
  ['deployments.v1.apps/a.b', {}, { apiGroup: 'apps', apiVersion: 'v1', name: 'a.b' }],
  ['nodes', { namespace: 'x' }, { namespace: '' }],
  ['ns/prod', {}, { resource: 'namespaces', namespace: 'prod' }],
  ['pods.metrics.k8s.io', {}, { apiGroup: 'metrics.k8s.io', resource: 'pods' }],
  ['*', {}, { resource: '*' }],
  [
    'pods',
    { selector: 'a=b, c notin (d, e),!f' },
    {
      labelSelector: [
        { key: 'a', operator: 'In', values: ['b'] },
        { key: 'c', operator: 'NotIn', values: ['d', 'e'] },
        { key: 'f', operator: 'DoesNotExist', values: [] },
      ],
    },
  ],
])('%s is read as kubectl reads it', (target, options, expected) => {
  expect(toAuthorizeRequest('get', target, { as: 'ann', ...options }).resource).toMatchObject(expected);
});

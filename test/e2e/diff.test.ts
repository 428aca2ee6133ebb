import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { apiClient, inBatches } from '../support/api-client.js';
import { TestBridge } from '../support/bridge.js';
import { startCluster } from '../support/cluster.js';
import { runCli } from '../support/processes.js';

const configMap = (name) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name } });
const APPLY = { 'content-type': 'application/apply-patch+yaml' };

function requestsIn(namespace) {
  const root = `/api/v1/namespaces/${namespace}`;
  const apply = (name) => [
    'PATCH',
    `${root}/configmaps/${name}?fieldManager=test&dryRun=All`,
    { headers: APPLY, body: configMap(name) },
  ];
  return [
    ...['secrets', 'secrets/db', 'configmaps', 'configmaps/locked', 'configmaps/open', 'pods', 'pods/web/log'].map(
      (path) => ['GET', `${root}/${path}`],
    ),
    ...['labelSelector=team%3Da', 'labelSelector=team+in+(a,b)', 'fieldSelector=metadata.name%3Dopen'].flatMap(
      (query) => ['secrets', 'configmaps'].map((resource) => ['GET', `${root}/${resource}?${query}`]),
    ),
    ['GET', `${root}/secrets?watch=1&timeoutSeconds=1`],
    ['POST', `${root}/configmaps?dryRun=All`, { body: configMap('fresh') }],
    ['DELETE', `${root}/configmaps/open?dryRun=All`],
    apply('open'),
    apply('fresh'),
  ];
}

/** Each has a user of its own, whose number tells which request a row of the report is about. */
const REQUESTS = [
  ...requestsIn('default'),
  ...requestsIn('prod'),
  ['GET', '/api/v1/secrets'],
  ['GET', '/metrics'],
].flatMap(([method, path, options]) =>
  [{ group: 'dev' }, { group: 'ops' }, { group: 'dev', as: 'dev' }, { group: 'dev', as: 'ops' }].map((who) => ({
    method,
    path,
    ...options,
    ...who,
  })),
);

const rule = (effect, group, verbs, resources, more) => ({
  effect,
  groups: [group],
  verbs,
  apiGroups: [''],
  resources,
  ...more,
});
const RULES = [
  rule('deny', 'dev', ['*'], ['secrets'], { namespaces: ['prod'] }),
  rule('deny', 'dev', ['create'], ['configmaps'], { namespaces: ['prod'] }),
  rule('deny', 'dev', ['get', 'list'], ['configmaps'], { resourceNames: ['locked'] }),
  rule('allow', 'ops', ['create'], ['configmaps'], { resourceNames: ['fresh'] }),
  rule('allow', 'ops', ['list', 'get'], ['pods', 'pods/log'], { namespaces: ['default'] }),
  { effect: 'allow', groups: ['ops'], verbs: ['get'], nonResourceURLs: ['/metrics'] },
];
const CEDAR = `
permit (principal in k8s::Group::"ops", action == k8s::Action::"list", resource is k8s::Resource)
when { resource has labelSelector && resource.labelSelector.contains({ key: "team", operator: "in", values: ["a"] }) };
forbid (principal in k8s::Group::"dev", action == k8s::Action::"list", resource is k8s::Resource)
when { resource.resource == "secrets" } unless { resource has fieldSelector };
forbid (principal in k8s::Group::"dev", action == k8s::Action::"create", resource is k8s::Resource)
when { resource has namespace && resource.namespace == "default" };
forbid (principal, action == k8s::Action::"impersonate", resource == k8s::Group::"ops");
`;

describe("diff, on a real apiserver's audit log", () => {
  let bridge, client, before;
  const file = (name) => join(bridge.dir, name);
  const useChain = (plugins) =>
    bridge.configure({ plugins, authorization: Object.keys(plugins).map((plugin) => ({ plugin })) });

  const sendAll = () =>
    inBatches([...REQUESTS.entries()], async ([index, { method, path, headers, body, as }]) => {
      const impersonation = as && { 'impersonate-user': `other-${index}`, 'impersonate-group': as };
      const { code, text } = await client.send(method, path, {
        token: `token-${index}`,
        body,
        headers: { ...headers, ...impersonation },
      });
      expect(code, text).toBeOneOf([200, 201, 403, 404]);
      return code === 403 ? 'refused' : 'allowed';
    });

  beforeAll(async () => {
    bridge = await TestBridge.prepare();
    const users = REQUESTS.map((_, index) => `user-${index}`);
    await bridge.write({
      'audit.yaml': { apiVersion: 'audit.k8s.io/v1', kind: 'Policy', rules: [{ level: 'Metadata', users }] },
      'users.csv': REQUESTS.map(({ group }, index) => `token-${index},user-${index},${index},${group}\n`).join(''),
      'rules.yaml': { rules: RULES },
      'policies/all.cedar': CEDAR,
    });
    await useChain({});
    await bridge.start();
    const cluster = await startCluster([
      ...bridge.flags,
      `--token-auth-file=${file('users.csv')}`,
      `--audit-policy-file=${file('audit.yaml')}`,
      `--audit-log-path=${file('audit.log')}`,
    ]);
    for (const command of [
      'create namespace prod',
      'create configmap open',
      'create configmap open -n prod',
      'create clusterrole dev --verb=get,list,watch,create,patch,delete --resource=secrets,configmaps,pods',
      'create clusterrole actor --verb=impersonate --resource=users,groups',
      'create clusterrolebinding dev --clusterrole=dev --group=dev',
      'create clusterrolebinding actor --clusterrole=actor --group=dev',
      'create role ops -n prod --verb=get,list --resource=configmaps',
      'create rolebinding ops -n prod --role=ops --group=ops',
    ])
      await cluster.kubectl(command);
    client = apiClient(cluster);
    const opsLists = {
      user: 'x',
      groups: ['ops'],
      resourceAttributes: { verb: 'list', resource: 'configmaps', namespace: 'prod' },
    };
    await vi.waitUntil(async () => (await client.review(opsLists)).allowed, 30_000);
    before = await sendAll();
    const readLog = () => readFileSync(file('audit.log'), 'utf8');
    await vi.waitUntil(() => readLog().match(/"stage":"ResponseComplete"/g).length === REQUESTS.length, 30_000);
    await bridge.write({
      'recorded.log': readLog(),
      'rbac.yaml': await cluster.kubectl('get clusterroles,clusterrolebindings,roles,rolebindings -A -o yaml'),
    });
  }, 120_000);

  test.each([
    ['static', { rules: 'rules.yaml' }],
    ['cedar', { stores: [{ directory: 'policies' }] }],
  ])('predicts exactly the requests that %s then changes', async (builtin, config) => {
    await useChain({ [builtin]: { builtin, config } });
    const { status, stdout } = await runCli([
      'diff',
      '-c',
      bridge.configFile,
      '--log',
      file('recorded.log'),
      '--rbac',
      file('rbac.yaml'),
      '-o',
      'json',
    ]);
    const report = JSON.parse(stdout);
    expect({ status, ...report }).toMatchObject({ status: 1, requests: REQUESTS.length, unjudged: {} });

    await expect.poll(() => bridge.metric('plugin_ready', { plugin: builtin }).catch(() => 0)).toBe(1);
    const after = await sendAll();
    const describeRequest = (index, result) => `${index} ${JSON.stringify(REQUESTS[index])} is now ${result}`;
    const observed = after.flatMap((result, index) => (result === before[index] ? [] : describeRequest(index, result)));
    const predicted = report.changes.map(({ user, after }) =>
      describeRequest(user.split('-')[1], after === 'allow' ? 'allowed' : 'refused'),
    );
    expect(predicted.sort()).toEqual(observed.sort());
    expect(report.changed).toBe(observed.length);
    for (const kind of [/now allowed/, /now refused/, /"as":.*now refused/, /PATCH.*fresh/, /POST/, /Selector/])
      expect(
        observed.some((line) => kind.test(line)),
        `${kind}`,
      ).toBe(true);
  });
});

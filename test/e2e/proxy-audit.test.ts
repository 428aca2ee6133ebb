import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { stringify } from 'yaml';
import { tempDir } from '../support/cleanup.js';
import { startCluster } from '../support/cluster.js';
import { FAKE_NODE_FLAGS, startFakeNode } from '../support/fake-node.js';
import { auditLog } from '../support/kube.js';
import { runCli } from '../support/processes.js';
import { startProxyBefore } from '../support/proxy-process.js';
import { bearer, TestProxy } from '../support/proxy.js';

const TOKENS = 'admin,šárka,7,"admins,ops"\nviewer,viewer,2,viewers\n';
const RULES = [
  {
    effect: 'deny',
    groups: ['viewers'],
    verbs: ['list'],
    apiGroups: [''],
    resources: ['secrets'],
    reason: 'not for you',
  },
  { effect: 'deny', groups: ['ops'], verbs: ['create'], apiGroups: [''], resources: ['limitranges'], reason: 'frozen' },
];
const NAMESPACE = '/api/v1/namespaces/default';
const OWN = 'kube-auth-bridge.io/';
const JSON_BODY = { 'content-type': 'application/json' };
let cluster, proxy, direct, audit;

const headersOf = (token, more) => ({ ...bearer(token), 'user-agent': 'kube-auth-bridge/test', ...more });
const proxyEvents = () => proxy.linesOf('both.jsonl').filter(({ kind }) => kind === 'Event');

/** Sends a request, and returns its events once the last has been written. */
async function eventsOf(server, readEvents, [token, method, path, headers = {}, body = undefined]) {
  let id;
  if (headers.upgrade) {
    const lines = Object.entries(headersOf(token, headers)).map(([name, value]) => `${name}: ${value}\r\n`);
    const peer = await server.raw(`${method} ${path} HTTP/1.1\r\nHost: x\r\n${lines.join('')}\r\n`);
    await expect.poll(() => peer.received).toContain('101 Switching');
    peer.socket.destroy();
    await expect
      .poll(() => readEvents().findLast(({ user, requestURI }) => requestURI === path && user.uid))
      .toBeDefined();
    id = readEvents().findLast(({ user, requestURI }) => requestURI === path && user.uid).auditID;
  } else {
    id = (await server.send(path, { version: 1, method, headers: headersOf(token, headers), body })).headers[
      'audit-id'
    ];
  }
  const own = () => readEvents().filter(({ auditID }) => auditID === id);
  const isLast = ({ stage, responseStatus }) => stage === 'ResponseComplete' || responseStatus.code === 401;
  await vi.waitUntil(() => own().some(isLast), { timeout: 30_000 });
  return own();
}

/** Each value under its dotted path. */
function flatten(value, path = '') {
  if (typeof value !== 'object' || Array.isArray(value) || Object.keys(value).length === 0) return [[path, value]];
  return Object.entries(value).flatMap(([key, inner]) => flatten(inner, path ? `${path}.${key}` : key));
}

/** The fields that differ, leaving out those that the manual says always do. */
function differences(ours, theirs) {
  const [left, right] = [new Map(flatten(ours)), new Map(flatten(theirs))];
  const ALWAYS =
    /^(auditID|\w+Timestamp|annotations(?!\.authorization\.k8s\.io\/decision).*|responseStatus\.details.*)$/;
  return [...new Set([...left.keys(), ...right.keys()])]
    .filter((path) => !ALWAYS.test(path) && JSON.stringify(left.get(path)) !== JSON.stringify(right.get(path)))
    .sort();
}

beforeAll(async () => {
  audit = auditLog();
  const tokenFile = join(tempDir(), 'tokens.csv');
  writeFileSync(tokenFile, TOKENS);
  const flags = ['--authorization-mode=RBAC', `--token-auth-file=${tokenFile}`, ...FAKE_NODE_FLAGS, ...audit.flags];
  cluster = await startCluster(flags);
  await cluster.kubectl('create clusterrolebinding admins --clusterrole=cluster-admin --group=admins');
  await cluster.kubectl('create clusterrole reader --verb=list --resource=pods,secrets,services');
  await cluster.kubectl(
    'create clusterrolebinding readers --clusterrole=reader --group=viewers --user=absent --serviceaccount=default:robot',
  );
  await startFakeNode(cluster);
  const config = { cluster: 'shop', proxy: { auditLog: { file: 'both.jsonl' } }, decisionLog: { file: 'both.jsonl' } };
  proxy = await startProxyBefore(cluster, config, { 'tokens.csv': TOKENS, 'rules.yaml': { rules: RULES } });
  direct = new TestProxy({ dir: cluster.dir, port: cluster.port, tls: { rejectUnauthorized: false } });
});

const SPDY = { connection: 'Upgrade', upgrade: 'SPDY/3.1', 'x-stream-protocol-version': 'v4.channel.k8s.io' };
const PROTOBUF = { accept: 'application/vnd.kubernetes.protobuf' };
const AS_BOB = { 'impersonate-user': 'bob', 'impersonate-group': 'viewers', 'impersonate-extra-team': 'a' };
const AS_ROBOT = { 'impersonate-user': 'system:serviceaccount:default:robot' };
const MAP = JSON.stringify({ metadata: { name: 'map' } });
const PATCH = { 'content-type': 'application/merge-patch+json' };

test.each([
  ['a list', ['admin', 'GET', `${NAMESPACE}/pods?limit=5&labelSelector=a%3Db`], []],
  ['a list by name', ['admin', 'GET', '/apis/apps/v1/deployments?fieldSelector=metadata.name%3Dx'], []],
  ['a get', ['admin', 'GET', NAMESPACE], []],
  ['a path', ['viewer', 'GET', '/version'], []],
  ['a missing object', ['admin', 'DELETE', `${NAMESPACE}/secrets/none`], []],
  ['the same in protobuf', ['admin', 'GET', `${NAMESPACE}/secrets/none`, PROTOBUF], []],
  ['a patch', ['admin', 'PATCH', `${NAMESPACE}/pods/web/status`, PATCH, '{}'], []],
  ['a deletecollection', ['admin', 'DELETE', `${NAMESPACE}/configmaps`], []],
  ["RBAC's refusal", ['viewer', 'GET', '/api/v1/nodes'], []],
  ['the same in protobuf', ['viewer', 'GET', '/api/v1/nodes', PROTOBUF], []],
  ["RBAC's refusal of a path", ['viewer', 'GET', '/metrics'], []],
  ["admission's refusal", ['admin', 'DELETE', NAMESPACE], []],
  ['--as', ['admin', 'GET', `${NAMESPACE}/pods`, AS_BOB], []],
  ['--as a service account', ['admin', 'GET', `${NAMESPACE}/pods`, AS_ROBOT], []],
  ['a watch', ['admin', 'GET', `${NAMESPACE}/pods?watch=1&resourceVersion=0&timeoutSeconds=1`], []],
  ['a log', ['admin', 'GET', `${NAMESPACE}/pods/web/log`], []],
  ['an exec', ['admin', 'POST', `${NAMESPACE}/pods/web/exec?command=id&stdout=true`, SPDY], []],
  ['a create', ['admin', 'POST', `${NAMESPACE}/configmaps?dryRun=All`, JSON_BODY, MAP], ['objectRef.name']],
  [
    'a refused --as',
    ['viewer', 'GET', '/api', { 'impersonate-user': 'bob' }],
    ['impersonatedUser.groups', 'impersonatedUser.username'],
  ],
  ['a failed login', ['wrong', 'GET', `${NAMESPACE}/pods`], ['stage']],
])("the events of %s are the apiserver's, field by field", async (_, request, expected) => {
  const theirs = await eventsOf(direct, audit.entries, request);
  const ours = await eventsOf(proxy, proxyEvents, request);
  expect(ours).toHaveLength(theirs.length);
  for (const [at, event] of ours.entries()) {
    expect(differences(event, theirs[at]), JSON.stringify([event, theirs[at]])).toEqual(expected);
    expect(event.annotations[`${OWN}cluster`]).toBe('shop');
    for (const time of [event.requestReceivedTimestamp, event.stageTimestamp])
      expect(time).toMatch(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$/);
  }
});

test("a deny, which the apiserver never sees, names its plugin; a forwarded request shares the apiserver's id", async () => {
  const [denied, ...more] = await eventsOf(proxy, proxyEvents, ['viewer', 'GET', `${NAMESPACE}/secrets`]);
  expect([denied.responseStatus.code, more]).toEqual([403, []]);
  expect(denied.annotations).toEqual({
    'authorization.k8s.io/decision': 'forbid',
    'authorization.k8s.io/reason': 'not for you',
    [`${OWN}cluster`]: 'shop',
    [`${OWN}forwarded`]: 'false',
    [`${OWN}denied-by`]: 'local',
  });
  const [served] = await eventsOf(proxy, proxyEvents, ['viewer', 'GET', `${NAMESPACE}/pods`]);
  await expect.poll(() => audit.entries().map(({ auditID }) => auditID)).toContain(served.auditID);
});

describe('the commands that read logs', () => {
  let log, rbac;
  const report = async (...args) => JSON.parse((await runCli([...args, '-o', 'json'])).stdout);
  const changesOf = ({ changes }) =>
    changes
      .map(({ user, verb, resource, before, after }) => `${user} ${verb} ${resource}: ${before} to ${after}`)
      .sort();

  /** The proxy's configuration with other rules. */
  function configWith(rules) {
    const dir = tempDir();
    writeFileSync(join(dir, 'bridge.yaml'), readFileSync(proxy.configFile));
    writeFileSync(join(dir, 'tokens.csv'), TOKENS);
    writeFileSync(join(dir, 'rules.yaml'), stringify({ rules }));
    return join(dir, 'bridge.yaml');
  }

  beforeAll(async () => {
    const apply = { 'content-type': 'application/apply-patch+yaml' };
    const events = [];
    for (const request of [
      ['viewer', 'GET', `${NAMESPACE}/pods`],
      ['viewer', 'GET', `${NAMESPACE}/secrets`],
      ['viewer', 'GET', '/api/v1/nodes'],
      ['wrong', 'GET', '/api/v1/nodes'],
      ['admin', 'GET', `${NAMESPACE}/secrets`, AS_BOB],
      ['admin', 'GET', `${NAMESPACE}/pods?watch=1&resourceVersion=0&timeoutSeconds=1`],
      ['admin', 'PATCH', `${NAMESPACE}/limitranges/a?fieldManager=test`, apply, '{}'],
    ])
      events.push(...(await eventsOf(proxy, proxyEvents, request)));
    [log, rbac] = [join(tempDir(), 'audit.jsonl'), join(tempDir(), 'rbac.yaml')];
    writeFileSync(log, events.map((event) => `${JSON.stringify(event)}\n`).join(''));
    writeFileSync(rbac, await cluster.kubectl('get clusterroles,clusterrolebindings -o yaml'));
  });

  test('diff finds no change under the same policy, with RBAC or without, and with RBAC alone', async () => {
    const same = await report('diff', '--log', log, '--config', proxy.configFile);
    expect([same.requests, same.changed, same.unjudged]).toEqual([6, 0, { answeredByProxy: 1 }]);
    expect((await report('diff', '--log', log, '--config', proxy.configFile, '--rbac', rbac)).changed).toBe(0);
    expect(await report('diff', '--log', log, '--rbac', rbac)).toMatchObject({
      changed: 0,
      unjudged: { deniedByProxy: 3 },
    });
  });

  test('diff finds the denies that went and those that came', async () => {
    const config = configWith([
      { effect: 'deny', groups: ['viewers'], verbs: ['list'], apiGroups: [''], resources: ['pods'] },
    ]);
    expect(changesOf(await report('diff', '--log', log, '--config', config, '--rbac', rbac))).toEqual([
      'bob list secrets: deny to allow',
      'viewer list pods: allow to deny',
      'viewer list secrets: deny to allow',
      'šárka patch limitranges: deny to allow',
    ]);
  });

  test('unused takes no deny for use, and leaves alone whoever may go round the proxy', async () => {
    const unusedOf = async (file) => {
      const { unused } = await report('unused', '--log', file, '--rbac', rbac);
      return unused.map(({ subject, rules }) => [subject.name, rules.flatMap(({ resources }) => resources).sort()]);
    };
    const expected = [
      ['admins', ['*']],
      ['viewers', ['secrets', 'services']],
    ];
    expect(await unusedOf(log)).toEqual(expected);
    expect(await unusedOf(join(proxy.dir, 'both.jsonl'))).toEqual(expected);
  });

  test('diff replays a status, which the proxy answers by itself', async () => {
    const events = await eventsOf(proxy, proxyEvents, ['admin', 'GET', '/kube-auth-bridge/status']);
    const own = join(tempDir(), 'audit.jsonl');
    writeFileSync(own, JSON.stringify(events[0]));
    const config = configWith([{ effect: 'deny', groups: ['ops'], verbs: ['get'], nonResourceURLs: ['*'] }]);
    expect((await report('diff', '--log', own, '--config', config)).changes).toMatchObject([
      { path: '/kube-auth-bridge/status', before: 'allow', after: 'deny' },
    ]);
  });
});

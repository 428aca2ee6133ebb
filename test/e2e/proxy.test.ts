import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { KubeConfig, Watch } from '@kubernetes/client-node';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { loadConfig } from '../../src/config/load.js';
import { freePort } from '../../src/net/listen.js';
import { PROXY_RULES } from '../../src/setup/proxy-manifests.js';
import { packageFile } from '../../src/support/package-files.js';
import { onCleanup, tempDir } from '../support/cleanup.js';
import { kubernetes, startCluster } from '../support/cluster.js';
import { FAKE_NODE_FLAGS, startFakeNode } from '../support/fake-node.js';
import { auditLog } from '../support/kube.js';
import { underLoad } from '../support/load.js';
import { run, runCli, start } from '../support/processes.js';
import { startProxyBefore } from '../support/proxy-process.js';
import { bearer } from '../support/proxy.js';
import { toolset } from '../support/toolsets.js';

const helm = await toolset('helm');
const MANY_GROUPS = Array.from({ length: 250 }, (_, index) => `team-${index}`);
const TOKENS = `admin,šárka,7,"admins,ops"\nviewer,viewer,8,viewers\nmany,many,9,"${MANY_GROUPS}"\n`;
const deny = (rule) => ({ effect: 'deny', verbs: ['*'], apiGroups: [''], reason: 'not for you', ...rule });
const RULES = [
  deny({ groups: ['ops'], resources: ['secrets'], resourceNames: ['x'] }),
  deny({ users: ['viewer', 'system:serviceaccount:default:robot'], resources: ['services'] }),
  deny({ groups: ['ops'], verbs: ['impersonate'], resources: ['groups'], resourceNames: ['system:masters'] }),
  deny({
    groups: ['ops'],
    verbs: ['create'],
    resources: ['configmaps'],
    resourceNames: ['frozen'],
    namespaces: ['kube-public'],
  }),
];
const SETTINGS = { recheck: '200ms', recheckLogin: true, tokenPassthrough: true };

describe('the proxy before an apiserver with only RBAC', () => {
  let cluster, proxy, node, audit, admin, viewer;
  const setFiles = (tokens, rules) => proxy.write({ 'tokens.csv': tokens, 'rules.yaml': { rules } });

  beforeAll(async () => {
    audit = auditLog();
    cluster = await startCluster([
      '--authorization-mode=RBAC',
      '--goaway-chance=0.02',
      ...FAKE_NODE_FLAGS,
      ...audit.flags,
    ]);
    await cluster.kubectl('create clusterrolebinding admins --clusterrole=cluster-admin --group=admins');
    await cluster.kubectl('create clusterrole reader --verb=get,list,watch --resource=pods,services,secrets');
    await cluster.kubectl(
      'create clusterrolebinding readers --clusterrole=reader --group=viewers --user=viewer --serviceaccount=default:robot',
    );
    node = await startFakeNode(cluster);
    proxy = await startProxyBefore(
      cluster,
      { proxy: SETTINGS },
      { 'tokens.csv': TOKENS, 'rules.yaml': { rules: RULES } },
    );
    [admin, viewer] = [
      await proxy.kubectl(kubernetes('kubectl'), 'admin'),
      await proxy.kubectl(kubernetes('kubectl'), 'viewer'),
    ];
  });
  // Some tests take the admin's rights away.
  beforeEach(() =>
    expect
      .poll(
        async () => (await proxy.send('/api/v1/namespaces/default/pods/web/exec', { headers: bearer('admin') })).code,
      )
      .toBe(400),
  );

  const whoami = async (kubectl, more = []) =>
    JSON.parse((await kubectl(['auth', 'whoami', '-o', 'json', ...more])).stdout).status.userInfo;

  test('kubectl is the user who logged in, with all groups, and RBAC decides', async () => {
    expect(await whoami(admin)).toEqual({
      username: 'šárka',
      uid: '7',
      groups: ['admins', 'ops', 'system:authenticated'],
    });
    expect((await whoami(await proxy.kubectl(kubernetes('kubectl'), 'many'))).groups).toEqual([
      ...MANY_GROUPS,
      'system:authenticated',
    ]);
    expect((await viewer('get pods')).stdout).toContain('web');
    expect((await viewer('get nodes')).stderr).toContain('User "viewer" cannot list resource "nodes"');
    expect((await viewer('get services')).stderr).toMatch(/Forbidden.*cannot list resource "services".*: not for you/);
    expect((await viewer('--token wrong get pods')).stderr).toContain('must be logged in');
  });

  test("the decision log and the apiserver's audit log share an id", async () => {
    const { headers } = await proxy.send('/api/v1/pods', {
      headers: {
        ...bearer('viewer'),
        'audit-id': 'mine',
        'user-agent': 'kube-auth-bridge/test',
        'x-forwarded-for': '10.1.1.1',
      },
    });
    const id = headers['audit-id'];
    await expect
      .poll(() => audit.entries().find(({ auditID }) => auditID === id))
      .toMatchObject({ impersonatedUser: { username: 'viewer' }, sourceIPs: ['127.0.0.1'] });
    await expect
      .poll(() => proxy.decisions.filter(({ auditId }) => auditId === id).map(({ result }) => result))
      .toEqual(['authenticated', 'no_opinion']);
  });

  test('apply and watch work, and an apply that could create is also asked as create', async () => {
    const watch = start(kubernetes('kubectl'), admin.argsOf('get configmaps --watch -o name'));
    const apply = (name, namespace, more = '') =>
      admin(`apply -f -${more}`, {
        input: stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name, namespace }, data: { a: 'é' } }),
      });
    expect((await apply('first', 'default')).status).toBe(0);
    await watch.waitUntil(() => watch.output.includes('configmap/first'));
    expect((await apply('second', 'default', ' --server-side')).status).toBe(0);
    await watch.waitUntil(() => watch.output.includes('configmap/second'));
    expect((await apply('frozen', 'kube-public', ' --server-side')).stderr).toContain(
      'cannot create resource "configmaps"',
    );
  });

  test('@kubernetes/client-node watches', async () => {
    const config = new KubeConfig();
    config.loadFromFile(await proxy.kubeconfig('viewer'));
    const seen = [];
    const request = await new Watch(config).watch(
      '/api/v1/pods',
      { resourceVersion: '0' },
      (type, pod) => seen.push([type, pod.metadata.labels?.seen]),
      () => undefined,
    );
    onCleanup(() => request.abort());
    await expect.poll(() => seen).toHaveLength(1);
    await cluster.kubectl('label pod web seen=yes');
    await expect.poll(() => seen.at(-1)).toEqual(['MODIFIED', 'yes']);
  });

  test.each([
    ['admin', 'create deployments', /^yes/],
    ['admin', 'create deployments --as viewer', /^no/],
    ['admin', 'list pods --as viewer', /^yes/],
    ['admin', 'list services --as viewer', /^no - not for you/],
    ['admin', 'list secrets', /^no - not for you/],
    ['admin', 'get secret/x', /^no - not for you/],
    ['admin', 'get secret/y', /^yes/],
    ['admin', 'get secret/x --as viewer', /^no - not for you/],
    ['admin', 'update configmap/frozen -n kube-public', /^no - not for you/],
    ['viewer', 'get /metrics', /^no/],
  ])('%s: can-i %s', async (who, question, answer) => {
    expect((await { admin, viewer }[who](`auth can-i ${question}`)).stdout).toMatch(answer);
  });

  test('--as is checked for the caller by the chain and by RBAC, and denies bind both caller and target', async () => {
    expect(await whoami(admin, ['--as', 'bob', '--as-group', 'a,b', '--as-uid', '3'])).toEqual({
      username: 'bob',
      uid: '3',
      groups: ['a,b', 'system:authenticated'],
      extra: { 'kube-auth-bridge.io/caller': ['šárka'] },
    });
    expect((await viewer('get pods --as bob')).stderr).toContain('User "viewer" cannot impersonate resource "users"');
    expect((await admin('get pods --as bob --as-group system:masters')).stderr).toMatch(
      /cannot impersonate resource "groups".*not for you/,
    );
    expect((await admin('get services --as viewer')).stderr).toMatch(/User "viewer" cannot list.*not for you/);
    expect((await admin('get secret x --as viewer')).stderr).toMatch(/User "šárka" cannot get.*not for you/);
    const headers = { ...bearer('admin'), 'impersonate-user': 'viewer', 'impersonate-group': MANY_GROUPS };
    expect((await proxy.send('/api/v1/pods', { headers })).code).toBe(200);
  });

  test("a service account's own token passes through, and denies bind it", async () => {
    await cluster.kubectl('create serviceaccount robot');
    const robot = await proxy.kubectl(kubernetes('kubectl'), (await cluster.kubectl('create token robot')).trim());
    expect((await whoami(robot)).username).toBe('system:serviceaccount:default:robot');
    expect((await robot('get pods')).stdout).toContain('web');
    expect((await robot('get services')).stderr).toContain('not for you');
    expect((await robot('get pods --as viewer')).stderr).toContain('cannot impersonate');
  });

  test('logs -f streams', async () => {
    const logs = start(kubernetes('kubectl'), admin.argsOf('logs -f web'));
    await logs.waitUntil(() => logs.output.includes('first line'));
    node.logs.at(-1).end('second line\n');
    expect([await logs.exited, logs.output]).toEqual([0, 'first line\nsecond line\n']);
  });

  describe.each([
    ['WebSocket', 'true', 'get'],
    ['SPDY', 'false', 'create'],
  ])('over %s', (_, flag, verb) => {
    const env = { KUBECTL_REMOTE_COMMAND_WEBSOCKETS: flag, KUBECTL_PORT_FORWARD_WEBSOCKETS: flag };

    test('exec carries stdin, both outputs and the exit code, while other requests run', async () => {
      const load = underLoad(
        async () => (await proxy.send('/api/v1/namespaces', { headers: bearer('admin') })).code,
        2,
      );
      for (let round = 0; round < 10; round++) {
        const result = await admin(['exec', '-i', 'web', '--', 'sh', '-c', 'cat; echo oops >&2; exit 3'], {
          input: 'hello',
          env,
        });
        expect(result).toMatchObject({ status: 3, stdout: 'hello', stderr: expect.stringContaining('oops') });
      }
      expect(await load.stop()).toEqual(['200']);
      const asked = proxy.decisions.filter(({ request }) => request.subresource === 'exec');
      expect(
        asked.slice(-2).map(({ request }) => request.verb),
        'the protocol that was used, and then the other',
      ).toEqual([verb, verb === 'get' ? 'create' : 'get']);
      expect((await admin('attach -i web', { input: 'again', env })).stdout).toBe('again');
    });

    test('cp carries 5 MB both ways', async () => {
      const [dir, bytes] = [tempDir(), randomBytes(5_000_000)];
      writeFileSync(join(dir, 'up'), bytes);
      expect((await admin(['cp', join(dir, 'up'), `web:copy-${flag}`], { env })).status).toBe(0);
      expect((await admin(['cp', `web:copy-${flag}`, join(dir, 'down')], { env })).status).toBe(0);
      expect(readFileSync(join(dir, 'down')).equals(bytes)).toBe(true);
    });

    test('port-forward carries bytes both ways', async () => {
      const port = await freePort();
      const forward = start(kubernetes('kubectl'), admin.argsOf(`port-forward --address 127.0.0.1 web ${port}:80`), {
        env,
      });
      await forward.waitUntil(() => forward.output.includes('Forwarding from'));
      const socket = connect(port, '127.0.0.1');
      onCleanup(() => socket.destroy());
      socket.write('ping');
      expect(String(await once(socket, 'data'))).toBe('ping');
    });

    test.each([
      [
        'a new deny',
        'denied',
        () => setFiles(TOKENS, [deny({ groups: ['ops'], verbs: ['create'], resources: ['pods/exec'] })]),
      ],
      ['a revoked token', 'login', () => setFiles('', RULES)],
      ['a lost group', 'login', () => setFiles('admin,šárka,7,ops', RULES)],
    ])('%s ends an open exec', async (_, cause, revoke) => {
      onCleanup(() => setFiles(TOKENS, RULES));
      const exec = start(
        kubernetes('kubectl'),
        admin.argsOf(['exec', 'web', '--', 'sh', '-c', 'echo open; exec sleep 600']),
        { env },
      );
      await exec.waitUntil(() => exec.output.includes('open'));
      await revoke();
      await exec.exited;
      await expect.poll(() => proxy.logs.findLast(({ msg }) => msg === 'an open request was ended').cause).toBe(cause);
    });
  });

  test("an upgrade for a missing pod gets the apiserver's whole answer, and the user's token never reaches the node", async () => {
    const token = `base64url.bearer.authorization.k8s.io.${Buffer.from('admin').toString('base64url')}`;
    const upgrade = (pod) =>
      proxy.raw(
        `GET /api/v1/namespaces/default/pods/${pod}/exec?command=true&stdout=true HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n` +
          `Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Protocol: ${token}, v4.channel.k8s.io\r\n\r\n`,
      );
    const missing = await upgrade('gone');
    await missing.closed;
    expect(missing.received).toMatch(/^HTTP\/1.1 404/);
    expect(JSON.parse(missing.received.split('\r\n\r\n')[1]).message).toBe('pods "gone" not found');
    await (
      await upgrade('web')
    ).closed;
    expect(node.requests.at(-1).headers['sec-websocket-protocol']).toBe('v4.channel.k8s.io');
  });

  test('each of 1,000 writes succeeds once, though the apiserver sheds HTTP/2 connections', async () => {
    await cluster.kubectl('create namespace writes');
    const headers = { ...bearer('admin'), 'content-type': 'application/json' };
    const write = (name) =>
      proxy.send('/api/v1/namespaces/writes/configmaps', {
        method: 'POST',
        headers,
        body: JSON.stringify({ metadata: { name } }),
      });
    const codes = new Set();
    for (let round = 0; round < 100; round++) {
      for (const { code } of await Promise.all(Array.from({ length: 10 }, (_, index) => write(`c-${round}-${index}`))))
        codes.add(code);
    }
    expect([...codes]).toEqual([201]);
  });

  test('what init --proxy wrote applies, and passes check with no remark', async () => {
    const dir = tempDir();
    expect(
      (await runCli(['init', '--proxy', '--dir', dir, '--host', 'k8s.example.com', '--host', '10.0.0.1'])).status,
    ).toBe(0);
    expect((await runCli(['check', '--config', join(dir, 'bridge.yaml')])).stdout).toMatch(/^covered: .*\nOK\n$/);
    expect((await runCli(['init', '--renew', '--dir', dir])).status).toBe(0);
    expect(await cluster.kubectl(['apply', '-k', dir])).toMatch(
      /secret\/[^]*deployment.apps\/kube-auth-bridge-proxy created/,
    );
    const secret = JSON.parse(await cluster.kubectl('get secret kube-auth-bridge-proxy -n kube-auth-bridge -o json'));
    const items = await cluster.kubectl(
      'get deployment kube-auth-bridge-proxy -n kube-auth-bridge -o jsonpath={..items[*].key}',
    );
    expect(Object.keys(secret.data)).toEqual(items.split(' ').sort());
  });

  test('the chart passes lint, refuses a mistyped value, and installs through the proxy', async () => {
    const [chart, dir] = [packageFile('deploy/helm'), tempDir()];
    const values = /```yaml\n(# values.yaml[^]*?)```/.exec(
      readFileSync(packageFile('docs/operators/proxy-install.md'), 'utf8'),
    )[1];
    writeFileSync(join(dir, 'values.yaml'), values);
    const runHelm = (...args) => run(helm('helm'), [...args, '-f', join(dir, 'values.yaml')], { env: { HOME: dir } });
    expect((await runHelm('lint', '--strict', chart)).status).toBe(0);
    expect((await runHelm('lint', chart, '--set', 'replicas=3')).stdout).toContain('replicas');
    const input = (await runHelm('template', chart)).stdout;
    expect((await runCli(['check', '--strict', '--manifests', '-'], { input })).status).toBe(0);
    const certManager = [
      '--set',
      'tls.certManager.issuerRef.name=ca',
      '--set',
      'tls.certManager.dnsNames={k8s.example.com}',
    ];
    const rendered = parseAllDocuments((await runHelm('template', chart, ...certManager)).stdout).map((document) =>
      document.toJS(),
    );
    expect(rendered.find(({ kind }) => kind === 'ClusterRole').rules).toEqual(PROXY_RULES);
    expect(rendered.find(({ kind }) => kind === 'Certificate').spec.secretName).toBe('kube-auth-bridge-tls');

    await setFiles(`${TOKENS}helm,helm,1,admins`, RULES);
    await expect.poll(async () => (await proxy.send('/api', { headers: bearer('helm') })).code).toBe(200);
    const installed = await runHelm(
      'install',
      'sso',
      chart,
      '-n',
      'sso',
      '--create-namespace',
      // No kubelet runs the hook here. upgrade.test.ts has one.
      '--no-hooks',
      '--kubeconfig',
      await proxy.kubeconfig('helm'),
    );
    expect(installed.stdout, installed.stderr).toContain('STATUS: deployed');
    expect(await cluster.kubectl('get deployment,pdb,service -n sso -o name')).toMatch(
      /deployment[^]*poddisruptionbudget[^]*service/,
    );
    const { data } = JSON.parse(await cluster.kubectl('get configmap sso-proxy -n sso -o json'));
    writeFileSync(join(dir, 'bridge.yaml'), data['bridge.yaml']);
    expect([...(await loadConfig(join(dir, 'bridge.yaml'))).plugins.keys()].sort()).toEqual(
      Object.keys(parse(values).config.plugins).sort(),
    );
  });
});

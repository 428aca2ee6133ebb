import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { DAY_MS } from '../../src/support/duration.js';
import { packageFile } from '../../src/support/package-files.js';
import { accessLock, accessRequest, approvalOf, installAccess, ROLES } from '../support/access.js';
import { runBuiltin } from '../support/builtin.js';
import { tempDir } from '../support/cleanup.js';
import { startCluster } from '../support/cluster.js';
import { bridgeSettings, startRelay } from '../support/kube.js';
import { binding, clusterRole, group, rule, save } from '../support/policy-files.js';
import { CLI, runCli, startNode } from '../support/processes.js';
import { startProxyBefore } from '../support/proxy-process.js';
import { bearer, STATIC } from '../support/proxy.js';
import { toolset } from '../support/toolsets.js';

const SLOWLY = { interval: 200 };
const PODS = { verb: 'get', resource: 'pods' };
const oldest = await toolset('oldestKubernetes');

describe('locks and grants on the oldest Kubernetes', () => {
  let cluster, beforeInstall;
  const create = async (object) => JSON.parse(await cluster.kubectl('create -o json -f -', JSON.stringify(object)));
  const namesOf = async (type) => (await cluster.kubectl(`get ${type} -o name`)).match(/(?<=\/).+/g) ?? [];
  const askFor = (name, spec = {}) => create(accessRequest(name, { user: 'admin', role: 'free', ...spec }));

  /** The built-in, with a clock that the test can put forward. */
  async function start(name, { relay = undefined, aheadMs = 0, roles = {} } = {}) {
    const time = { aheadMs };
    const environment = { kubernetes: await bridgeSettings(cluster, relay), clock: () => Date.now() + time.aheadMs };
    const plugin = await runBuiltin(name, name === 'grants' ? { roles: { ...ROLES, ...roles } } : {}, environment);
    return Object.assign(plugin, { time, groupsOf: async (user) => (await plugin.enrich(user)).groups });
  }

  beforeAll(async () => {
    cluster = await startCluster(['--authorization-mode=RBAC'], oldest);
    const kubeconfig = await cluster.kubeconfig({ username: 'admin', groups: ['system:masters'] });
    const locks = await runBuiltin('locks', {}, { kubernetes: { kubeconfig } });
    await vi.waitUntil(() => locks.problems().length > 0, 30_000);
    beforeInstall = [
      await locks.authorize('ann', PODS).catch(String),
      (await runCli(['lock', 'list', '--kubeconfig', kubeconfig])).stderr,
    ];
    await installAccess(cluster);
    await vi.waitUntil(() => locks.state.ready, 30_000);
    locks.stop();
  });

  test('a missing CRD fails reviews and commands, and names deploy/access', () => {
    expect(beforeInstall).toEqual(Array(2).fill(expect.stringContaining('kubectl apply -k deploy/access')));
  });

  test('cut off from the apiserver, the locks stay, and the grants go after five minutes and come back', async () => {
    await Promise.all([askFor('cut'), create(accessLock('cut', { user: 'eve' }))]);
    const relay = await startRelay(cluster);
    const [locks, grants] = [await start('locks', { relay }), await start('grants', { relay })];
    await expect.poll(() => grants.groupsOf('admin')).toEqual(['on-call']);
    await expect.poll(() => locks.state.ready).toBe(true);
    relay.cut();
    await expect.poll(() => grants.problems()).toHaveLength(4);
    grants.time.aheadMs = 4 * 60_000;
    expect(await grants.groupsOf('admin')).toEqual(['on-call']);
    const { revision } = grants.state;
    locks.time.aheadMs = grants.time.aheadMs = 5 * 60_000;
    expect([await grants.groupsOf('admin'), grants.state.ready]).toEqual([[], true]);
    await expect.poll(() => grants.state.revision).not.toBe(revision);
    expect((await locks.authorize('eve', PODS)).reason).toContain('locked by');
    relay.mend();
    await expect.poll(() => grants.groupsOf('admin')).toEqual(['on-call']);
    await cluster.kubectl('delete accessrequests,accesslocks --all');
  });

  test('what has ended is removed after 30 days, and nothing sooner', async () => {
    await create(approvalOf(await askFor('withdrawn'), 'admin', { decision: 'withdraw' }));
    await askFor('long', { duration: '2h' });
    const soon = new Date(Date.now() + 60_000).toISOString();
    await Promise.all([
      create(accessLock('ended', { user: 'a', expires: soon })),
      create(accessLock('lasting', { user: 'b' })),
    ]);
    const early = await start('grants', { aheadMs: 29 * DAY_MS });
    await expect.poll(() => cluster.kubectl('get accessrequests'), SLOWLY).toMatch(/Expired[^]*Withdrawn/);
    early.stop();

    const aheadMs = 30 * DAY_MS + 3_600_000;
    await Promise.all([start('grants', { aheadMs }), start('locks', { aheadMs })]);
    await expect.poll(() => namesOf('accessrequests,accessapprovals,accesslocks'), SLOWLY).toEqual(['long', 'lasting']);
    await cluster.kubectl('delete accessrequests,accesslocks --all');
  });

  test('a slip in a command removes no other lock, and is not passed off as done', async () => {
    const kubeconfig = await cluster.kubeconfig({ username: 'boss', groups: ['system:masters'] });
    const errorOf = async (...args) => (await runCli([...args, '--kubeconfig', kubeconfig])).stderr;
    const held = accessLock('held', { user: 'a' });
    await create({ ...held, metadata: { name: 'held', finalizers: ['example.com/sync'] } });
    await create(accessLock('other', { user: 'b' }));
    expect.soft(await errorOf('lock', 'remove', '')).toContain('"" is not the name of an AccessLock');
    expect.soft(await errorOf('access', 'deny', 'accessrequest/')).toContain('"" is not the name of an AccessRequest');
    expect.soft(await errorOf('lock', 'remove', '--user', 'c', '--user', 'b')).toContain('Give it once');
    expect.soft(await errorOf('lock', 'remove', 'held')).toContain('finalizer example.com/sync');
    expect.soft(await namesOf('accesslocks')).toEqual(['held', 'other']);
    await cluster.kubectl('patch accesslock held --type merge -p {"metadata":{"finalizers":null}}');
    await cluster.kubectl('delete accesslocks --all');
  });

  test('a requester can neither have a request deleted or kept, nor move its end by deleting an approval', async () => {
    const labels = Object.fromEntries(Array.from({ length: 17 }, (_, index) => [`l${index}`, '']));
    const ownerReferences = [{ apiVersion: 'v1', kind: 'Namespace', name: 'gone', uid: 'gone' }];
    const request = await askFor('plain');
    for (const object of [accessRequest('odd', { user: 'admin' }), approvalOf(request, 'admin')]) {
      for (const more of [{ ownerReferences }, { finalizers: ['example.com/stay'] }, { labels }]) {
        const odd = JSON.stringify({ ...object, metadata: { name: 'odd', ...more } });
        const said = await cluster.kubectl('create --dry-run=server --validate=false -f -', odd).catch(String);
        expect.soft(said).toContain('no ownerReferences, no finalizers and at most 16 labels');
      }
    }
    const ofAccess = { apiGroups: ['kube-auth-bridge.io'] };
    const rules = [rule('approve', 'accessroles', ofAccess), rule('delete', 'accessapprovals', ofAccess)];
    await cluster.apply(clusterRole('tidy', ...rules), binding('tidy', group('tidy')));
    const { metadata } = await create(approvalOf(request, 'admin'));
    const remove = `delete accessapproval ${metadata.name} --dry-run=server --as ann --as-group tidy`;
    await expect.poll(() => cluster.kubectl(remove).catch(String), SLOWLY).not.toContain('cannot delete resource');
    expect.soft(await cluster.kubectl(remove).catch(String)).toContain('an approval cannot be deleted');
    await cluster.kubectl('delete accessrequests,accessapprovals --all');
  });

  test('applying the manifests again, in either way, does not count as a change of the admission policy', async () => {
    for (const flags of [[], ['--server-side', '--force-conflicts'], []])
      await cluster.kubectl(['apply', ...flags, '-k', packageFile('deploy/access')]);
    const guards = 'validatingadmissionpolicies,validatingadmissionpolicybindings';
    expect(await cluster.kubectl(`get ${guards} -o jsonpath={.items[*].metadata.generation}`)).toBe('1 1');
  });

  test('a new set of roles has the live grants from its start', async () => {
    await askFor('live');
    expect.soft(await (await start('grants')).groupsOf('admin')).toEqual(['on-call']);
    await cluster.kubectl('delete accessrequests --all');
  });

  test('a bridge with other roles neither hides a live grant nor rewrites what became of an old one', async () => {
    const statusOf = async (name) => JSON.parse(await cluster.kubectl(`get accessrequest ${name} -o json`)).status;
    const expectState = (name, state) => expect.poll(async () => (await statusOf(name))?.state, SLOWLY).toBe(state);
    await start('grants');
    await Promise.all([askFor('old', { duration: '1s' }), askFor('shown')]);
    await Promise.all([expectState('old', 'Expired'), expectState('shown', 'Active')]);
    const old = await statusOf('old');
    await start('grants', { roles: { free: { ...ROLES.free, group: 'other', maxDuration: '1m' } } });
    await expect.poll(() => cluster.kubectl('get events'), SLOWLY).toMatch(/Refused +accessrequest\/shown/);
    expect.soft(await statusOf('old')).toEqual(old);
    await expectState('shown', 'Active');
    await cluster.kubectl('delete accessrequests --all');
  });

  test('both work under plugin serve, where a new revision ends streams and cached answers', async () => {
    const { kubeconfig } = await bridgeSettings(cluster);
    const serve = async (name, config) => {
      const endpoint = `unix://${join(tempDir(), 'plugin.sock')}`;
      const flags = ['--kubeconfig', kubeconfig, '--service-account-namespace', 'kube-auth-bridge'];
      await startNode([CLI, 'plugin', 'serve', name, '--config', save(config), '--listen', endpoint, ...flags]);
      return { endpoint };
    };
    const plugins = { local: STATIC, locks: await serve('locks', {}), jit: await serve('grants', { roles: ROLES }) };
    await cluster.kubectl('create clusterrolebinding on-call --clusterrole cluster-admin --group on-call');
    const proxy = await startProxyBefore(
      cluster,
      {
        plugins,
        proxy: { recheck: '10m' },
        authentication: [{ plugin: 'local', usernamePrefix: 'ad', enrich: [{ plugin: 'jit' }] }],
        authorization: [{ plugin: 'locks' }],
      },
      { 'tokens.csv': 'abc,min,1', 'rules.yaml': { rules: [] } },
    );
    const watch = () => proxy.stream2('/api/v1/secrets?watch=1&resourceVersion=0', { headers: bearer('abc') });
    const codeOf = async () => (await proxy.send('/api/v1/secrets', { headers: bearer('abc') })).code;
    const request = await askFor('served');
    await expect.poll(codeOf, SLOWLY).toBe(200);

    // Two files in $KUBECONFIG, of which the second has the context.
    const admin = await cluster.kubeconfig({ username: 'boss', groups: ['system:masters'] });
    const context = /current-context: (.*)/.exec(readFileSync(admin, 'utf8'))[1];
    const env = { KUBECONFIG: `${save('current-context: gone')}:/no/such/file:${admin}` };
    const first = await watch();
    const added = await runCli(['lock', 'add', '--user', 'admin', '--context', context, '--context', 'other'], { env });
    expect(added).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(/plugin +yes/),
      stderr: expect.stringContaining('no context "other"'),
    });
    expect(await text(first.stream)).toContain('locked by');
    await cluster.kubectl('delete accesslocks --all');
    await expect.poll(codeOf, SLOWLY).toBe(200);

    const second = await watch();
    await create(approvalOf(request, 'admin', { decision: 'withdraw' }));
    expect(await text(second.stream)).toContain('no longer gives the group');
    expect(await codeOf()).toBe(403);
    for (const { endpoint } of [plugins.locks, plugins.jit])
      expect((await runCli(['plugin', 'test', endpoint])).status).toBe(0);
  });
});

import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import { accessLock, accessRequest, approvalOf, installAccess, POLICY, startAccessWorld } from '../support/access.js';
import { apiClient } from '../support/api-client.js';
import { bridgeSettings, startRelay } from '../support/kube.js';
import { binding, clusterRole, group, rule } from '../support/policy-files.js';
import { bearer } from '../support/proxy.js';

const SLOWLY = { interval: 200 };
const GUARDS = `validatingadmissionpolicy,validatingadmissionpolicybinding ${POLICY}`;

describe('a forgery', () => {
  let world,
    markers = 0;
  const expectGrant = (person, has) => expect.poll(() => world.hasGrant(person), SLOWLY).toEqual([has, has]);
  const expectStatus = (name, status) => expect.poll(() => world.statusOf(name), SLOWLY).toMatchObject(status);
  const errorOf = async (person, args) => (await world.kubectl(person, args)).stderr;
  const restart = async () => {
    await Promise.all(world.bridges.map(({ child }) => child.stop()));
    for (const bridge of world.bridges) await bridge.start();
    await Promise.all(world.bridges.map((bridge) => bridge.ready()));
  };

  /** Watches keep their order, so once a later grant works, both bridges have judged all that came before it. */
  async function expectNoGrant(person = 'ann') {
    const marker = await world.create('dan', accessRequest(`marker-${markers++}`, { user: 'sso:dan' }));
    await world.create('cat', approvalOf(marker, 'sso:cat'));
    await expectGrant('dan', true);
    expect(await world.hasGrant(person)).toEqual([false, false]);
    await world.cluster.kubectl(`delete accessrequest ${marker.metadata.name}`);
    await expectGrant('dan', false);
  }

  beforeAll(async () => {
    world = await startAccessWorld('proxy');
    // Far more than anyone needs, so that only the admission policy and the bridge stand in the way.
    const everything = rule('*', 'accessrequests accessrequests/status accessapprovals', {
      apiGroups: ['kube-auth-bridge.io'],
    });
    await world.cluster.apply(clusterRole('forger', everything), binding('forger', group('sso:devs')));
  });
  afterEach(() => world.cluster.kubectl('delete accessrequests --all --wait=false'));

  test("of another's name is refused", async () => {
    await expect(world.create('eve', accessRequest('theirs'))).rejects.toThrow('spec.user must be your own name');
    const request = await world.create('ann', accessRequest('mine'));
    await expect(world.create('ann', approvalOf(request, 'sso:bob'))).rejects.toThrow(
      'spec.approver must be your own name',
    );
    await expect(world.create('eve', approvalOf(request, 'sso:eve'))).rejects.toThrow(
      'verb approve on accessroles/secrets',
    );
    await expect(world.create('eve', approvalOf(request, 'sso:eve', { decision: 'deny' }))).rejects.toThrow(
      'verb approve',
    );
    await world.create('eve', approvalOf(request, 'sso:eve', { decision: 'withdraw' }));
    await expectNoGrant();
    await expectStatus('mine', { state: 'Pending' });
  });

  test("by approving one's own request, or approving twice, does not count", async () => {
    const own = await world.create('bob', accessRequest('own', { user: 'sso:bob' }));
    await world.create('bob', approvalOf(own, 'sso:bob'));
    expect((await world.command('bob', 'access approve own')).stderr).toContain('it is your own');
    const pair = await world.create('ann', accessRequest('pair', { role: 'pair' }));
    for (let times = 0; times < 2; times++) await world.create('bob', approvalOf(pair, 'sso:bob'));
    await expectNoGrant('bob');
    expect(await world.hasGrant('ann')).toEqual([false, false]);
    await world.create('cat', approvalOf(pair, 'sso:cat'));
    await expectGrant('ann', true);
  });

  test('with another role does not count', async () => {
    const request = await world.create('ann', accessRequest('role'));
    await world.create('bob', approvalOf(request, 'sso:bob', { role: 'pair' }));
    await expectNoGrant();
  });

  test('by deleting a request and making it again does not count', async () => {
    await world.create(
      'bob',
      approvalOf(await world.create('ann', accessRequest('again', { duration: '5m' })), 'sso:bob'),
    );
    await expectGrant('ann', true);
    await world.kubectl('ann', 'delete accessrequest again');
    await world.create('ann', accessRequest('again', { duration: '2h' }));
    await expectNoGrant();
  });

  test('by editing a spec is refused, and by editing a status changes nothing', async () => {
    const request = await world.create('ann', accessRequest('edited'));
    const { metadata } = await world.create(
      'ann',
      approvalOf(request, 'sso:ann', { decision: 'withdraw', request: 'other' }),
    );
    const patch = (what, change) => errorOf('ann', `patch ${what} --type merge -p ${JSON.stringify(change)}`);
    expect(await patch('accessrequest edited', { spec: { role: 'free' } })).toContain('spec cannot be changed');
    const forged = { spec: { decision: 'approve', approver: 'sso:bob', request: 'edited' } };
    expect(await patch(`accessapproval ${metadata.name}`, forged)).toContain('spec cannot be changed');
    const status = { state: 'Active', approvers: ['sso:bob'], ends: '2100-01-01T00:00:00Z' };
    expect(await patch('accessrequest edited --subresource status', { status })).toBe('');
    await expectNoGrant();
  });

  test('with --as is refused by the proxy, also for a token that is passed through', async () => {
    const request = await world.create('ann', accessRequest('as'));
    const approval = approvalOf(request, 'sso:bob');
    const asBob = ' --as sso:bob --as-group sso:leads --as-group sso:devs';
    await expect(world.create('root', approval, asBob)).rejects.toThrow('cannot be written with --as');
    await world.cluster.kubectl('create serviceaccount robot');
    await world.cluster.kubectl(
      'create clusterrolebinding robot --clusterrole cluster-admin --serviceaccount default:robot',
    );
    const robot = await world.kubeconfigWith(await world.cluster.kubectl('create token robot'));
    expect((await world.kubectlWith(robot, `get accessrequests${asBob}`)).stdout).toContain('sso:ann');
    for (const [how, object] of [
      ['create', approval],
      ['apply --server-side', { ...approval, metadata: { name: 'applied' } }],
    ]) {
      expect((await world.kubectlWith(robot, `${how} --validate=false -f -${asBob}`, object)).stderr).toContain(
        'cannot be written with --as',
      );
    }
    // As a proxy of an earlier release would send it.
    const headers = {
      'impersonate-user': 'sso:bob',
      'impersonate-group': 'sso:admins',
      'impersonate-extra-kube-auth-bridge.io%2Fcaller': 'x',
    };
    const sent = await apiClient(world.cluster).send('POST', `/apis/${approval.apiVersion}/accessapprovals`, {
      headers,
      body: approval,
    });
    expect(sent.text).toContain('cannot be written with --as');
    await expectNoGrant();
  });

  test("by a namesake from another login gets nothing of the other's", async () => {
    await expect(world.create('gh-ann', accessRequest('namesake'))).rejects.toThrow('must be your own name');
    await world.create('ann', accessRequest('real', { role: 'free' }));
    await expectGrant('ann', true);
    expect(await world.hasGrant('gh-ann')).toEqual([false, false]);
  });

  // From here on each test starts its own bridges, since the clean-up of the one before has ended them.
  test('by deleting a deny is refused, and revives nothing for someone who may approve, also after a restart', async () => {
    const request = await world.create('bob', accessRequest('denied', { user: 'sso:bob' }));
    await world.create('cat', approvalOf(request, 'sso:cat'));
    await expectGrant('bob', true);
    const { metadata } = await world.create('cat', approvalOf(request, 'sso:cat', { decision: 'deny' }));
    await expectStatus('denied', { state: 'Denied' });
    const all = 'delete --raw /apis/kube-auth-bridge.io/v1alpha1/accessapprovals';
    for (const args of [`delete accessapproval ${metadata.name}`, all])
      expect(await errorOf('ann', args)).toContain('only someone who may approve');
    expect(await errorOf('bob', `delete accessapproval ${metadata.name}`)).toBe('');
    expect(await errorOf('bob', 'label accessrequest denied kube-auth-bridge.io/ended-')).toContain(
      'cannot be removed',
    );
    await expectNoGrant('bob');
    await restart();
    await expectNoGrant('bob');
  });

  const setActions = (action) =>
    world.cluster.kubectl(
      `patch validatingadmissionpolicybinding ${POLICY} --type merge -p {"spec":{"validationActions":["${action}"]}}`,
    );
  const withoutValidations = async () => {
    const { spec, apiVersion, kind } = JSON.parse(
      await world.cluster.kubectl(`get validatingadmissionpolicy ${POLICY} -o json`),
    );
    await world.cluster.kubectl(`delete validatingadmissionpolicy ${POLICY}`);
    await world.cluster.apply({
      apiVersion,
      kind,
      metadata: { name: POLICY },
      spec: { ...spec, validations: [{ expression: 'true' }] },
    });
  };

  test.each([
    ['missing', () => world.cluster.kubectl(`delete ${GUARDS}`), undefined, 'is missing'],
    ['made again in another form', withoutValidations, undefined, 'is not the one that was shipped'],
    ['changed, and changed back', () => setActions('Audit'), () => setActions('Deny'), 'was changed after it was made'],
  ])(
    'made while the admission policy was %s never counts, also after a restart',
    async (_, weaken, restore, problem) => {
      await restart();
      const request = await world.create('ann', accessRequest('weak'));
      await weaken();
      const forge = () => world.create('ann', approvalOf(request, 'sso:bob')).then(() => 'made', String);
      await expect.poll(forge, SLOWLY).toBe('made');
      await world.create('ann', accessRequest('eves', { user: 'sso:eve', role: 'free' }));
      await restore?.();
      for (const name of ['weak', 'eves']) await expectStatus(name, { state: 'Refused' });
      const { stdout } = await world.bridges[0].command('status');
      expect(stdout).toMatch(new RegExp(`${problem}; run "kubectl delete`));
      expect([await world.hasGrant('ann'), await world.hasGrant('eve')].flat()).not.toContain(true);

      await world.cluster.kubectl(/run "kubectl (delete [^"]+)"/.exec(stdout)[1]);
      await installAccess(world.cluster);
      await expectNoGrant();
      await restart();
      await expectNoGrant();
      expect(await world.hasGrant('eve')).toEqual([false, false]);
    },
  );

  test('gets nowhere by a restart while the apiserver is away: no locked user comes in, and nothing is granted', async () => {
    await restart();
    await world.create('root', accessLock('eve', { user: 'sso:eve' }));
    await world.create('ann', accessRequest('live', { role: 'free' }));
    await expectGrant('ann', true);
    const [bridge] = world.bridges;
    const relay = await startRelay(world.cluster);
    relay.cut();
    await bridge.child.stop();
    await bridge.configure({ ...world.config, kubernetes: await bridgeSettings(world.cluster, relay) });
    await bridge.start();
    const codeOf = async (person) => (await bridge.send('/api', { headers: bearer(world.tokenOf(person)) })).code;
    expect([await codeOf('eve'), await codeOf('ann')]).toEqual([503, 503]);
    const loginOfAnn = () =>
      bridge.decisions.findLast(({ kind, user }) => kind === 'authentication' && user === 'sso:ann');
    await expect.poll(loginOfAnn).toMatchObject({ result: 'authenticated', groups: ['sso:devs'] });

    relay.mend();
    await expect.poll(() => codeOf('eve'), SLOWLY).toBe(403);
    await expectGrant('ann', true);
  });
});

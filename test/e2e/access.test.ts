import { once } from 'node:events';
import { symlinkSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import { prove } from '../../src/analysis/proof/prove.js';
import { packageFile } from '../../src/support/package-files.js';
import { accessLock, accessRequest, approvalOf, RBAC, startAccessWorld } from '../support/access.js';
import { tempDir } from '../support/cleanup.js';
import { kubernetes } from '../support/cluster.js';
import { clusterRole, rule, save, saveRbac } from '../support/policy-files.js';
import { run, runCli } from '../support/processes.js';
import { bearer } from '../support/proxy.js';

const SLOWLY = { interval: 200 };

describe.each(['webhook', 'proxy'])('locks and grants behind the %s, with two bridges', (front) => {
  let world;
  const isProxy = front === 'proxy';
  const expectGrant = (person, has) => expect.poll(() => world.hasGrant(person), SLOWLY).toEqual([has, has]);
  const expectState = (name, state) => expect.poll(async () => (await world.statusOf(name))?.state, SLOWLY).toBe(state);
  const errorOf = async (person, args) => (await world.kubectl(person, args)).stderr;
  const ask = async (args) =>
    JSON.parse((await world.command('ann', `access request ${args} --reason incident -o json`)).stdout);
  /** Resolves, with all that it was sent, when the proxy ends it. */
  const watch = async (person, resource) => {
    const headers = bearer(world.tokenOf(person));
    const { code, stream } = await world.bridges[1].stream2(
      `/api/v1/namespaces/default/${resource}?watch=1&resourceVersion=0`,
      {
        headers,
      },
    );
    expect(code).toBe(200);
    return { stream, ended: text(stream) };
  };

  beforeAll(async () => {
    world = await startAccessWorld(front);
    await world.cluster.kubectl('create secret generic db --from-literal=password=swordfish');
  });
  afterEach(() => world.cluster.kubectl('delete accessrequests,accesslocks --all --wait=false'));

  test('a refusal says how to ask, and --wait returns once a colleague has approved and the grant works', async () => {
    expect(await errorOf('ann', 'get secrets')).toContain('run "kubectl access request secrets --for');
    const kubeconfig = await world.kubeconfigOf('ann');
    const waiting = runCli([
      'access',
      'request',
      'secrets',
      '--for',
      '1h',
      '--reason',
      'an incident',
      '--wait',
      '--kubeconfig',
      kubeconfig,
    ]);
    const listed = async () => JSON.parse((await world.command('bob', 'access list -o json')).stdout);
    await expect.poll(listed, SLOWLY).toMatchObject([{ user: 'sso:ann', state: 'Pending', reason: 'an incident' }]);
    const [{ name }] = await listed();
    await expect
      .poll(() => world.bridges[1].metric('access_requests', { access_role: 'secrets', state: 'pending' }))
      .toBe(1);
    await expect
      .poll(() => world.cluster.kubectl('get events'), SLOWLY)
      .toContain(`run "kubectl access approve ${name}"`);
    await expectGrant('ann', false);

    // kubectl finds the plugin by its name on PATH.
    const folder = tempDir();
    symlinkSync(packageFile('dist/src/cli/kubectl-access.js'), `${folder}/kubectl-access`);
    const env = { PATH: `${folder}:${process.env.PATH}`, KUBECONFIG: await world.kubeconfigOf('bob') };
    expect((await run(kubernetes('kubectl'), ['access', 'approve', name], { env })).stdout).toContain(
      'Active: approved by sso:bob',
    );
    expect(await waiting).toMatchObject({ status: 0, stdout: expect.stringContaining('is in the group on-call') });
    expect((await world.kubectlWith(kubeconfig, 'get secret db -o yaml')).stdout).toContain(btoa('swordfish'));
    expect(await world.cluster.kubectl('get accessrequests')).toMatch(
      /sso:ann +secrets +1h +Active +20\S+Z +an incident/,
    );
    await expectGrant('ann', true);
    await expectGrant('gh-ann', false);

    const extra = { 'kube-auth-bridge.io/grant': [name] };
    await expect
      .poll(() => world.bridges[0].decisions)
      .toContainEqual(expect.objectContaining({ kind: 'authorization', extra }));
    if (isProxy)
      await expect
        .poll(() => world.bridges[0].linesOf('audit.jsonl').map(({ user }) => user.extra))
        .toContainEqual(extra);
  });

  test('a grant made with plain kubectl expires, and the proxy ends its streams', async () => {
    const request = await world.create('ann', accessRequest('short', { duration: '8s' }));
    await world.create('bob', approvalOf(request, 'sso:bob'));
    await expectGrant('ann', true);
    const [own, other] = isProxy ? [await watch('ann', 'secrets'), await watch('eve', 'configmaps')] : [];
    await expectState('short', 'Expired');
    expect(await world.hasGrant('ann')).toEqual([false, false]);
    expect(await errorOf('ann', 'get secrets')).toContain('Forbidden');
    if (!isProxy) return;
    expect(await own.ended).toContain('no longer gives the group \\"on-call\\"');
    expect(other.stream.closed).toBe(false);
    other.ended.catch(() => undefined);
    await once(other.stream.destroy(), 'close');
  });

  test.each([
    ['deny', 'bob', 'Denied'],
    ['withdraw', 'ann', 'Withdrawn'],
  ])('%s ends a grant, by the command and by kubectl', async (decision, person, state) => {
    const { name } = await ask('secrets --for 1h');
    expect((await world.command('cat', `access approve ${name}`)).status).toBe(0);
    await expectGrant('ann', true);
    expect((await world.command(person, `access ${decision} ${name}`)).stdout).toContain(`${state}: `);
    await expectGrant('ann', false);
    expect(await world.command('bob', `access approve ${name}`)).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('cannot approve'),
    });

    const request = await world.create('ann', accessRequest('plain'));
    await world.create('cat', approvalOf(request, 'sso:cat'));
    await expectGrant('ann', true);
    await world.create(person, approvalOf(request, `sso:${person}`, { decision }));
    await expectGrant('ann', false);
    await expectState('plain', state);
  });

  test('a request that cannot be granted says why', async () => {
    const refused = await world.command('ann', 'access request secrets --for 3h --reason x --wait');
    expect(refused).toMatchObject({ status: 1, stdout: expect.stringContaining('lasts at most 2h') });
    const { status, stderr } = await world.command('ann', 'access request secret --for 1h --reason x');
    expect([status, stderr]).toEqual([
      1,
      expect.stringMatching(/verb request on accessroles\/secret.*roles for you: secrets, pair, free/),
    ]);
  });

  test('a lock on a user or a group stops everything, by the command and by kubectl', async () => {
    const open = isProxy && (await watch('eve', 'configmaps'));
    const added = await world.command('root', 'lock add --user sso:eve --message left --for 1h -o json');
    const [{ name, bridges }] = JSON.parse(added.stdout);
    expect(added.status).toBe(0);
    expect(bridges).toContainEqual(expect.objectContaining({ front, binds: true }));
    const listed = async () => (await world.command('root', 'lock list')).stdout;
    await expect.poll(listed, SLOWLY).toMatch(/user sso:eve +20\S+ +2 of 2 +left/);
    expect(await errorOf('eve', 'get --raw /api')).toMatch(
      new RegExp(`Forbidden.*AccessLock "${name}" until \\S+: left`),
    );
    if (open) expect(await open.ended).toContain(name);
    expect(await errorOf('dan', 'get --raw /api')).toBe('');
    expect((await world.command('root', 'lock remove --user sso:eve')).stdout).toContain(name);
    await expect.poll(() => errorOf('eve', 'get --raw /api'), SLOWLY).toBe('');

    await world.create('root', accessLock('temps', { group: 'sso:temps' }));
    await expect.poll(() => errorOf('dan', 'get --raw /api'), SLOWLY).toContain('AccessLock "temps"');
    await expect
      .poll(() => world.bridges[0].decisions.map(({ reason }) => reason))
      .toContain('locked by the AccessLock "temps"');
    await world.kubectl('root', 'patch accesslock temps --type merge -p {"spec":{"expires":"2020-01-01T00:00:00Z"}}');
    await expect.poll(() => errorOf('dan', 'get --raw /api'), SLOWLY).toBe('');
  });

  test("a lock on one service account token leaves the account's others", async () => {
    await world.cluster.kubectl('create serviceaccount robot');
    const mint = () => world.cluster.kubectl('create token robot');
    const [stolen, other] = [await mint(), await mint()];
    const errorWith = async (token) =>
      (await world.kubectlWith(await world.kubeconfigWith(token), 'get --raw /api')).stderr;
    expect((await world.command('root', `lock add --token-file ${save(`\uFEFF${stolen}\r\n`)}`)).status).toBe(0);
    await expect.poll(() => errorWith(stolen), SLOWLY).toContain('locked by');
    expect(await errorWith(other)).toBe('');
    expect((await world.command('root', `lock add --token-file ${save('opaque')}`)).stderr).toContain(
      'no token with an id',
    );
  });

  test("a lock on a certificate's holder works behind the webhook, and says that it does not behind the proxy", async () => {
    const kubeconfig = await world.cluster.kubeconfig({ username: 'thief' }, 'thief');
    const { status, stdout } = await world.command('root', `lock add --certificate ${world.cluster.dir}/pki/thief.crt`);
    const errorOfThief = async () => (await world.kubectlWith(kubeconfig, 'get --raw /api')).stderr;
    expect([status, stdout.includes('NOT STOPPED')]).toEqual(isProxy ? [1, true] : [0, false]);
    await expect.poll(errorOfThief, SLOWLY).toMatch(isProxy ? /^$/ : /locked by/);
  });

  test('a lock that would bind nobody, everybody or its maker is not passed off as working', async () => {
    const master = `${world.cluster.dir}/pki/boss.crt`;
    await world.cluster.kubeconfig({ username: 'boss', groups: ['system:masters'] }, 'boss');
    const [ofGroup, ofMaster] = await Promise.all(
      ['--group system:serviceaccounts:kube-system', `--certificate ${master}`].map((flags) =>
        world.command('root', `lock add ${flags}`),
      ),
    );
    expect(ofMaster).toMatchObject({ status: 1, stdout: expect.stringContaining('only a new CA revokes it') });
    if (!isProxy)
      expect(ofGroup).toMatchObject({
        status: 1,
        stdout: expect.stringMatching(/webhook +no +that identity is exempt/),
      });
    expect((await world.command('root', 'lock add --group sso:admins')).stderr).toContain('add --force');
    for (const spec of [
      { group: 'system:authenticated' },
      { credentialId: 'X509SHA256=00' },
      { user: 'a', group: 'b' },
      {},
    ])
      await expect(world.create('root', accessLock('bad', spec))).rejects.toThrow('is invalid');
  });

  test("prove's witness for the route grant gets the secret, and both agree once it is closed", async () => {
    const guarantee = {
      name: 'it',
      who: { users: ['sso:eve'] },
      alsoIn: ['sso:devs'],
      never: { actions: ['read'], apiGroups: [''], resources: ['secrets'] },
    };
    const judge = async (...more) => {
      const rbac = [packageFile('deploy/access/grants-rbac.yaml'), ...saveRbac(...RBAC, ...more)];
      const report = await prove(save({ guarantees: [guarantee] }), { config: world.bridges[0].configFile, rbac });
      return report.guarantees[0];
    };
    const asker = (...resourceNames) =>
      clusterRole('asker', rule('request', 'accessroles', { apiGroups: ['kube-auth-bridge.io'], resourceNames }));
    const [{ routes, commands }] = (await judge(asker('free'))).witnesses;
    expect(routes).toEqual(['grant']);
    const runWitness = async () => {
      const script = `kubectl() { ${kubernetes('kubectl')} --cache-dir ${world.cluster.dir}/cache "$@"; }; set -e\n${commands.join('\n')}`;
      const { stdout, stderr } = await run('bash', ['-c', script], {
        env: { KUBECONFIG: await world.kubeconfigOf('eve') },
      });
      return stdout + stderr;
    };
    expect(await runWitness()).toContain(btoa('swordfish'));

    await world.cluster.kubectl('delete accessrequest witness');
    await world.cluster.apply(asker('none'));
    expect([(await judge(asker('none'))).result, await runWitness()]).toEqual([
      'holds',
      expect.stringContaining('Forbidden'),
    ]);
    await world.cluster.apply(...RBAC);
  });

  // It comes last, since its clean-up ends the new process.
  test('a live grant and a lock survive a restart', async () => {
    await ask('free --for 1h');
    await world.create('root', accessLock('kept', { user: 'sso:eve' }));
    const [first] = world.bridges;
    await first.child.stop();
    await first.start();
    await first.ready();
    expect(await errorOf('eve', 'get --raw /api')).toContain('AccessLock "kept"');
    await expectGrant('ann', true);
  });
});

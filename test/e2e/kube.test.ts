import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { KubeClient } from '../../src/kubernetes/client/client.js';
import { EventRecorder } from '../../src/kubernetes/client/events.js';
import { Informer } from '../../src/kubernetes/client/informer.js';
import { createLog } from '../../src/support/log.js';
import { onCleanup } from '../support/cleanup.js';
import { startCluster } from '../support/cluster.js';
import { applyShipped, auditLog, bridgeSettings, startRelay } from '../support/kube.js';

const CONTROLLER = 'iam-identity-mapping';
const ACCOUNT = `system:serviceaccount:kube-auth-bridge:${CONTROLLER}`;
const resource = {
  apiVersion: 'iamauthenticator.k8s.aws/v1alpha1',
  kind: 'IAMIdentityMapping',
  plural: 'iamidentitymappings',
};
const PATH = `/apis/${resource.apiVersion}/${resource.plural}`;
const mapping = (name) => ({
  apiVersion: resource.apiVersion,
  kind: resource.kind,
  metadata: { name },
  spec: { arn: 'x', username: name },
});

function clientFor(settings, controller = CONTROLLER) {
  const lifetime = new AbortController();
  onCleanup(() => lifetime.abort());
  return new KubeClient(controller, { kubernetes: settings, log: createLog('silent'), signal: lifetime.signal });
}

const whoAmI = async (client) =>
  (await client.send({ method: 'POST', path: '/apis/authentication.k8s.io/v1/selfsubjectreviews', body: {} })).status
    .userInfo;
const credentialOf = async (client) => (await whoAmI(client)).extra['authentication.kubernetes.io/credential-id'][0];

describe('controllers on a real apiserver', () => {
  let cluster, audit, settings, admin;
  beforeAll(async () => {
    audit = auditLog();
    cluster = await startCluster(['--authorization-mode=RBAC', ...audit.flags]);
    await applyShipped(cluster, `${CONTROLLER}-crd`, `${CONTROLLER}-rbac`);
    settings = await bridgeSettings(cluster);
    admin = { kubeconfig: await cluster.kubeconfig({ username: 'root', groups: ['system:masters'] }) };
  });

  test('without a namespace a controller has the base credentials, and its name in the user agent', async () => {
    expect((await whoAmI(clientFor({ kubeconfig: settings.kubeconfig }, 'plain'))).username).toBe(
      'system:kube-auth-bridge',
    );
    await expect.poll(() => audit.entries().some(({ userAgent }) => userAgent.endsWith(' plain'))).toBe(true);
  });

  test('racing replicas create the namespace and the account, and keep no base credentials', async () => {
    const replicas = [1, 2, 3, 4].map(() => clientFor({ ...admin, serviceAccountNamespace: 'fresh' }, 'racer'));
    const users = await Promise.all(replicas.map(whoAmI));
    expect(users.map(({ username }) => username)).toEqual(Array(4).fill('system:serviceaccount:fresh:racer'));
    await expect(replicas[0].send({ path: '/api/v1/secrets' })).rejects.toMatchObject({ status: 403 });
  });

  test('the shipped RBAC gives the base user tokens for the controllers only', async () => {
    expect((await whoAmI(clientFor(settings))).username).toBe(ACCOUNT);
    await expect(whoAmI(clientFor(settings, 'default'))).rejects.toThrow(/kube-auth-bridge\/default: .*403/);
  });

  test('a token is renewed before it expires', async () => {
    const client = clientFor(settings);
    const first = await credentialOf(client);
    expect(await credentialOf(client)).toBe(first);
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 50 * 60_000 });
    onCleanup(() => vi.useRealTimers());
    expect(await credentialOf(client)).not.toBe(first);
  });

  test('a deleted account is made again after the 401', async () => {
    const client = clientFor({ ...admin, serviceAccountNamespace: 'default' }, 'doomed');
    const { uid } = await whoAmI(client);
    await cluster.kubectl('delete serviceaccount doomed');
    await expect.poll(async () => (await whoAmI(client)).uid, { interval: 250 }).not.toBe(uid);
  });

  test('a kubeconfig may name a token file', async () => {
    await cluster.kubectl('create serviceaccount filed');
    writeFileSync(join(cluster.dir, 'token.txt'), `${await cluster.kubectl('create token filed')}\n`);
    const kubeconfig = await cluster.kubeconfig({ token: 'x' });
    writeFileSync(kubeconfig, readFileSync(kubeconfig, 'utf8').replace('token: x', 'tokenFile: token.txt'));
    expect((await whoAmI(clientFor({ kubeconfig }))).username).toBe('system:serviceaccount:default:filed');
  });

  test('an informer follows changes, also across a cut and a silently dead connection', async () => {
    const relay = await startRelay(cluster);
    const problems = [];
    const informer = new Informer({
      client: clientFor(await bridgeSettings(cluster, relay)),
      resource,
      watchSeconds: 2,
      onChange: () => undefined,
      onProblem: (problem) => problems.push(problem),
    });
    const names = () => [...informer.objects.keys()].sort();
    informer.start();
    await expect.poll(() => informer.synced).toBe(true);
    await cluster.apply(mapping('a'), mapping('b'));
    await expect.poll(names).toEqual(['a', 'b']);

    relay.cut();
    await cluster.kubectl('delete iamidentitymapping a');
    await expect.poll(() => problems.at(-1)).toMatch(/cannot watch iamidentitymappings/);
    expect(names()).toEqual(['a', 'b']);
    relay.mend();
    await expect.poll(names).toEqual(['b']);
    await expect.poll(() => problems.at(-1)).toBeUndefined();

    relay.freeze();
    await cluster.kubectl('delete iamidentitymapping b');
    await expect.poll(names).toEqual([]);
    expect(problems.join()).toMatch(/did not finish its answer/);
  });

  test('a status is written only over the version that was seen', async () => {
    await cluster.apply(mapping('status'));
    const client = clientFor(settings);
    const object = await clientFor(admin).send({ path: `${PATH}/status` });
    expect(await client.patchStatus(resource, object, { canonicalARN: 'first' })).toBe(true);
    expect(await client.patchStatus(resource, object, { canonicalARN: 'second' })).toBe(false);
    expect(await cluster.kubectl('get iamidentitymapping status -o jsonpath={.status.canonicalARN}')).toBe('first');
  });

  test('repeats of an event fold into one, across replicas', async () => {
    await cluster.apply(mapping('noisy'));
    const object = await clientFor(admin).send({ path: `${PATH}/noisy` });
    for (const message of ['one', 'two', 'three']) {
      await new EventRecorder(clientFor(settings), resource).record(object, {
        type: 'Warning',
        reason: 'Odd',
        message,
      });
    }
    const { items } = JSON.parse(await cluster.kubectl('get events --field-selector reason=Odd -o json'));
    expect(items).toMatchObject([{ count: 3, message: 'three', involvedObject: { name: 'noisy' } }]);
  });
});

import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { packageFile } from '../../src/support/package-files.js';
import { runAws, serverFile } from '../plugins/aws-iam/harness.js';
import { startBridge } from '../support/bridge.js';
import { kubernetes, prepareCluster } from '../support/cluster.js';
import { CLUSTER_ID, iam, session, startSts } from '../support/fake-aws.js';
import { applyShipped, auditLog, bridgeSettings, startRelay } from '../support/kube.js';
import { run } from '../support/processes.js';
import { toolset } from '../support/toolsets.js';

const AWS_CLI = (await toolset('aws'))('aws');

const mapping = (name, spec, metadata = {}) => ({
  apiVersion: 'iamauthenticator.k8s.aws/v1alpha1',
  kind: 'IAMIdentityMapping',
  metadata: { name, ...metadata },
  spec,
});
const awsAuth = (data) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 'aws-auth', namespace: 'kube-system' },
  data,
});
const roles = (...names) => stringify(names.map((name) => ({ rolearn: iam(`role/${name}`), username: name })));

describe('aws-iam on a real apiserver', () => {
  let cluster, bridge, sts, relay, audit, readyAlone;
  const review = async (token) => (await bridge.authenticate(token)).user?.username ?? 'nobody';
  const nameOf = async (arn) => review(await sts.tokenFor(arn));
  /** A new token each time, since the apiserver keeps a login for 10 s. */
  const kubectlAs = async (arn) => {
    const kubectl = await cluster.as({ token: await sts.tokenFor(arn) });
    const { stdout, stderr } = await kubectl('auth whoami -o jsonpath={.status.userInfo.username}');
    return stdout || /Unauthorized/.exec(stderr)?.[0];
  };

  beforeAll(async () => {
    [cluster, sts, audit] = [await prepareCluster(), await startSts(), auditLog()];
    relay = await startRelay(cluster);
    const server = {
      backendMode: ['MountedFile', 'EKSConfigMap', 'CRD'],
      mapRoles: [{ rolearn: iam('role/cli'), username: 'cli:{{SessionName}}', groups: ['devs'] }],
    };
    bridge = await startBridge(
      {
        kubernetes: await bridgeSettings(cluster, relay),
        plugins: { aws: { builtin: 'aws-iam', timeout: '10s', config: { file: 'aws.yaml', stsEndpoint: sts.url } } },
        authentication: [{ plugin: 'aws' }],
        authorization: [],
      },
      { files: { 'aws.yaml': serverFile(server) }, ready: false },
    );
    readyAlone = { probe: await bridge.probe('/readyz'), login: await nameOf(session('cli')) };
    await cluster.start([...bridge.flags, ...audit.flags]);
    await applyShipped(cluster, 'iam-identity-mapping-crd', 'iam-identity-mapping-rbac', 'aws-auth-rbac');
    await bridge.ready();
  });

  test('before the apiserver existed, the bridge was not ready and answered from its file', () => {
    expect(readyAlone).toMatchObject({
      probe: { code: 503, text: expect.stringContaining('waiting') },
      login: 'cli:s',
    });
  });

  test('aws eks get-token logs kubectl in, for this cluster id only', async () => {
    const credentials = sts.credentialsFor(session('cli', 'ann@example.com'), {
      sessionToken: 'dummy/session+token==',
    });
    const env = {
      AWS_ACCESS_KEY_ID: credentials.accessKeyId,
      AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
      AWS_SESSION_TOKEN: credentials.sessionToken,
      AWS_EC2_METADATA_DISABLED: 'true',
      HOME: cluster.dir,
    };
    const whoAmI = async (name) => {
      const file = await cluster.kubeconfig({ token: 'replaced' });
      const kubeconfig = parse(readFileSync(file, 'utf8'));
      const args = ['eks', 'get-token', '--cluster-name', name, '--region', 'us-west-2', '--output', 'json'];
      kubeconfig.users[0].user = {
        exec: { apiVersion: 'client.authentication.k8s.io/v1beta1', command: AWS_CLI, args },
      };
      writeFileSync(file, stringify(kubeconfig));
      const flags = ['--kubeconfig', file, '--cache-dir', join(cluster.dir, 'cache')];
      return run(kubernetes('kubectl'), [...flags, 'auth', 'whoami', '-o', 'json'], { env });
    };
    expect(JSON.parse((await whoAmI(CLUSTER_ID)).stdout).status.userInfo).toMatchObject({
      username: 'cli:ann-example.com',
      groups: ['devs', 'system:authenticated'],
      extra: { canonicalArn: [iam('role/cli')] },
    });
    expect((await whoAmI('another-cluster')).stderr).toMatch(/Unauthorized/);
    await expect.poll(() => bridge.decisions.at(-1).reason).toMatch(/SignatureDoesNotMatch/);
  });

  test.each([
    ['an IAMIdentityMapping', mapping('dev', { arn: iam('role/dev'), username: 'dev' })],
    ['aws-auth', awsAuth({ mapRoles: roles('dev') })],
  ])('applying and deleting %s starts and ends a login, also while the watch is cut', async (_, object) => {
    const token = await sts.tokenFor(session('dev'));
    for (const isCut of [false, true]) {
      const change = async (verb) => {
        if (isCut) relay.cut();
        await cluster.kubectl(`${verb} -f -`, stringify(object));
        relay.mend();
      };
      await change('apply');
      await expect.poll(() => review(token)).toBe('dev');
      expect(await kubectlAs(session('dev'))).toBe('dev');
      await change('delete');
      await expect.poll(() => review(token)).toBe('nobody');
      expect(await kubectlAs(session('dev'))).toBe('Unauthorized');
    }
  });

  test('a mapping gets a status and events', async () => {
    const describeIt = () => cluster.kubectl('describe iamidentitymapping shown');
    await cluster.apply(mapping('shown', { arn: session('Shown'), username: 'shown' }));
    await expect.poll(describeIt).toMatch(/Canonical ARN: +\S+:role\/shown\n[^]*Normal +Synced/);
    await cluster.apply(mapping('shown', { arn: 'garbage', username: 'shown' }));
    await expect.poll(describeIt).toMatch(/Warning +Unusable.*garbage never matches/);
    expect(await describeIt()).not.toContain('Canonical ARN');
  });

  test('logins follow the spec, while the status is absent or stale', async () => {
    const grant = (verbs) =>
      cluster.kubectl([
        ...['patch', 'clusterrole', 'kube-auth-bridge:iam-identity-mapping', '--type=json', '-p'],
        JSON.stringify([{ op: 'replace', path: '/rules/1/verbs', value: verbs }]),
      ]);
    const status = () => cluster.kubectl('get iamidentitymapping spec -o jsonpath={.status.canonicalARN}');
    await grant(['get']);
    await cluster.apply(mapping('spec', { arn: iam('role/Spec'), username: 'spec' }));
    await expect.poll(() => nameOf(session('Spec'))).toBe('spec');
    expect(await status()).toBe('');
    await grant(['patch']);
    await expect.poll(status).toBe(iam('role/spec'));
    await grant(['get']);
    await cluster.apply(mapping('spec', { arn: 'garbage', username: 'spec' }));
    await expect.poll(() => nameOf(session('Spec'))).toBe('nobody');
    expect(await status()).toBe(iam('role/spec'));
    await grant(['patch']);
  });

  test('of two mappings for one ARN the newer counts, until its deletion starts', async () => {
    const spec = (username) => ({ arn: iam('role/twice'), username });
    await cluster.apply(
      mapping('twice-a', spec('a')),
      mapping('twice-b', spec('b'), { finalizers: ['example.com/f'] }),
    );
    await expect.poll(() => nameOf(session('twice'))).toBe('b');
    await cluster.kubectl('delete iamidentitymapping twice-b --wait=false');
    await expect.poll(() => nameOf(session('twice'))).toBe('a');
  });

  test('a typo in aws-auth keeps the last good list of that key only', async () => {
    const [admin, bob] = [session('admin'), iam('user/bob')];
    await cluster.apply(
      awsAuth({ mapRoles: roles('admin'), mapUsers: stringify([{ userarn: bob, username: 'bob' }]) }),
    );
    await expect.poll(() => nameOf(bob)).toBe('bob');

    await cluster.apply(awsAuth({ mapRoles: `${roles('admin')}- rolearn: [oops`, mapUsers: '[]' }));
    await expect.poll(() => nameOf(bob)).toBe('nobody');
    expect(await nameOf(admin)).toBe('admin');
    expect(await bridge.metric('reloads_total', { source: 'aws-auth', result: 'failure' })).toBe(1);
    await expect.poll(() => bridge.child.output).toMatch(/"error".*aws-auth mapRoles:3: not valid YAML/);

    const cold = await runAws({ backendMode: ['EKSConfigMap'] }, { kubernetes: await bridgeSettings(cluster) });
    await expect.poll(() => cold.state.ready).toBe(true);
    expect(await cold.nameOf(admin)).toBe('rejected');

    await cluster.apply(awsAuth({ mapRoles: `${roles('left')}- rolarn: ${iam('role/admin')}\n${roles('right')}` }));
    await expect.poll(() => nameOf(admin)).toBe('nobody');
    expect([await nameOf(session('left')), await nameOf(session('right'))]).toEqual(['left', 'right']);
  });

  test("aws-auth is read with the original's leniency, and with warnings", async () => {
    const mapRoles = [
      `- {rOlEaRn: "${iam('role/odd')}", username: odd, groups: admins}`,
      `- {rolearn: "${session('literal')}", username: literal}`,
      `- rolearn: ${iam('role/folded')}\n  username: folded\n  groups:\n  - a\n    - b`,
    ].join('\r\n');
    await cluster.apply(awsAuth({ mapRoles, mapUsers: '``', mapAccounts: '- 012345678901', mapGroups: '[]' }));
    await expect.poll(() => nameOf(session('odd'))).toBe('odd');
    expect(await nameOf(session('literal'))).toBe('nobody');
    expect(await nameOf(iam('root', '012345678901'))).toBe(iam('root', '012345678901'));
    for (const warning of [/groups: must be a list/, /names a session/, /is one name/, /mapGroups.* grants nothing/]) {
      await expect.poll(() => bridge.child.output).toMatch(warning);
    }
  });

  test('the sample objects apply and work', async () => {
    for (const name of ['aws-auth', 'iam-identity-mapping']) {
      await cluster.kubectl(['apply', '-f', packageFile('examples/aws-iam', `${name}.yaml`)]);
    }
    await expect.poll(() => nameOf(session('auditor', 'eve'))).toBe('auditor:eve');
    await expect.poll(() => nameOf(iam('user/break-glass'))).toBe('break-glass');
  });

  test('the audit log shows each controller under its own service account', () => {
    const users = (resource) => [
      ...new Set(
        audit.entries().flatMap((entry) => (entry.objectRef?.resource === resource ? entry.user.username : [])),
      ),
    ];
    const account = (name) => [`system:serviceaccount:kube-auth-bridge:${name}`];
    expect(users('configmaps')).toEqual(account('aws-auth'));
    expect(users('iamidentitymappings')).toEqual(account('iam-identity-mapping'));
    expect(users('events')).toEqual(account('iam-identity-mapping'));
    expect(users('serviceaccounts')).toEqual(['system:kube-auth-bridge']);
  });
});

import { chmodSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { startBridge } from '../support/bridge.js';
import { kubernetes, prepareCluster } from '../support/cluster.js';
import { CLUSTER_ID, iam, startSts } from '../support/fake-aws.js';
import {
  GITHUB_TOKEN,
  GITLAB_TOKEN,
  OID,
  startEntra,
  startGitHub,
  startGitLab,
  startOAuthProvider,
} from '../support/fake-logins.js';
import { authenticationConfig, startProvider } from '../support/oidc-provider.js';
import { run, runCli } from '../support/processes.js';
import { group, ldapToken, person, personDn, startSlapd } from '../support/slapd.js';
import { toolset } from '../support/toolsets.js';

const aws = (await toolset('aws'))('aws');

describe('real kubectl and a real apiserver', () => {
  let bridge, cluster, directory, sso, entraSso, oauth, sts;
  beforeAll(async () => {
    directory = await startSlapd([person('ann'), person('bob'), person('cy'), group('contractors', personDn('bob'))]);
    [sso, entraSso, oauth, sts] = await Promise.all([
      startProvider(),
      startProvider(),
      startOAuthProvider(),
      startSts(),
    ]);
    const apis = {
      github: await startGitHub(),
      gitlab: await startGitLab(),
      entra: await startEntra(),
      introspection: oauth,
    };
    const builtin = (name, config) => ({ builtin: name, config, timeout: '10s' });
    const deny = {
      effect: 'deny',
      groups: ['ldap:contractors'],
      verbs: ['*'],
      apiGroups: [''],
      resources: ['secrets'],
    };
    bridge = await startBridge(
      {
        plugins: {
          ...Object.fromEntries(Object.entries(apis).map(([name, { config }]) => [name, builtin(name, config)])),
          ldap: builtin('ldap', directory.config()),
          sso: builtin('oidc', { file: 'sso.yaml' }),
          azure: builtin('oidc', { file: 'azure.yaml' }),
          aws: builtin('aws-iam', { file: 'aws.yaml', stsEndpoint: sts.url, ec2Endpoint: sts.url }),
          local: builtin('static', { issuedTokens: 'issued.json', rules: 'rules.yaml' }),
        },
        authentication: [
          {
            plugin: 'sso',
            onFailure: 'skip',
            usernamePrefix: 'sso:',
            enrich: [{ plugin: 'ldap', groupPrefix: 'ldap:' }],
          },
          { plugin: 'azure', enrich: [{ plugin: 'entra', groupPrefix: 'entra:', completesGroups: true }] },
          ...['local', 'aws', 'github', 'gitlab', 'ldap', 'introspection'].map((plugin) => ({ plugin })),
        ],
        authorization: [{ plugin: 'local' }],
      },
      {
        files: {
          ...Object.assign({}, directory.files, ...Object.values(apis).map(({ files }) => files)),
          'sso.yaml': authenticationConfig(sso.entry()),
          'azure.yaml': authenticationConfig(entraSso.entry()),
          'aws.yaml': {
            clusterID: CLUSTER_ID,
            server: { mapUsers: [{ userarn: iam('user/ann'), username: 'aws-ann' }] },
          },
          'rules.yaml': { rules: [deny] },
        },
      },
    );
    cluster = await prepareCluster();
    await cluster.start(bridge.flags);
  });
  const userOf = ({ stdout, stderr }) => (stdout ? JSON.parse(stdout).status.userInfo : stderr);
  const inGroups = (username, ...groups) => ({ username, groups: [...groups, 'system:authenticated'] });

  test.each([
    ['ldap', () => ldapToken('BOB:pw'), inGroups('bob', 'contractors')],
    ['github', () => GITHUB_TOKEN, inGroups('Ann', 'acme:dev')],
    ['gitlab', () => GITLAB_TOKEN, inGroups('Ann', 'acme/dev')],
    ['introspection', () => oauth.issue(), inGroups('ann', 'dev')],
    ['entra', () => entraSso.token({ sub: OID, hasgroups: true }), inGroups(OID, 'entra:g-1', 'entra:g-2')],
  ])('log in with %s', async (_, tokenOf, user) => {
    expect(userOf(await (await cluster.as({ token: await tokenOf() }))('auth whoami -o json'))).toMatchObject(user);
  });

  const whoAmIWith = async (plugin, env = {}) => {
    const ca = join(cluster.dir, 'pki/ca.crt');
    const { stdout } = await runCli([
      'kubeconfig',
      '--config',
      bridge.configFile,
      '--for',
      plugin,
      '--server',
      cluster.url,
      '--ca',
      ca,
    ]);
    await bridge.write({ 'users/config': stdout });
    const flags = ['--kubeconfig', join(bridge.dir, 'users/config'), '--cache-dir', join(cluster.dir, 'cache')];
    const PATH = [join(bridge.dir, 'users'), dirname(kubernetes('kubectl')), dirname(aws), process.env.PATH].join(':');
    return userOf(
      await run(kubernetes('kubectl'), [...flags, 'auth', 'whoami', '-o', 'json'], {
        env: { PATH, HOME: bridge.dir, ...env },
      }),
    );
  };

  test('a kubeconfig with a token file works with a token from "token new"', async () => {
    const { stdout } = await runCli(['token', 'new', '--config', bridge.configFile, '--user', 'robot']);
    await bridge.write({ 'users/local.token': stdout });
    await expect
      .poll(async () => (await bridge.command('explain', '--token-file', join(bridge.dir, 'users/local.token'))).stdout)
      .toContain('AUTHENTICATED as');
    expect(await whoAmIWith('local')).toMatchObject(inGroups('robot'));
  });

  test('a kubeconfig for aws-iam works with the AWS CLI', async () => {
    const { accessKeyId, secretAccessKey } = sts.credentialsFor(iam('user/ann'));
    const env = {
      AWS_ACCESS_KEY_ID: accessKeyId,
      AWS_SECRET_ACCESS_KEY: secretAccessKey,
      AWS_DEFAULT_REGION: 'us-west-2',
    };
    expect(await whoAmIWith('aws', env)).toMatchObject({ username: 'aws-ann' });
  });

  test("a kubeconfig for oidc runs kubectl's oidc-login plugin with the issuer and the client", async () => {
    const credential = {
      apiVersion: 'client.authentication.k8s.io/v1beta1',
      kind: 'ExecCredential',
      status: { token: sso.token({ sub: 'ann' }) },
    };
    const args = `get-token --oidc-issuer-url=${sso.url} --oidc-client-id=k8s --oidc-extra-scope=groups --certificate-authority-data=`;
    await bridge.write({
      'users/kubectl-oidc_login': `#!/bin/sh\ncase "$*" in "${args}"*) echo '${JSON.stringify(credential)}';; esac\n`,
    });
    chmodSync(join(bridge.dir, 'users/kubectl-oidc_login'), 0o755);
    expect(await whoAmIWith('sso')).toMatchObject(inGroups('sso:ann'));
  });

  test('a deny on an LDAP group binds an OIDC user, whose login fails while the directory is down', async () => {
    await cluster.kubectl(
      'create clusterrolebinding all --clusterrole cluster-admin --user sso:ann --user sso:bob --user sso:cy',
    );
    const listSecrets = async (sub) => (await cluster.as({ token: sso.token({ sub }) }))('get secrets');
    await expect.poll(async () => (await listSecrets('ann')).status).toBe(0);
    expect((await listSecrets('bob')).stderr).toMatch(/Forbidden.*rules.yaml/);
    await directory.stop();
    expect((await listSecrets('cy')).stderr).toMatch(/logged in|Unauthorized/);
    expect(await bridge.authenticate(sso.token({ sub: 'cy' }))).toMatchObject({
      error: expect.stringContaining('ldap'),
    });
    await directory.start();
    await expect.poll(async () => (await listSecrets('cy')).status).toBe(0);
  });
});

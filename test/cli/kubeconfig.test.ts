import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { writeFiles } from '../../src/setup/write-files.js';
import { tempDir } from '../support/cleanup.js';
import { run, runCli } from '../support/processes.js';
import { toolset } from '../support/toolsets.js';

const kubernetes = await toolset('kubernetes');

/** Writing a kubeconfig calls no issuer. */
async function kubeconfig(args, flags = {}) {
  const dir = tempDir();
  const sso = { 'oidc-issuer-url': 'https://127.0.0.1:1', 'oidc-client-id': 'k8s', 'oidc-groups-claim': 'groups' };
  await writeFiles(dir, {
    'bridge.yaml': JSON.stringify({
      version: 1,
      proxy: { tls: { cert: 'a.crt', key: 'a.key' } },
      plugins: {
        sso: { builtin: 'oidc', config: { flags: { ...sso, ...flags } } },
        aws: { builtin: 'aws-iam', config: { file: 'aws.yaml' } },
      },
      authentication: [{ plugin: 'sso' }, { plugin: 'aws' }],
    }),
  });
  const common = ['kubeconfig', '-c', join(dir, 'bridge.yaml'), '--server', 'https://127.0.0.1:1'];
  const result = await runCli([...common, ...args.split(' ')]);
  return { ...result, dir, user: parse(result.stdout)?.users[0].user };
}

test.each([
  ['--for sso', {}, ['--oidc-extra-scope=groups']],
  ['--for sso --scope groups --grant device-code', {}, ['--oidc-extra-scope=groups', '--grant-type=device-code']],
  ['--for sso --no-groups-scope', {}, []],
  ['--for sso', { 'oidc-groups-claim': undefined }, []],
  ['--for sso', { 'oidc-issuer-url': 'https://login.microsoftonline.com/tenant/v2.0' }, []],
])('%s with %j gives kubelogin %j', async (args, flags, expected) => {
  expect((await kubeconfig(args, flags)).user.exec.args.slice(3)).toEqual(expected);
});

test.each(['sso', 'aws'])('--token-file takes the place of the command of %s', async (plugin) => {
  expect((await kubeconfig(`--for ${plugin} --token-file /run/token`)).user).toEqual({ tokenFile: '/run/token' });
});

test.each([
  ['--for sso --grant password', 2],
  ['--for sso --grant device-code --token-file token', 2],
  ['--for sso --token-file=', 2],
  ['--for aws --grant device-code', 1],
])('%s is refused', async (args, status) => {
  expect(await kubeconfig(args)).toMatchObject({ status, stdout: '' });
});

test('kubectl tells a user without kubelogin how to install it', async () => {
  const { dir, stdout } = await kubeconfig('--for sso');
  await writeFiles(dir, { config: stdout });
  const { stderr } = await run(kubernetes('kubectl'), ['--kubeconfig', join(dir, 'config'), 'get', '--raw', '/'], {
    env: { HOME: dir, PATH: join(kubernetes('kubectl'), '..') },
  });
  expect(stderr).toContain('kubectl krew install oidc-login');
});

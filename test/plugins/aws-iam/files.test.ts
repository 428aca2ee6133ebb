import { readFileSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { userToJson } from '../../../src/kubernetes/model/review-json.js';
import { loadDocument } from '../../../src/plugins/aws-iam/documents.js';
import { packageFile } from '../../../src/support/package-files.js';
import { onCleanup } from '../../support/cleanup.js';
import { ACCOUNT, CLUSTER_ID, iam, session } from '../../support/fake-aws.js';
import { runAws, serverFile } from './harness.js';

const [ANN, BOB] = [iam('user/ann'), iam('user/bob')];
const only = (userarn, username) => ({ mapUsers: [{ userarn, username }] });
const DYNAMIC = { backendMode: ['DynamicFile'], dynamicfilepath: 'dynamic.json' };
const dynamic = (content) => ({ 'dynamic.json': JSON.stringify(content) });

test('a file with a byte-order mark, CRLF, keys in any case and an unquoted account id loads', async () => {
  const lines = [
    `\ufeffCLUSTERid: ${CLUSTER_ID}`,
    '',
    'Server:',
    '  port: 21362',
    '  backendmode: File',
    '  MapUsers:',
  ];
  lines.push(`  - userARN: ${ANN}`, '    UserName: ann', '  mapaccounts: [012345678901]');
  const { nameOf, warnings } = await runAws(lines.join('\r\n'));
  expect(await nameOf(ANN)).toBe('ann');
  expect(await nameOf(iam('user/x', '012345678901'))).toBe(iam('user/x', '012345678901'));
  expect(warnings()).toBe('');
});

test('the sample file maps what its comments say', async () => {
  const aws = await runAws(readFileSync(packageFile('examples/aws-iam/aws-iam-authenticator.yaml'), 'utf8'));
  const options = { cluster: 'my-cluster' };
  expect(await aws.nameOf(session('AWSReservedSSO_Developer_0123456789abcdef', 'a@b'), options)).toBe('sso:a@b');
  expect(await aws.nameOf(session('ci', 'job7'), options)).toBe('ci:job7');
  expect(aws.warnings()).toBe('');
});

test.each([
  ['server: {}', /clusterID: is required/],
  [{ partition: 'azure' }, /aws.yaml:3: server.partition: must be one of aws, /],
  [{ backendMode: ['crd'] }, /"crd" is no back end/],
  [{ backendMode: [] }, /names no back end/],
  [{ backendMode: ['File', 'MountedFile'] }, /twice/],
  [{ backendMode: ['DynamicFile'] }, /set server.dynamicfilepath/],
  [{ mapUsers: [{ username: 'a' }] }, /aws.yaml:4: server.mapUsers\[0\]: has no userarn/],
  [only('ann', 'ann'), /userarn: is not the ARN/],
  [{ mapUsers: [{ userarn: ANN, username: 'a', groups: 'admins' }] }, /groups: must be a list/],
  [{ mapRoles: [{ rolearn: iam('role/a'), sso: {} }] }, /both/],
  [{ mapRoles: [{ sso: { permissionSetName: 'a*', accountID: ACCOUNT } }] }, /permissionSetName: must be/],
])('%j is refused', async (server, message) => {
  await expect(runAws(server)).rejects.toThrow(message);
});

test('a swap of links, as the kubelet does it, ends an unexpired token and changes the revision', async () => {
  const files = { 'v1.yaml': serverFile(only(ANN, 'ann')), 'v2.yaml': serverFile(only(BOB, 'bob')) };
  const aws = await runAws({}, { files });
  const link = (target) => {
    symlinkSync(target, join(aws.dir, 'next'));
    renameSync(join(aws.dir, 'next'), join(aws.dir, 'aws.yaml'));
  };
  const token = await aws.sts.tokenFor(ANN);
  link('v1.yaml');
  await expect.poll(async () => (await aws.authenticate(token)).user?.username).toBe('ann');
  const { revision } = aws.state;
  link('v2.yaml');
  await expect.poll(() => aws.state.revision).not.toBe(revision);
  expect((await aws.authenticate(token)).reason).toBe(`${ANN} is not mapped`);
  expect(aws.sts.requests).toHaveLength(1);
  expect(await aws.nameOf(BOB)).toBe('bob');
});

test.each([
  ['aws.yaml', only(ANN, 'ann'), {}],
  ['dynamic.json', DYNAMIC, dynamic(only(ANN, 'ann'))],
])('a broken %s keeps the last good state, and a deleted one grants nothing', async (name, server, files) => {
  const { nameOf, write, problems, dir } = await runAws(server, { files });
  await write({ [name]: '{"mapUsers": [' });
  await expect.poll(() => problems().join()).toContain(name);
  expect(await nameOf(ANN)).toBe('ann');
  rmSync(join(dir, name));
  await expect.poll(() => nameOf(ANN)).toBe('rejected');
  expect(problems()).toEqual([]);
});

test('in a strict dynamic file the id and the name must both match', async () => {
  const files = dynamic({
    mapUsers: [{ userarn: ANN, userid: 'AIDAEXAMPLE1', username: 'ann' }],
    mapRoles: [
      { rolearn: iam('role/team/ci'), userid: 'AROA1', username: 'ci' },
      { userid: 'AROA2', username: 'by-id' },
    ],
  });
  const { login, nameOf } = await runAws({ ...DYNAMIC, dynamicfileUserIDStrict: true }, { files });
  expect(userToJson((await login(ANN, { id: 'AIDAEXAMPLE1' })).user)).toMatchObject({
    uid: `aws-iam-authenticator:${ACCOUNT}:AIDAEXAMPLE1`,
    extra: { principalId: ['AIDAEXAMPLE1'], 'sigs.k8s.io/aws-iam-authenticator/principalId': ['AIDAEXAMPLE1'] },
  });
  expect(await nameOf(ANN, { id: 'AIDAEXAMPLE2' })).toBe('rejected');
  expect(await nameOf(iam('user/anna'), { id: 'AIDAEXAMPLE1' })).toBe('rejected');
  expect(await nameOf(session('ci'), { id: 'AROA1' })).toBe('ci');
  expect(await nameOf(session('any'), { id: 'AROA2' })).toBe('by-id');
});

test("an earlier back end's account hides a later mapping, and the order can be switched by a file", async () => {
  const server = { ...DYNAMIC, backendMode: ['MountedFile', 'DynamicFile'], dynamicBackendModePath: 'mode.json' };
  const aws = await runAws({ ...server, mapAccounts: [ACCOUNT] }, { files: dynamic(only(ANN, 'ann')) });
  expect(await aws.nameOf(ANN)).toBe(ANN);
  await aws.write({ 'mode.json': '{"backendMode": "DynamicFile MountedFile"}' });
  await expect.poll(() => aws.nameOf(ANN)).toBe('ann');
  rmSync(join(aws.dir, 'mode.json'));
  await expect.poll(() => aws.nameOf(ANN)).toBe(ANN);
});

test('mappings of a back end that is not in use grant nothing and are not logged', async () => {
  const aws = await runAws({ ...DYNAMIC, mapRoles: [{ rolearn: iam('role/p/q') }], ...only(ANN, 'ann') });
  expect(await aws.nameOf(ANN)).toBe('rejected');
  expect(aws.warnings()).toMatch(/not in use/);
  expect(JSON.stringify(aws.logs)).not.toContain('arn:');
});

test('until a watched back end has loaded, only those before it answer', async () => {
  vi.stubEnv('KUBERNETES_SERVICE_HOST', '');
  onCleanup(() => vi.unstubAllEnvs());
  const server = { ...DYNAMIC, backendMode: ['MountedFile', 'CRD', 'DynamicFile'], ...only(ANN, 'ann') };
  const { state, nameOf, write } = await runAws(server, { files: dynamic(only(BOB, 'bob')) });
  await expect.poll(() => state.message).toMatch(/waiting for the first list of CRD; .*kubeconfig/);
  expect(state.ready).toBe(false);
  expect(await nameOf(ANN)).toBe('ann');
  await expect(nameOf(BOB)).rejects.toMatchObject({ code: 'UNAVAILABLE' });

  await write({ 'aws.yaml': serverFile(DYNAMIC) });
  await expect.poll(() => [state.ready, state.message]).toEqual([true, '']);
  expect(await nameOf(BOB)).toBe('bob');
});

test('an empty mode file keeps the last good mode, so a back end that it turned off stays off', async () => {
  const server = {
    ...DYNAMIC,
    ...only(ANN, 'ann'),
    backendMode: ['MountedFile', 'DynamicFile'],
    dynamicBackendModePath: 'mode.json',
  };
  const aws = await runAws(server, { files: { ...dynamic({}), 'mode.json': '{"backendMode": "DynamicFile"}' } });
  expect(await aws.nameOf(ANN)).toBe('rejected');
  await aws.write({ 'mode.json': ' \r\n' });
  await expect.poll(() => aws.warnings()).toContain('mode.json: is empty');
  expect(await aws.nameOf(ANN)).toBe('rejected');
});

test('in aws-auth, the last of a repeated key counts, with a warning', async () => {
  const text = '- rolearn: arn:aws:iam::111122223333:role/dev\n  username: first\n  username: last\n';
  const { listed } = await loadDocument({ name: 'mapRoles', text, kind: 'mapRoles' }, new AbortController().signal);
  expect(JSON.stringify(listed)).toMatch(/"last".*mapRoles:3: the key on this line is given twice/);
});

import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { userToJson } from '../../../src/kubernetes/model/review-json.js';
import { Advice } from '../../../src/plugins/aws-iam/advice.js';
import { MappingTable, matchesGlob } from '../../../src/plugins/aws-iam/table.js';
import { ACCOUNT, iam, session } from '../../support/fake-aws.js';
import { runAws, serverFile } from './harness.js';

const OTHER = '444455556666';
const role = (name, username, groups) => ({ rolearn: iam(`role/${name}`), username, groups });

test("a role's login has the original's names, uid and extra", async () => {
  const groups = ['raw:{{SessionNameRaw}}', '{{AccessKeyID}}/{{AccessKeyID}}', '{{ SessionName }}'];
  const aws = await runAws({ mapRoles: [role('dEV', '{{AccountID}}:{{SessionName}}', groups)] });
  const arn = session('Dev', 'a@b@$&');
  expect(userToJson((await aws.login(arn, { id: 'AROA1' })).user)).toEqual({
    username: `${ACCOUNT}:a-b-$&`,
    uid: `aws-iam-authenticator:${ACCOUNT}:AROA1`,
    groups: ['raw:a@b@$&', 'KEY0/KEY0', '{{ SessionName }}'],
    extra: {
      arn: [arn],
      canonicalArn: [iam('role/Dev')],
      sessionName: ['a@b@$&'],
      accessKeyId: ['KEY0'],
      principalId: ['AROA1'],
      'sigs.k8s.io/aws-iam-authenticator/principalId': ['AROA1'],
    },
  });
  expect(aws.warnings()).toMatch(/aws.yaml:4: server.mapRoles\[0\]: \{\{ SessionName \}\} is no placeholder/);
});

test('roots, federated users, sessions and whole accounts can be mapped', async () => {
  const federated = `arn:aws:sts::${ACCOUNT}:federated-user/fay`;
  const { nameOf } = await runAws({
    mapRoles: [{ rolearn: session('ops', 'one'), username: 'ops' }],
    mapUsers: [
      { userarn: iam('root'), username: 'root' },
      { userarn: federated, username: 'fay{{SessionName}}' },
    ],
    mapAccounts: [OTHER],
  });
  expect(await nameOf(iam('root'))).toBe('root');
  expect(await nameOf(federated, { id: `${ACCOUNT}:fay` })).toBe('fay');
  expect(await nameOf(session('ops', 'another'))).toBe('ops');
  expect(await nameOf(session('Any', 's', OTHER))).toBe(iam('role/Any', OTHER));
  expect(await nameOf(session('Any'))).toBe('rejected');
});

test('a scrubbed account shows in no uid, extra, reason or warning', async () => {
  const aws = await runAws({ mapRoles: [role('a', 'admin'), role('p/b', 'b')], scrubbedAccounts: [ACCOUNT] });
  const [known, unknown] = [await aws.login(session('a')), await aws.login(session('b'))];
  expect(userToJson(known.user)).toEqual({ username: 'admin', uid: 'aws-iam-authenticator:administrative:admin' });
  expect(aws.warnings()).toMatch(/\[scrubbed\] never matches/);
  expect(JSON.stringify([known, unknown, aws.logs])).not.toContain(ACCOUNT);
});

test('a reserved prefix rejects a rendered username, in its own back end only, and no group', async () => {
  const { nameOf } = await runAws({
    mapRoles: [role('a', '{{SessionName}}', ['eks-group'])],
    reservedPrefixConfig: [
      { backendmode: 'MountedFile', usernamePrefixReserveList: ['', 'eks-'] },
      { backendmode: 'CRD', usernamePrefixReserveList: ['ann'] },
    ],
  });
  expect(await nameOf(session('a', 'eks-admin'))).toBe('rejected');
  expect(await nameOf(session('a', 'ann'))).toBe('ann');
});

test('reserved names draw one warning, with the line to add', async () => {
  const nodes = role('node', 'system:node:{{EC2PrivateDNSName}}', ['system:nodes', 'system:authenticated']);
  const { warnings } = await runAws({ mapRoles: [nodes, role('a', 'a', ['system:nodes'])] });
  expect(warnings()).toMatch(/^[^\n]* allowReserved: \["system:node:\*", "system:nodes"\]$/);
});

describe('role paths', () => {
  const mapRoles = [role('ci/runner', 'ci')];
  const config = { matchRolePaths: true };

  test('never match by default, and the warning names the entry', async () => {
    const { nameOf, warnings } = await runAws({ mapRoles });
    expect(await nameOf(session('runner', 'job7'))).toBe('rejected');
    expect(warnings()).toMatch(/aws.yaml:4: .*role\/ci\/runner never matches: .*matchRolePaths/);
  });

  test("match with matchRolePaths, but a user's path always counts", async () => {
    const { nameOf } = await runAws(
      { mapRoles, mapUsers: [{ userarn: iam('user/ops/ann'), username: 'ann' }] },
      { config },
    );
    expect(await nameOf(session('runner', 'job7'))).toBe('ci');
    expect(await nameOf(iam('user/ann'))).toBe('rejected');
    expect(await nameOf(iam('user/ops/ann'))).toBe('ann');
  });

  test('lose to an entry without a path', async () => {
    const { nameOf } = await runAws({ mapRoles: [role('runner', 'plain'), ...mapRoles] }, { config });
    expect(await nameOf(session('runner'))).toBe('plain');
  });
});

describe('wildcards', () => {
  const callers = [session('dev-web'), session('prod-web'), session('dev-web', 's', OTHER), session('dev-db')];
  const mapRoles = [
    role('dev-db', 'exact'),
    role('dev-*', 'dev'),
    { rolearn: iam('role/*', '*'), username: 'any-account' },
    { rolearn: `arn:*:iam::${ACCOUNT}:role/*`, username: 'any-partition' },
  ];

  test('match nothing by default', async () => {
    const { nameOf, warnings } = await runAws({ mapRoles });
    expect(await Promise.all(callers.map((arn) => nameOf(arn)))).toEqual(['rejected', 'rejected', 'rejected', 'exact']);
    expect(warnings()).toMatch(/dev-\* never matches: .*rolePatterns/);
  });

  test('match with rolePatterns, after exact entries, and never for an account or partition', async () => {
    const { nameOf, warnings } = await runAws({ mapRoles }, { config: { rolePatterns: true } });
    expect(await Promise.all(callers.map((arn) => nameOf(arn)))).toEqual(['dev', 'rejected', 'rejected', 'exact']);
    expect(warnings().match(/mapRoles\[\d\](?=.*never matches)/g)).toEqual(['mapRoles[2]', 'mapRoles[3]']);
  });

  test('mean what a regular expression would', () => {
    const text = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 7 });
    const agrees = (glob, name) => matchesGlob(glob, name) === new RegExp(`^${glob.replaceAll('*', '.*')}$`).test(name);
    fc.assert(fc.property(text('a', 'b', '*'), text('a', 'b'), agrees), { numRuns: 5000 });
  });
});

test.each([undefined, 'aws'])('a permission set matches its own role only, with partition %s', async (partition) => {
  const sso = { permissionSetName: 'Admin', accountID: ACCOUNT, partition };
  const { nameOf } = await runAws({ mapRoles: [{ sso, username: 'admin' }] });
  expect(await nameOf(session('AWSReservedSSO_Admin_0123456789abcdef'))).toBe('admin');
  expect(await nameOf(session('AWSReservedSSO_Admin_ReadOnly_0123456789abcdef'))).toBe('rejected');
  expect(await nameOf(session('AWSReservedSSO_Admin_0123456789abcdef', 's', OTHER))).toBe('rejected');
});

test('of two entries for one ARN the later counts, until it is removed', async () => {
  const mapRoles = [role('admins', 'op', ['system:masters']), role('admins', 'dev', ['devs'])];
  const { login, nameOf, write, warnings } = await runAws({ mapRoles });
  expect((await login(session('admins'))).user).toMatchObject({ username: 'dev', groups: ['devs'] });
  expect(warnings()).toMatch(/mapRoles\[1\]: .* is mapped more than once.*"dev"/);
  await write({ 'aws.yaml': serverFile({ mapRoles: mapRoles.slice(0, 1) }) });
  await expect.poll(() => nameOf(session('admins'))).toBe('op');
});

test('IAM groups grant nothing, and draw warnings', async () => {
  const { nameOf, warnings } = await runAws({
    mapGroups: [{ grouparn: iam('group/devs'), username: 'dev' }],
    mapUsers: [{ userarn: iam('group/devs'), username: 'dev' }],
  });
  expect(await nameOf(iam('user/devs'))).toBe('rejected');
  expect(warnings()).toMatch(/mapGroups: grants nothing[^]*group\/devs never matches/);
});

test('an entry with no username rejects, and does not fall through to its account', async () => {
  const { nameOf, warnings } = await runAws({ mapRoles: [role('a')], mapAccounts: [ACCOUNT] });
  expect(await nameOf(session('a'))).toBe('rejected');
  expect(warnings()).toMatch(/has no username/);
});

test('only the names that the guard would refuse are warned of, where the host can tell', () => {
  const setWarnings = vi.fn();
  const refusedNames = (_, groups) => groups.filter((group) => group !== 'system:nodes');
  const advice = new Advice({ refusedNames }, 'source');
  const value = {
    list: 'role',
    arn: iam('role/a'),
    username: 'a',
    groups: ['system:nodes', 'system:masters'],
    rank: '',
  };
  advice.place(new MappingTable({ canonicalize: true }), { mapping: value, place: '' });
  advice.publish({ setWarnings }, new Set());
  expect(setWarnings.mock.calls).toEqual([[[expect.stringMatching(/allowReserved: \["system:masters"\]$/)]]]);
});

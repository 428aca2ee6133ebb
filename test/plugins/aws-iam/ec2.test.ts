import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { ACCOUNT, iam, session, startEc2 } from '../../support/fake-aws.js';
import { runAws } from './harness.js';

const mapRoles = [{ rolearn: iam('role/node'), username: 'system:node:{{EC2PrivateDNSName}}' }];
const instance = (number) => `i-${String(number).padStart(17, '0')}`;

beforeAll(() => {
  vi.stubEnv('AWS_PROFILE', undefined);
  vi.stubEnv('AWS_REGION', 'us-west-2');
  vi.stubEnv('AWS_ACCESS_KEY_ID', 'SERVERKEY');
  vi.stubEnv('AWS_SECRET_ACCESS_KEY', 'dummy');
});
afterAll(() => vi.unstubAllEnvs());

async function runWithEc2(names, server = {}) {
  const ec2 = await startEc2(names);
  const aws = await runAws({ mapRoles, ...server }, { config: { ec2Endpoint: ec2.url } });
  return { ...aws, ec2, nodeName: (id) => aws.nameOf(session('node', id)) };
}

test('names are fetched in batches and kept, and an unknown instance fails alone', async () => {
  const names = new Map(Array.from({ length: 120 }, (_, number) => [instance(number), `ip-${number}.internal`]));
  const { ec2, nodeName } = await runWithEc2(names, { ec2DescribeInstancesQps: 2 });
  const unknown = nodeName(instance(999)).catch((error) => error.code);
  expect(await Promise.all([...names.keys()].map(nodeName))).toEqual(
    [...names.values()].map((name) => `system:node:${name}`),
  );
  expect(await unknown).toBe('UNAVAILABLE');
  const calls = ec2.requests.length;
  expect(calls).toBeLessThan(20);
  await nodeName(instance(7));
  expect(ec2.requests).toHaveLength(calls);
});

test('an empty name is a failure and is not kept', async () => {
  const names = new Map([['i-12345678', '']]);
  const { nodeName } = await runWithEc2(names);
  await expect(nodeName('i-12345678')).rejects.toMatchObject({ code: 'UNAVAILABLE' });
  names.set('i-12345678', 'late.internal');
  expect(await nodeName('i-12345678')).toBe('system:node:late.internal');
});

test('a session name that is no instance id is rejected with no call', async () => {
  const { ec2, nodeName } = await runWithEc2(new Map());
  for (const name of ['ann', 'i-123456789', 'i-1234567*']) expect(await nodeName(name)).toBe('rejected');
  expect(ec2.requests).toEqual([]);
});

test('the configured role is assumed, with the source headers', async () => {
  const [roleArn, sourceARN] = [iam('role/describer'), `arn:aws:eks:us-west-2:${ACCOUNT}:cluster/c`];
  const server = { ec2DescribeInstancesRoleARN: roleArn, sourceARN };
  const { sts, ec2, nodeName } = await runWithEc2(new Map([[instance(1), 'one']]), server);
  expect(await nodeName(instance(1))).toBe('system:node:one');
  const assume = sts.requests.find(({ form }) => form.get('RoleArn') === roleArn);
  expect(assume.headers).toMatchObject({ 'x-amz-source-arn': sourceARN, 'x-amz-source-account': ACCOUNT });
  expect(ec2.requests[0].headers.authorization).toContain('Credential=ASSUMED/');
});

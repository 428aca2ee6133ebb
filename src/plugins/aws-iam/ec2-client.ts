import { DescribeInstancesCommand, EC2Client } from '@aws-sdk/client-ec2';
import { fromTemporaryCredentials } from '@aws-sdk/credential-providers';
import { ConnectionPool } from '../../net/connection-pool.js';
import { loadTls } from '../../net/tls-files.js';

const TIMEOUT_MS = 5000;
const MAX_ATTEMPTS = 4;
const ROLE_SECONDS = 3600;

export interface Ec2Access {
  ec2Endpoint: string | undefined;
  stsEndpoint: string | undefined;
  roleArn: string | undefined;
  sourceArn: string | undefined;
}

export interface InstanceDirectory {
  /** Private DNS names by instance id, for the instances that exist and have one. */
  describe(ids: string[]): Promise<Map<string, string>>;
  close(): void;
}

type RoleOptions = Parameters<typeof fromTemporaryCredentials>[0];

/** Lets the role's trust policy test for whom it is being assumed. */
function sourceHeaders(sourceArn: string): NonNullable<RoleOptions['clientPlugins']>[number] {
  const headers = { 'x-amz-source-arn': sourceArn, 'x-amz-source-account': sourceArn.split(':')[4] ?? '' };
  return {
    applyToStack: (stack) =>
      stack.add(
        (next) => (call) => {
          const { request } = call;
          if (request instanceof Object && 'headers' in request && request.headers instanceof Object) {
            Object.assign(request.headers, headers);
          }
          return next(call);
        },
        { step: 'build' },
      ),
  };
}

/** The region and the credentials come from the AWS SDK's usual sources. */
export async function openDirectory({
  ec2Endpoint,
  stsEndpoint,
  roleArn,
  sourceArn,
}: Ec2Access): Promise<InstanceDirectory> {
  const { agents } = new ConnectionPool({ tls: (await loadTls({ ca: process.env.AWS_CA_BUNDLE })).pem });
  const requestHandler = {
    httpAgent: agents.http,
    httpsAgent: agents.https,
    connectionTimeout: TIMEOUT_MS,
    requestTimeout: TIMEOUT_MS,
    throwOnRequestTimeout: true,
  };
  const credentials = roleArn
    ? fromTemporaryCredentials({
        params: { RoleArn: roleArn, RoleSessionName: 'kube-auth-bridge', DurationSeconds: ROLE_SECONDS },
        clientConfig: { endpoint: stsEndpoint, requestHandler, maxAttempts: MAX_ATTEMPTS },
        clientPlugins: sourceArn ? [sourceHeaders(sourceArn)] : [],
      })
    : undefined;
  const client = new EC2Client({ endpoint: ec2Endpoint, credentials, requestHandler, maxAttempts: MAX_ATTEMPTS });
  return {
    async describe(ids) {
      // With InstanceIds, one unknown id would fail the whole batch.
      const command = new DescribeInstancesCommand({ Filters: [{ Name: 'instance-id', Values: ids }] });
      const { Reservations = [] } = await client.send(command, { abortSignal: AbortSignal.timeout(TIMEOUT_MS) });
      const names = new Map<string, string>();
      for (const { InstanceId, PrivateDnsName } of Reservations.flatMap(({ Instances = [] }) => Instances)) {
        if (InstanceId && PrivateDnsName) names.set(InstanceId, PrivateDnsName);
      }
      return names;
    },
    close: () => client.destroy(),
  };
}

import { PARTITION_NAMES } from './partitions.js';

export interface Principal {
  /** The canonical ARN, in the case that it came in. */
  arn: string;
  partition: string;
  account: string;
  /** For a role: its name, without any path. */
  roleName?: string | undefined;
}

/** Reads the ARN of a role, session, user, federated user or account root. Undefined for anything else. */
export function parsePrincipal(arn: string): Principal | undefined {
  const match = /^arn:([^:]*):(iam|sts):[^:]*:([^:]*):(.*)$/s.exec(arn);
  const [, partition = '', service, account = '', resource = ''] = match ?? [];
  if (!PARTITION_NAMES.includes(partition)) return undefined;
  const [type, ...names] = resource.split('/');
  if (service === 'sts' && type === 'assumed-role' && names.length >= 2) {
    const role = `arn:${partition}:iam::${account}:role/${names.slice(0, -1).join('/')}`;
    return { arn: role, partition, account, roleName: names.at(-2) };
  }
  const isKnown = service === 'sts' ? type === 'federated-user' : type === 'role' || type === 'user' || type === 'root';
  return isKnown ? { arn, partition, account, roleName: type === 'role' ? names.at(-1) : undefined } : undefined;
}

/** The ARN as it follows from an answer of STS, which leaves out the path of a role, though not that of a user. */
export function withoutRolePath({ arn, partition, account, roleName }: Principal): string {
  return roleName === undefined ? arn : `arn:${partition}:iam::${account}:role/${roleName}`;
}

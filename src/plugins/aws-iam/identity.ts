import type { Identity } from '../../sdk/answers.js';
import type { Mapping } from './mapping.js';
import { Rejection } from '../rejection.js';
import type { Caller } from './sts.js';

const EC2_NAME = '{{EC2PrivateDNSName}}';

/** In the order in which the original fills them in. */
const PLACEHOLDERS = new Map<string, (caller: Caller, ec2Name: string) => string>([
  [EC2_NAME, (_, ec2Name) => ec2Name],
  ['{{AccountID}}', ({ accountId }) => accountId],
  ['{{SessionName}}', ({ sessionName }) => sessionName.replaceAll('@', '-')],
  ['{{SessionNameRaw}}', ({ sessionName }) => sessionName],
  ['{{AccessKeyID}}', ({ accessKeyId }) => accessKeyId],
]);

export type Names = Pick<Mapping, 'username' | 'groups'>;

export function findUnknownPlaceholder(template: string): string | undefined {
  return template.match(/\{\{[^{}]*\}\}/g)?.find((placeholder) => !PLACEHOLDERS.has(placeholder));
}

/** Fills in the placeholders of a mapping. */
export async function renderNames(
  { username, groups }: Names,
  caller: Caller,
  findEc2Name: (instanceId: string) => Promise<string>,
): Promise<Names> {
  let ec2Name = '';
  if ([username, ...groups].some((template) => template.includes(EC2_NAME))) {
    if (!/^i-(\w{8}|\w{17})$/.test(caller.sessionName)) {
      throw new Rejection(`the mapping uses ${EC2_NAME}, but the session name is no instance id`);
    }
    ec2Name = await findEc2Name(caller.sessionName);
  }
  const render = (template: string): string => {
    let text = template;
    for (const [placeholder, valueOf] of PLACEHOLDERS)
      text = text.replaceAll(placeholder, () => valueOf(caller, ec2Name));
    return text;
  };
  return { username: render(username), groups: groups.map(render) };
}

/** With the uid and the extra of the original, whose keys have mixed case. */
export function toIdentity(names: Names, caller: Caller, isScrubbed: boolean): Identity {
  if (isScrubbed) return { ...names, uid: `aws-iam-authenticator:administrative:${names.username}` };
  return {
    ...names,
    uid: `aws-iam-authenticator:${caller.accountId}:${caller.userId}`,
    extra: {
      arn: [caller.rawArn],
      canonicalArn: [caller.principal.arn],
      sessionName: [caller.sessionName],
      accessKeyId: [caller.accessKeyId],
      principalId: [caller.userId],
      'sigs.k8s.io/aws-iam-authenticator/principalId': [caller.userId],
    },
  };
}

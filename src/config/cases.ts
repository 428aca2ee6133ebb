import * as z from 'zod';
import type { AuthenticateRequest } from '../../gen/kubeauth/plugin/v1/authenticator.js';
import type { AuthorizeRequest } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';
import { readText } from '../files/read.js';
import { nonEmpty, strictObject } from '../files/schema.js';
import { YamlFile } from '../files/yaml-file.js';
import { RESULTS } from '../review/results.js';
import { toUserInfo } from '../sdk/answers.js';

const text = z.string().default('');
const texts = z.array(z.string());
const selector = z.array(strictObject({ key: nonEmpty, operator: nonEmpty, values: texts.default([]) })).default([]);

const caseSchema = strictObject({
  name: nonEmpty.optional(),
  cluster: nonEmpty.optional(),
  token: nonEmpty.optional(),
  audiences: texts.default([]),
  user: z.string().optional(),
  uid: z.string().optional(),
  groups: texts.optional(),
  extra: z.record(z.string(), texts).optional(),
  resource: strictObject({
    verb: z.string(),
    apiGroup: text,
    apiVersion: text,
    resource: z.string(),
    subresource: text,
    namespace: text,
    name: text,
    labelSelector: selector,
    fieldSelector: selector,
  }).optional(),
  nonResource: strictObject({ verb: z.string(), path: z.string() }).optional(),
  expect: z.enum([...RESULTS.authorize, ...RESULTS.authenticate]),
  reason: z.string().optional(),
}).superRefine(({ token, resource, nonResource, expect }, context) => {
  if ([token, resource, nonResource].filter(Boolean).length !== 1)
    return context.addIssue('needs exactly one of token, resource and nonResource');
  const possible: readonly string[] = RESULTS[token ? 'authenticate' : 'authorize'];
  if (!possible.includes(expect))
    context.addIssue({ code: 'custom', path: ['expect'], message: `write one of ${possible.join(', ')}` });
});

const fileSchema = strictObject({ cases: z.array(caseSchema).min(1, 'has no case; add one') });

export interface Observed {
  result: string;
  reason: string;
  user?:
    { username: string; uid: string; groups: string[]; extra: Iterable<[string, { values: string[] }]> } | undefined;
}

export interface Case {
  name: string;
  /** file:line */
  place: string;
  expect: string;
  question: { authenticate: AuthenticateRequest } | { authorize: AuthorizeRequest & { user: UserInfo } };
  /** How the answer differs from what the case expects, if it does. */
  findMismatch(observed: Observed): string | undefined;
}

function findMismatch(written: z.output<typeof caseSchema>, { result, reason, user }: Observed): string | undefined {
  const differs = (what: string, expected: unknown, actual: unknown): string | undefined =>
    expected === undefined || JSON.stringify(expected) === JSON.stringify(actual)
      ? undefined
      : `expected ${what} ${JSON.stringify(expected)}, got ${JSON.stringify(actual)}`;
  if (result !== written.expect) return `expected ${written.expect}, got ${result}${reason && ` (${reason})`}`;
  if (!reason.includes(written.reason ?? '')) return differs('a reason with', written.reason, reason);
  if (!written.token) return undefined;
  return (
    differs('user', written.user, user?.username) ??
    differs('uid', written.uid, user?.uid) ??
    differs('groups', written.groups?.toSorted(), user?.groups.toSorted()) ??
    differs(
      'extra',
      written.extra && Object.entries(written.extra).sort(),
      [...(user?.extra ?? [])].map(([key, { values }]) => [key, values]).sort(),
    )
  );
}

/** Reads the expected verdicts that `check --cases` and `plugin test --cases` share. */
export async function loadCases(file: string): Promise<Case[]> {
  const yaml = new YamlFile(file, await readText(file));
  return yaml.parse(fileSchema).cases.map((written, index) => {
    const { token, audiences, user: username = '', uid, groups, extra, resource, nonResource } = written;
    const requestId = `case-${index + 1}`;
    const common = { requestId, ...(written.cluster && { cluster: written.cluster }) };
    return {
      name: written.name ?? requestId,
      place: `${file}:${yaml.lineOf(['cases', index])}`,
      expect: written.expect,
      question: token
        ? { authenticate: { ...common, token, audiences } }
        : { authorize: { ...common, user: toUserInfo({ username, uid, groups, extra }), resource, nonResource } },
      findMismatch: (observed) => findMismatch(written, observed),
    };
  });
}

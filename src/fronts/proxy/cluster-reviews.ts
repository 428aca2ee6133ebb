/** The two questions that the proxy puts to the apiserver under its own name. */
import type { IncomingMessage } from 'node:http';
import * as z from 'zod';
import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import { accessSpecToJson } from '../../kubernetes/model/review-json.js';
import type { Attributes } from '../../kubernetes/model/target.js';
import type { KubeconfigClient } from '../../net/kubeconfig-client.js';
import { readBody } from '../../net/read-body.js';
import { messageOf } from '../../support/errors.js';
import { parseJson } from '../../support/json.js';
import { cleanText, DEFAULT_REASON_BYTES } from '../../support/text.js';
import { Refusal } from './refusal.js';

const TIMEOUT_MS = 10_000;
const MAX_REPLY_BYTES = 4 * 1024 * 1024;

const texts = z.array(z.string());
const user = z.object({
  username: z.string().min(1),
  uid: z.string().default(''),
  groups: texts.default([]),
  extra: z.record(z.string(), texts).default({}),
});
const tokenStatus = z.union([
  z.object({ authenticated: z.literal(true), user }),
  z.object({ authenticated: z.literal(false).optional() }),
]);
const accessStatus = z.object({ allowed: z.boolean(), reason: z.string().default('') });

async function post<Status>(
  upstream: KubeconfigClient,
  review: { apiVersion: string; kind: string; spec: object },
  status: z.ZodType<Status>,
  secret?: string,
): Promise<Status> {
  const body = Buffer.from(JSON.stringify(review));
  let timer: NodeJS.Timeout | undefined;
  try {
    const request = await upstream.request({
      method: 'POST',
      target: `/apis/${review.apiVersion}/${review.kind.toLowerCase()}s`,
      headers: { 'content-type': 'application/json', accept: 'application/json', 'content-length': body.length },
    });
    timer = setTimeout(() => request.destroy(new Error(`no answer within ${TIMEOUT_MS} ms`)), TIMEOUT_MS);
    const reply = await new Promise<IncomingMessage>((resolve, reject) => {
      request.on('response', resolve).on('error', reject).end(body);
    });
    const text = await readBody(reply, MAX_REPLY_BYTES);
    if (reply.statusCode !== 201 && reply.statusCode !== 200)
      throw new Error(`it answered ${reply.statusCode}: ${text}`);
    return z.object({ status }).parse(parseJson(text)).status;
  } catch (error) {
    const detail = cleanText(messageOf(error), DEFAULT_REASON_BYTES, secret);
    throw new Refusal(502, `the apiserver did not answer the proxy's ${review.kind}`, detail);
  } finally {
    clearTimeout(timer);
  }
}

/** Whose token this is, by the cluster's own authenticators. */
export async function reviewToken(upstream: KubeconfigClient, token: string): Promise<UserInfo | undefined> {
  const review = { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenReview', spec: { token } };
  const status = await post(upstream, review, tokenStatus, token);
  if (!status.authenticated) return undefined;
  return {
    ...status.user,
    extra: new Map(Object.entries(status.user.extra).map(([key, values]) => [key, { values }])),
  };
}

/** Whether the cluster's own authorizers, usually RBAC, allow it. */
export function reviewAccess(
  upstream: KubeconfigClient,
  caller: UserInfo,
  attributes: Attributes,
): Promise<z.output<typeof accessStatus>> {
  const spec = accessSpecToJson({ requestId: '', user: caller, ...attributes }, 'groups');
  return post(upstream, { apiVersion: 'authorization.k8s.io/v1', kind: 'SubjectAccessReview', spec }, accessStatus);
}

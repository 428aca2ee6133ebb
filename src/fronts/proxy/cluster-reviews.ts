/** The two questions that the proxy puts to the apiserver under its own name. */
import type { AuthorizeRequest } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import {
  accessReviewToJson,
  type AccessStatus,
  pathOfReview,
  readAccessStatus,
  readTokenStatus,
  type Review,
  tokenReviewToJson,
} from '../../kubernetes/model/review-json.js';
import type { KubeconfigClient } from '../../net/kubeconfig-client.js';
import { messageOf } from '../../support/errors.js';
import { parseJson } from '../../support/json.js';
import { cleanText, DEFAULT_REASON_BYTES } from '../../support/text.js';
import { CredentialRefusal, Refusal } from './refusal.js';

const TIMEOUT_MS = 10_000;
const MAX_REPLY_BYTES = 4 * 1024 * 1024;

async function post<Status>(
  upstream: KubeconfigClient,
  review: Review,
  read: (body: unknown) => Status,
  secret?: string,
): Promise<Status> {
  try {
    const { status, text } = await upstream.postJson(pathOfReview(review), review, {
      timeoutMs: TIMEOUT_MS,
      maxBytes: MAX_REPLY_BYTES,
    });
    if (status === 401) throw new CredentialRefusal();
    if (status !== 201 && status !== 200) throw new Error(`it answered ${status}: ${text}`);
    const body = parseJson(text);
    if (!(body instanceof Object && 'status' in body)) throw new Error('its answer has no status');
    return read(body);
  } catch (error) {
    if (error instanceof CredentialRefusal) throw error;
    const detail = cleanText(messageOf(error), DEFAULT_REASON_BYTES, secret);
    throw new Refusal(502, `the apiserver did not answer the proxy's ${review.kind}`, detail);
  }
}

/** Whose token this is, by the cluster's own authenticators. */
export async function reviewToken(upstream: KubeconfigClient, token: string): Promise<UserInfo | undefined> {
  const { user } = await post(upstream, tokenReviewToJson('v1', { token }), readTokenStatus, token);
  return user?.username ? user : undefined;
}

/** Whether the cluster's own authorizers, usually RBAC, allow it. */
export function reviewAccess(upstream: KubeconfigClient, question: AuthorizeRequest): Promise<AccessStatus> {
  return post(upstream, accessReviewToJson('v1', question), readAccessStatus);
}

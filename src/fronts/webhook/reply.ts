import { describeFailure, type Decision, type Failure, type Questions } from '../../engine/decision.js';
import type { ReviewRole } from '../../review/results.js';

export interface Reply {
  status: number;
  body: string;
}

/** One role's review, between the apiserver's JSON and the contract. */
export interface ReviewCodec<Role extends ReviewRole> {
  role: Role;
  /** The `kind` of the Kubernetes object, which also names the review's span. */
  objectKind: string;
  /** Throws a MalformedReview. */
  decode(body: string, requestId: string): { apiVersion: string; request: Questions[Role] };
  encode(apiVersion: string, decision: Decision<Role>): Reply;
}

/** None of these makes the apiserver retry. */
const REASONS = {
  400: 'BadRequest',
  404: 'NotFound',
  405: 'MethodNotAllowed',
  408: 'BadRequest',
  413: 'RequestEntityTooLarge',
  503: 'ServiceUnavailable',
} as const;

/** The apiserver shows any other error body as "unknown". */
export function statusReply(code: keyof typeof REASONS, message: string): Reply {
  const status = {
    kind: 'Status',
    apiVersion: 'v1',
    metadata: {},
    status: 'Failure',
    message: `kube-auth-bridge: ${message}`,
    reason: REASONS[code],
    code,
  };
  return { status: code, body: JSON.stringify(status) };
}

export function failureText(failure: Failure, requestId: string): string {
  return `${describeFailure(failure)}; request id ${requestId}`;
}

import type { Verdict } from '../engine/review.js';

export interface Reply {
  status: number;
  body: string;
}

/** One kind of review, between the apiserver's JSON and the contract. */
export interface ReviewCodec<Request> {
  /** Throws a MalformedReview. */
  decode(body: string, requestId: string): { apiVersion: string; request: Request };
  encode(apiVersion: string, request: Request, verdict: Verdict): Reply;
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

/** End users see this, anonymous ones included, so a plugin's own words stay in the log. */
export function failureText({ plugin, cause, reason }: Verdict, requestId: string): string {
  return `${plugin ? `plugin "${plugin}" failed (${cause})` : reason}; request id ${requestId}`;
}

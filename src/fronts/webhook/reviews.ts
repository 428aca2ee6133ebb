/** The two reviews, between the apiserver's JSON and the engine. */
import type { AuthenticateRequest } from '../../../gen/kubeauth/plugin/v1/authenticator.js';
import { describeFailure, type Decision, type Failure, type Questions, type Verdicts } from '../../engine/decision.js';
import { text, texts } from '../../kubernetes/model/json-fields.js';
import {
  failureStatusToJson,
  openReview,
  readAttributes,
  readUserOfSpec,
  userToJson,
} from '../../kubernetes/model/review-json.js';
import type { ReviewRole } from '../../review/results.js';
import { accessStatusOf } from './rule.js';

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

export function statusReply(code: keyof typeof REASONS, message: string): Reply {
  return { status: code, body: failureStatusToJson(code, REASONS[code], `kube-auth-bridge: ${message}`) };
}

function failureText(failure: Failure, requestId: string): string {
  return `${describeFailure(failure)}; request id ${requestId}`;
}

function tokenStatusOf(request: AuthenticateRequest, verdict: Verdicts['authenticate']): object {
  if (verdict.result === 'authenticated') {
    const audiences = verdict.audiences.length ? verdict.audiences : undefined;
    return { authenticated: true, user: userToJson(verdict.user), audiences };
  }
  if (verdict.result !== 'failure') return { authenticated: false };
  // Without the audiences, the apiserver drops the error and caches a refusal.
  const audiences = request.audiences.length ? request.audiences : undefined;
  return { authenticated: false, error: `kube-auth-bridge: ${failureText(verdict, request.requestId)}`, audiences };
}

const TOKEN_VERSIONS = ['authentication.k8s.io/v1', 'authentication.k8s.io/v1beta1'];
const ACCESS_VERSIONS = ['authorization.k8s.io/v1', 'authorization.k8s.io/v1beta1'];

export const tokenReview: ReviewCodec<'authenticate'> = {
  role: 'authenticate',
  objectKind: 'TokenReview',
  decode(body, requestId) {
    const { apiVersion, spec } = openReview(body, this.objectKind, TOKEN_VERSIONS);
    const request = {
      requestId,
      token: text(spec.token, 'spec.token'),
      audiences: texts(spec.audiences, 'spec.audiences'),
    };
    return { apiVersion, request };
  },
  encode(apiVersion, { request, verdict }) {
    return {
      status: 200,
      body: JSON.stringify({ apiVersion, kind: this.objectKind, status: tokenStatusOf(request, verdict) }),
    };
  },
};

export const accessReview: ReviewCodec<'authorize'> = {
  role: 'authorize',
  objectKind: 'SubjectAccessReview',
  decode(body, requestId) {
    const { apiVersion, spec } = openReview(body, this.objectKind, ACCESS_VERSIONS);
    const { resource, nonResource } = readAttributes(spec, 'apiserver');
    const user = readUserOfSpec(spec, apiVersion === ACCESS_VERSIONS[0] ? 'groups' : 'group');
    return { apiVersion, request: { requestId, user, resource, nonResource } };
  },
  encode(apiVersion, { request, verdict }) {
    if (verdict.result === 'failure') return statusReply(503, failureText(verdict, request.requestId));
    const status = accessStatusOf(verdict.result, verdict.plugin, verdict.reason);
    return { status: 200, body: JSON.stringify({ apiVersion, kind: this.objectKind, status }) };
  },
};

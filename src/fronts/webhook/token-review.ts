import type { AuthenticateRequest } from '../../../gen/kubeauth/plugin/v1/authenticator.js';
import type { Verdicts } from '../../engine/decision.js';
import { userToJson } from '../../kubernetes/model/review-json.js';
import { openReview, text, texts } from './json-fields.js';
import { failureText, type ReviewCodec } from './reply.js';

const KIND = 'TokenReview';
const VERSIONS = ['authentication.k8s.io/v1', 'authentication.k8s.io/v1beta1'];

function statusOf(request: AuthenticateRequest, verdict: Verdicts['authenticate']): object {
  if (verdict.result === 'authenticated') {
    return {
      authenticated: true,
      user: userToJson(verdict.user),
      audiences: verdict.audiences.length ? verdict.audiences : undefined,
    };
  }
  if (verdict.result !== 'failure') return { authenticated: false };
  // Without the audiences, the apiserver drops the error and caches a refusal.
  const audiences = request.audiences.length ? request.audiences : undefined;
  return { authenticated: false, error: `kube-auth-bridge: ${failureText(verdict, request.requestId)}`, audiences };
}

export const tokenReview: ReviewCodec<'authenticate'> = {
  role: 'authenticate',
  objectKind: KIND,
  decode(body, requestId) {
    const { apiVersion, spec } = openReview(body, KIND, VERSIONS);
    return {
      apiVersion,
      request: { requestId, token: text(spec.token, 'spec.token'), audiences: texts(spec.audiences, 'spec.audiences') },
    };
  },
  encode: (apiVersion, { request, verdict }) => ({
    status: 200,
    body: JSON.stringify({ apiVersion, kind: KIND, status: statusOf(request, verdict) }),
  }),
};

import {
  accessReviewToJson,
  readAccessStatus,
  readTokenStatus,
  tokenReviewToJson,
  userToJson,
} from '../../kubernetes/model/review-json.js';
import { abstain, allow, authenticated, deny, noOpinion } from '../../sdk/answers.js';
import type { Plugin } from '../../sdk/plugin.js';
import { PluginError } from '../../wire/status.js';
import { readStatus } from './replies.js';
import type { Post } from './upstream.js';

export type ReviewVersion = 'v1' | 'v1beta1';

export function reviewHandlers(post: Post, version: ReviewVersion): Pick<Plugin, 'authenticate' | 'authorize'> {
  return {
    async authenticate({ token, audiences }, context) {
      const status = readStatus(await post(tokenReviewToJson(version, { token, audiences }), context), readTokenStatus);
      if (status.user) return authenticated(userToJson(status.user), { audiences: status.audiences });
      if (status.error) throw new PluginError('UNAVAILABLE', status.error);
      return abstain();
    },
    async authorize(request, context) {
      if (!request.resource && !request.nonResource) return noOpinion();
      const status = readStatus(await post(accessReviewToJson(version, request), context), readAccessStatus);
      if (status.allowed && status.denied)
        throw new PluginError('INTERNAL', 'the webhook answered both allowed and denied');
      if (status.denied) return deny(status.reason);
      if (status.allowed) return allow(status.reason);
      // The apiserver ignores this field, but the policy that could not be evaluated may have been a deny.
      if (status.evaluationError) throw new PluginError('UNAVAILABLE', status.evaluationError);
      return noOpinion(status.reason);
    },
  };
}

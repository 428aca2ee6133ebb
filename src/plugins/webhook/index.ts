import * as z from 'zod';
import { pathIn, strictObject } from '../../files/schema.js';
import {
  accessReviewToJson,
  readAccessStatus,
  readTokenStatus,
  tokenReviewToJson,
  userToJson,
} from '../../kubernetes/model/review-json.js';
import { declareKubeconfig } from '../../net/kubeconfig.js';
import { abstain, allow, authenticated, deny, noOpinion } from '../../sdk/answers.js';
import type { Plugin } from '../../sdk/plugin.js';
import { PluginError } from '../../wire/status.js';
import type { Builtin, ConfiguredBuiltin } from '../builtin.js';
import { signHandler } from './signing.js';
import { connectUpstream, type Post, readStatus } from './upstream.js';

type ReviewVersion = 'v1' | 'v1beta1';

function reviewHandlers(post: Post, version: ReviewVersion): Pick<Plugin, 'authenticate' | 'authorize'> {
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

export const builtin: Builtin = {
  schema: (baseDir) =>
    // The default is that of the apiserver's own flags, so that a webhook moves over unchanged.
    strictObject({ kubeconfig: pathIn(baseDir), version: z.enum(['v1', 'v1beta1']).default('v1beta1') }).transform(
      ({ kubeconfig, version }): ConfiguredBuiltin => ({
        roles: ['authenticate', 'authorize', 'sign'],
        files: declareKubeconfig(kubeconfig),
        async start(host) {
          const post = await connectUpstream(kubeconfig, host);
          return { ...reviewHandlers(post, version), sign: signHandler(post) };
        },
      }),
    ),
};

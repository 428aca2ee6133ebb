import * as z from 'zod';
import { accessSpecToJson } from '../../kubernetes/model/review-json.js';
import { abstain, allow, authenticated, deny, noOpinion } from '../../sdk/answers.js';
import type { Plugin } from '../../sdk/plugin.js';
import { PluginError } from '../../wire/status.js';
import { readStatus } from './replies.js';
import type { Post } from './upstream.js';

export type ReviewVersion = 'v1' | 'v1beta1';

// Go writes an absent value as null, or not at all.
const text = z
  .string()
  .nullish()
  .transform((value) => value ?? '');
const texts = z
  .array(z.string())
  .nullish()
  .transform((value) => value ?? []);
const flag = z.boolean().nullish();
/** Read as entries, since a record schema would drop a key named __proto__. */
const extra = z
  .preprocess(
    (value) => (value instanceof Object ? Object.entries(value) : (value ?? [])),
    z.array(z.tuple([z.string(), texts])),
  )
  .transform((entries) => Object.fromEntries(entries))
  .optional();

const tokenStatus = z.object({
  authenticated: flag,
  user: z.object({ username: text, uid: text, groups: texts, extra }).nullish(),
  audiences: texts,
  error: text,
});
const accessStatus = z.object({ allowed: flag, denied: flag, reason: text, evaluationError: text });

export function reviewHandlers(post: Post, version: ReviewVersion): Pick<Plugin, 'authenticate' | 'authorize'> {
  return {
    async authenticate({ token, audiences }, context) {
      const review = {
        apiVersion: `authentication.k8s.io/${version}`,
        kind: 'TokenReview',
        spec: { token, audiences },
      };
      const status = readStatus(await post(review, context), tokenStatus.nullish());
      if (status?.authenticated) return authenticated(status.user ?? { username: '' }, { audiences: status.audiences });
      if (status?.error) throw new PluginError('UNAVAILABLE', status.error);
      return abstain();
    },
    async authorize(request, context) {
      if (!request.resource && !request.nonResource) return noOpinion();
      const spec = accessSpecToJson(request, version === 'v1' ? 'groups' : 'group');
      const review = { apiVersion: `authorization.k8s.io/${version}`, kind: 'SubjectAccessReview', spec };
      const status = readStatus(await post(review, context), accessStatus.nullish());
      if (status?.allowed && status.denied)
        throw new PluginError('INTERNAL', 'the webhook answered both allowed and denied');
      if (status?.denied) return deny(status.reason);
      if (status?.allowed) return allow(status.reason);
      // The apiserver ignores this field, but the policy that could not be evaluated may have been a deny.
      if (status?.evaluationError) throw new PluginError('UNAVAILABLE', status.evaluationError);
      return noOpinion(status?.reason);
    },
  };
}

import { Decision, type AuthorizeRequest, type AuthorizeResponse } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import type { AuthorizationEntry } from '../config/schema.js';
import type { Entry } from './chain.js';
import type { Gate } from './gate.js';
import { failure } from './review.js';

const EFFECTS: Partial<Record<Decision, 'allow' | 'deny'>> = {
  [Decision.DECISION_ALLOW]: 'allow',
  [Decision.DECISION_DENY]: 'deny',
};

export function authorizationEntry(
  settings: AuthorizationEntry,
  gate: Gate<AuthorizeRequest, AuthorizeResponse>,
): Entry<AuthorizeRequest> {
  const { plugin, may } = settings;
  return {
    settings,
    matches: () => true,
    async judge(request, review) {
      const answer = await gate.ask(request, review);
      if (answer.cause) return failure(answer.cause, answer.detail, plugin);
      const { decision, reason, revision } = answer.response;
      const { cached } = answer;
      const effect = EFFECTS[decision];
      if (effect && !may.includes(effect)) {
        return { result: 'no_opinion', plugin, reason: `said ${effect}, which its "may" leaves out`, revision, cached };
      }
      return { result: effect ?? 'no_opinion', plugin, reason, revision, cached };
    },
  };
}

import { Decision, type AuthorizeRequest, type AuthorizeResponse } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import type { AuthorizationEntry } from '../config/schema.js';
import { covers, fitsAny, reaches } from '../kubernetes/model/request-set.js';
import type { Entry } from './chain.js';
import { failure, type Verdicts } from './decision.js';
import type { PluginCaller } from './plugin-caller.js';

const EFFECTS: Partial<Record<Decision, 'allow' | 'deny'>> = {
  [Decision.DECISION_ALLOW]: 'allow',
  [Decision.DECISION_DENY]: 'deny',
};

function toVerdict(
  { plugin, may, match }: AuthorizationEntry,
  request: AuthorizeRequest,
  { decision, reason, revision }: AuthorizeResponse,
): Verdicts['authorize'] {
  const effect = EFFECTS[decision];
  if (effect && !may.includes(effect)) {
    return { result: 'no_opinion', plugin, reason: `said ${effect}, which its "may" leaves out`, revision };
  }
  if (effect === 'allow' && match && !fitsAny(match, request, covers)) {
    return { result: 'no_opinion', plugin, reason: 'said allow to a request that is wider than its "match"', revision };
  }
  return { result: effect ?? 'no_opinion', plugin, reason, revision };
}

export function authorizationEntry(
  settings: AuthorizationEntry,
  caller: PluginCaller<AuthorizeRequest, AuthorizeResponse>,
): Entry<'authorize'> {
  return {
    settings,
    matches: (request) => !settings.match || fitsAny(settings.match, request, reaches),
    async judge(request, context) {
      const answer = await caller.ask(request, context);
      const verdict = answer.cause
        ? failure(answer.cause, answer.detail, settings.plugin)
        : toVerdict(settings, request, answer.response);
      verdict.durationMs = answer.durationMs;
      verdict.cached = answer.cached;
      return verdict;
    },
  };
}

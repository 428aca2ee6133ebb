import {
  Outcome,
  type AuthenticateRequest,
  type AuthenticateResponse,
} from '../../gen/kubeauth/plugin/v1/authenticator.js';
import type { AuthenticationEntry } from '../config/schema.js';
import { cleanText, DEFAULT_REASON_BYTES } from '../support/text.js';
import type { Entry } from './chain.js';
import type { PluginCaller } from './plugin-caller.js';
import { findReservedName } from './identity-guard.js';
import { failure, type Verdict } from './decision.js';
import { matchesToken } from './token-match.js';

function toVerdict(
  settings: AuthenticationEntry,
  request: AuthenticateRequest,
  response: AuthenticateResponse,
): Verdict {
  const { plugin, usernamePrefix, groupPrefix } = settings;
  const { outcome, reason, revision } = response;
  if (outcome === Outcome.OUTCOME_ABSTAIN) return { result: 'abstain', plugin, reason, revision };
  const rejected = (why: string): Verdict => {
    const owner = response.user?.username;
    const refusedUsername = owner ? cleanText(usernamePrefix + owner, DEFAULT_REASON_BYTES, request.token) : undefined;
    return { result: 'rejected', plugin, reason: why, revision, refusedUsername };
  };
  if (outcome !== Outcome.OUTCOME_AUTHENTICATED || !response.user) return rejected(reason);

  const username = usernamePrefix + response.user.username;
  const groups = groupPrefix ? response.user.groups.map((group) => groupPrefix + group) : response.user.groups;
  const reserved = findReservedName([username, ...groups], settings.allowReserved);
  if (reserved !== undefined) {
    const name = JSON.stringify(cleanText(reserved, DEFAULT_REASON_BYTES, request.token));
    const advice = `the login has the reserved name ${name}; if that is meant, add it to the entry's allowReserved`;
    return { ...rejected(advice), guarded: true };
  }

  const confirmed = new Set(response.audiences);
  const audiences = request.audiences.filter((audience) => confirmed.has(audience));
  if (audiences.length === 0 && confirmed.size > 0 && request.audiences.length > 0) {
    return rejected('the token is for none of the audiences asked for');
  }
  return { result: 'authenticated', plugin, reason, revision, user: { ...response.user, username, groups }, audiences };
}

export function authenticationEntry(
  settings: AuthenticationEntry,
  caller: PluginCaller<AuthenticateRequest, AuthenticateResponse>,
): Entry<AuthenticateRequest> {
  return {
    settings,
    matches: (request) => matchesToken(settings.match, request),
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

/** Rejects a token that no plugin should be troubled with. */
export function screenToken({ token }: AuthenticateRequest, maxBytes: number): Verdict | undefined {
  if (token === '') return { result: 'rejected', plugin: '', reason: 'the token is empty' };
  const bytes = Buffer.byteLength(token);
  if (bytes <= maxBytes) return undefined;
  return { result: 'rejected', plugin: '', reason: `the token has ${bytes} bytes, over limits.token (${maxBytes})` };
}

/** All the names, with their prefixes, for which this entry would reject a login. */
export function findRefusedNames(entry: AuthenticationEntry, username: string, groups: readonly string[]): string[] {
  const names = [entry.usernamePrefix + username, ...groups.map((group) => entry.groupPrefix + group)];
  return names.filter((name) => findReservedName([name], entry.allowReserved) !== undefined);
}

import {
  Outcome,
  type AuthenticateRequest,
  type AuthenticateResponse,
} from '../../gen/kubeauth/plugin/v1/authenticator.js';
import type { AuthenticationEntry } from '../config/schema.js';
import { decodeJwt } from '../kubernetes/model/jwt.js';
import { cleanText, DEFAULT_REASON_BYTES } from '../support/text.js';
import type { Entry } from './chain.js';
import { failure, type Login, type NoLogin, type Verdicts } from './decision.js';
import { addTo, enrich, type Enriched, type Enricher, listLoans } from './enrichment.js';
import { findReservedName } from './identity-guard.js';
import type { PluginCaller } from './plugin-caller.js';
import { matchesToken } from './token-match.js';

function rejected(
  { plugin, usernamePrefix }: AuthenticationEntry,
  { token }: AuthenticateRequest,
  { user, revision }: Pick<AuthenticateResponse | Login, 'user' | 'revision'>,
  reason: string,
): NoLogin {
  const owner = user?.username;
  const refusedUsername = owner ? cleanText(usernamePrefix + owner, DEFAULT_REASON_BYTES, token) : undefined;
  return { result: 'rejected', plugin, reason, revision, refusedUsername };
}

/** For a login that the bridge overrules. Other tokens can be guessed, and a message would confirm the guess. */
function ifSigned({ token }: AuthenticateRequest, message: string): Pick<NoLogin, 'holderMessage'> {
  return decodeJwt(token) ? { holderMessage: message } : {};
}

/** A login still has the plugin's own names here. */
function toVerdict(
  settings: AuthenticationEntry,
  request: AuthenticateRequest,
  response: AuthenticateResponse,
): Verdicts['authenticate'] {
  const { plugin } = settings;
  const { outcome, reason, revision, user, holderMessage } = response;
  if (outcome === Outcome.OUTCOME_ABSTAIN) return { result: 'abstain', plugin, reason, revision, holderMessage };
  if (outcome !== Outcome.OUTCOME_AUTHENTICATED || !user)
    return { ...rejected(settings, request, response, reason), holderMessage };

  const confirmed = new Set(response.audiences);
  const audiences = request.audiences.filter((audience) => confirmed.has(audience));
  if (audiences.length === 0 && confirmed.size > 0 && request.audiences.length > 0) {
    const problem = 'the token is for none of the audiences asked for';
    return { ...rejected(settings, request, response, problem), ...ifSigned(request, problem) };
  }
  return { result: 'authenticated', plugin, reason, revision, user, audiences };
}

/** Applies the entry's prefixes, what the enrichers said, and last the identity guard. */
function finishLogin(
  settings: AuthenticationEntry,
  request: AuthenticateRequest,
  login: Login,
  enriched: Enriched | undefined,
): Verdicts['authenticate'] {
  const refusal = enriched?.said.find(({ result }) => result !== 'enriched');
  if (refusal?.result === 'failure')
    return { ...failure(refusal.cause, refusal.reason, refusal.plugin), endsChain: true };
  if (refusal) {
    const { plugin, reason, revision } = refusal;
    const told = ifSigned(request, `the token is valid, but plugin "${plugin}" refused the account`);
    return { ...rejected(settings, request, login, reason), ...told, plugin, revision };
  }

  const { usernamePrefix, groupPrefix } = settings;
  const own = login.user;
  const groups = groupPrefix ? own.groups.map((group) => groupPrefix + group) : own.groups;
  const prefixed = { ...own, username: usernamePrefix + own.username, groups };
  const user = enriched ? addTo(prefixed, enriched) : prefixed;
  const reserved = findReservedName([user.username, ...user.groups], settings.allowReserved);
  if (reserved === undefined) return { ...login, user, loans: enriched && listLoans(enriched, groups) };
  const name = JSON.stringify(cleanText(reserved, DEFAULT_REASON_BYTES, request.token));
  const advice = `the login has the reserved name ${name}; if that is meant, add it to the entry's allowReserved`;
  const told = ifSigned(request, `the login has the reserved name ${name}`);
  return { ...rejected(settings, request, login, advice), ...told, guarded: true };
}

export function authenticationEntry(
  settings: AuthenticationEntry,
  caller: PluginCaller<AuthenticateRequest, AuthenticateResponse>,
  enrichers: readonly Enricher[],
): Entry<'authenticate'> {
  // Only the entry sets these, whatever a front passed on.
  const acceptsIncompleteGroups = settings.enrich.some(({ completesGroups }) => completesGroups) || undefined;
  const routed = settings.match ? true : undefined;
  return {
    settings,
    matches: (request) => matchesToken(settings.match, request),
    async judge(request, context) {
      const answer = await caller.ask({ ...request, acceptsIncompleteGroups, routed }, context);
      let verdict: Verdicts['authenticate'] = answer.cause
        ? failure(answer.cause, answer.detail, settings.plugin)
        : toVerdict(settings, request, answer.response);
      if (verdict.result === 'authenticated') {
        const { user } = verdict;
        const login = { requestId: request.requestId, user, username: settings.usernamePrefix + user.username };
        const enriched = enrichers.length > 0 ? await enrich(enrichers, login, context) : undefined;
        verdict = finishLogin(settings, request, verdict, enriched);
        verdict.enrichments = enriched?.said;
      }
      verdict.durationMs = answer.durationMs;
      verdict.cached = answer.cached;
      return verdict;
    },
  };
}

/** Rejects a token that no plugin should be troubled with. */
export function screenToken({ token }: AuthenticateRequest, maxBytes: number): NoLogin | undefined {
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

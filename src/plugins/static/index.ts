import { abstain, allow, authenticated, deny, noOpinion, type AnswerOptions } from '../../sdk/answers.js';
import type { Builtin, BuiltinHost, Handlers } from '../builtin.js';
import type { Role } from '../../wire/calls.js';
import { readOptionalText, readText } from '../../files/read.js';
import { revisionOf } from '../../files/revision.js';
import { pathIn, strictObject } from '../../files/schema.js';
import type { AuthenticateAnswer } from '../../sdk/plugin.js';
import { serveIssuedTokens } from './issued-tokens.js';
import { loadRules, loadTokens, summarizeRules, type LoadedRules, type LoadedTokens } from './load.js';
import { findIdentity } from './tokens.js';
import { Moment } from './rule-set.js';

/** A verdict holds until the next revision. In process, finding it in the cache would cost more than deciding again. */
function caching({ inProcess }: BuiltinHost): AnswerOptions {
  return { cacheForMs: inProcess ? 0 : 3_600_000 };
}

type Announce = (part: 'tokens' | 'issuedTokens' | 'rules', revision: string) => void;

/** Gives undefined for a token that its file does not list. */
type TokenSource = (token: string) => AuthenticateAnswer | undefined;

async function serveTokens(file: string, host: BuiltinHost, announce: Announce): Promise<TokenSource> {
  let current: LoadedTokens;
  await host.reloader.watch({
    kind: 'tokens',
    paths: [file],
    async load(warn, doneReading) {
      const text = await readOptionalText(file, host.maxFileBytes);
      if (text === undefined) warn(`${file}: no such file, so no token is valid`);
      await doneReading();
      const loaded = await loadTokens({ name: file, text: text ?? '' }, host.signal);
      for (const warning of loaded.warnings) warn(warning);
      return loaded;
    },
    apply(loaded) {
      current = loaded;
      announce('tokens', loaded.revision);
    },
  });
  const cached = caching(host);
  return (token) => {
    const identity = findIdentity(current.table, token);
    return identity && authenticated(identity, cached);
  };
}

async function serveRules(file: string, host: BuiltinHost, announce: Announce): Promise<Handlers['authorize']> {
  let current: LoadedRules;
  await host.reloader.watch({
    kind: 'rules',
    paths: [file],
    async load(_, doneReading) {
      const text = await readText(file, host.maxFileBytes);
      await doneReading();
      return loadRules({ name: file, text }, host.signal);
    },
    apply(loaded) {
      current = loaded;
      announce('rules', loaded.revision);
    },
  });
  const { cacheForMs = 0 } = caching(host);
  return (request) => {
    const moment = new Moment(host.clock);
    const rule = current.rules.decide(request, moment);
    const cached = { cacheForMs: Math.min(cacheForMs, moment.stableForMs) };
    if (!rule) return noOpinion('', cached);
    return rule.effect === 'deny' ? deny(rule.reason, cached) : allow(rule.reason, cached);
  };
}

interface Files {
  tokens?: string | undefined;
  issuedTokens?: string | undefined;
  rules?: string | undefined;
}

async function start({ tokens, issuedTokens, rules }: Files, host: BuiltinHost): Promise<Handlers> {
  const revisions = { tokens: '', issuedTokens: '', rules: '' };
  const announce: Announce = (part, revision) => {
    revisions[part] = revision;
    host.state.announce(revisionOf(revisions.tokens + revisions.issuedTokens, revisions.rules));
  };
  const { cacheForMs = 0 } = caching(host);
  const listed = tokens ? await serveTokens(tokens, host, announce) : undefined;
  const issued = issuedTokens
    ? await serveIssuedTokens(issuedTokens, host, cacheForMs, (revision) => announce('issuedTokens', revision))
    : undefined;
  return {
    cacheable: !host.inProcess,
    // Abstentions are not cached, so that junk tokens evict nothing.
    authenticate: (listed ?? issued) && (({ token }) => issued?.(token) ?? listed?.(token) ?? abstain()),
    authorize: rules ? await serveRules(rules, host, announce) : undefined,
  };
}

export const builtin: Builtin = {
  schema: (baseDir) =>
    strictObject({
      tokens: pathIn(baseDir).optional(),
      issuedTokens: pathIn(baseDir).optional(),
      rules: pathIn(baseDir).optional(),
    })
      .refine(
        ({ tokens, issuedTokens, rules }) => tokens ?? issuedTokens ?? rules,
        'names no file; add tokens, issuedTokens or rules',
      )
      .transform(({ tokens, issuedTokens, rules }) => {
        const roles: Role[] = [];
        if (tokens ?? issuedTokens) roles.push('authenticate');
        if (rules) roles.push('authorize');
        return {
          roles,
          issuedTokens,
          isSelfContained: true,
          tokenFile: tokens ?? issuedTokens,
          start: (host: BuiltinHost) => start({ tokens, issuedTokens, rules }, host),
          listRules: async (maxFileBytes: number) =>
            rules ? summarizeRules({ name: rules, text: await readText(rules, maxFileBytes) }) : [],
        };
      }),
};

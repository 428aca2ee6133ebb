import { abstain, allow, authenticated, deny, noOpinion, type AnswerOptions } from '../../sdk/answers.js';
import type { Builtin, BuiltinHost, Handlers } from '../builtin.js';
import type { Role } from '../../wire/calls.js';
import { readOptionalText, readText } from '../../files/read.js';
import { revisionOf } from '../../files/revision.js';
import { pathIn, strictObject } from '../../files/schema.js';
import { loadRules, loadTokens, summarizeRules, type LoadedRules, type LoadedTokens } from './load.js';
import { findIdentity } from './tokens.js';
import { Moment } from './rule-set.js';

/** A verdict holds until the next revision. In process, finding it in the cache would cost more than deciding again. */
function caching({ inProcess }: BuiltinHost): AnswerOptions {
  return { cacheForMs: inProcess ? 0 : 3_600_000 };
}

type Announce = (part: 'tokens' | 'rules', revision: string) => void;

async function serveTokens(file: string, host: BuiltinHost, announce: Announce): Promise<Handlers['authenticate']> {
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
  // Abstentions are not cached, so that junk tokens evict nothing.
  return ({ token }) => {
    const identity = findIdentity(current.table, token);
    return identity ? authenticated(identity, cached) : abstain();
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

async function start(tokens: string | undefined, rules: string | undefined, host: BuiltinHost): Promise<Handlers> {
  const revisions = { tokens: '', rules: '' };
  const announce: Announce = (part, revision) => {
    revisions[part] = revision;
    host.state.announce(revisionOf(revisions.tokens, revisions.rules));
  };
  return {
    cacheable: !host.inProcess,
    authenticate: tokens ? await serveTokens(tokens, host, announce) : undefined,
    authorize: rules ? await serveRules(rules, host, announce) : undefined,
  };
}

export const builtin: Builtin = {
  schema: (baseDir) =>
    strictObject({ tokens: pathIn(baseDir).optional(), rules: pathIn(baseDir).optional() })
      .refine(({ tokens, rules }) => tokens ?? rules, 'names no file; add tokens, rules or both')
      .transform(({ tokens, rules }) => {
        const roles: Role[] = [];
        if (tokens) roles.push('authenticate');
        if (rules) roles.push('authorize');
        return {
          roles,
          isSelfContained: true,
          tokenFile: tokens,
          start: (host: BuiltinHost) => start(tokens, rules, host),
          listRules: async (maxFileBytes: number) =>
            rules ? summarizeRules({ name: rules, text: await readText(rules, maxFileBytes) }) : [],
        };
      }),
};

import { abstain, allow, authenticated, deny, noOpinion, type AnswerOptions } from '../../sdk/answers.js';
import type { Builtin, BuiltinHost, Handlers } from '../builtin.js';
import type { Role } from '../../wire/calls.js';
import { readOptionalText, readText } from '../../files/read.js';
import { revisionOf } from '../../files/revision.js';
import { pathIn, strictObject } from '../../files/schema.js';
import { parseRules } from './rule-file.js';
import { RuleSet } from './rule-set.js';
import { findIdentity, parseTokens, type TokenTable } from './tokens.js';

/** A verdict holds until the next revision. In process, finding it in the cache would cost more than deciding again. */
function caching({ inProcess }: BuiltinHost): AnswerOptions {
  return { cacheForMs: inProcess ? 0 : 3_600_000 };
}

type Announce = (part: 'tokens' | 'rules', text: string) => void;

async function serveTokens(file: string, host: BuiltinHost, announce: Announce): Promise<Handlers['authenticate']> {
  let table: TokenTable;
  await host.reloader.watch({
    kind: 'tokens',
    paths: [file],
    async load(warn) {
      const text = await readOptionalText(file, host.maxFileBytes);
      if (text === undefined) warn(`${file}: no such file, so no token is valid`);
      return { text: text ?? '', table: parseTokens(file, text ?? '', warn) };
    },
    apply(loaded) {
      table = loaded.table;
      announce('tokens', loaded.text);
    },
  });
  const cached = caching(host);
  // Abstentions are not cached, so that junk tokens evict nothing.
  return ({ token }) => {
    const identity = findIdentity(table, token);
    return identity ? authenticated(identity, cached) : abstain();
  };
}

async function serveRules(file: string, host: BuiltinHost, announce: Announce): Promise<Handlers['authorize']> {
  let rules: RuleSet;
  await host.reloader.watch({
    kind: 'rules',
    paths: [file],
    async load() {
      const text = await readText(file, host.maxFileBytes);
      return { text, rules: new RuleSet(parseRules(file, text)) };
    },
    apply(loaded) {
      rules = loaded.rules;
      announce('rules', loaded.text);
    },
  });
  const cached = caching(host);
  return (request) => {
    const rule = rules.decide(request);
    if (!rule) return noOpinion('', cached);
    return rule.effect === 'deny' ? deny(rule.reason, cached) : allow(rule.reason, cached);
  };
}

async function start(tokens: string | undefined, rules: string | undefined, host: BuiltinHost): Promise<Handlers> {
  const revisions = { tokens: '', rules: '' };
  const announce: Announce = (part, text) => {
    revisions[part] = revisionOf(text);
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
        return { roles, start: (host: BuiltinHost) => start(tokens, rules, host) };
      }),
};

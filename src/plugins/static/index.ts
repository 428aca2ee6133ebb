import { readOptionalText, readText } from '../../files/read.js';
import { revisionOf, skipUnchanged } from '../../files/revision.js';
import { pathIn, strictObject } from '../../files/schema.js';
import { watchFiles } from '../../files/watch.js';
import {
  abstain,
  allow,
  authenticated,
  deny,
  noOpinion,
  type AnswerOptions,
  type Identity,
} from '../../sdk/answers.js';
import type { Role } from '../../wire/calls.js';
import { parseText } from '../../workers/parse.js';
import type { Builtin, BuiltinHost, Handlers, RuleSummary } from '../builtin.js';
import { declareParsed } from '../declared-files.js';
import { readIssuedTokens, serveIssuedTokens, type TokenSource } from './issued-tokens.js';
import { rulesJob } from './rule-file.js';
import { Moment, reasonOf, RuleSet } from './rule-set.js';
import { findIdentity, tokensJob, type TokenTable } from './tokens.js';

/** A verdict holds until the next revision. In process, finding it in the cache would cost more than deciding again. */
function caching({ inProcess }: BuiltinHost): AnswerOptions {
  return { cacheForMs: inProcess ? 0 : 3_600_000 };
}

type Announce = (part: 'tokens' | 'issuedTokens' | 'rules', revision: string) => void;

async function serveTokens(file: string, host: BuiltinHost, announce: Announce): Promise<TokenSource> {
  const parse = skipUnchanged(async (text, signal, revision) => {
    const table = new Map<string, Identity>();
    const warnings: string[] = [];
    const take = (item: [string, Identity] | string): unknown =>
      Array.isArray(item) ? table.set(...item) : warnings.push(item);
    await parseText(tokensJob, { name: file, text }, take, signal);
    return { revision, table, warnings };
  });
  let current: TokenTable;
  await watchFiles(host, {
    kind: 'tokens',
    paths: [file],
    read: () => readOptionalText(file, host.maxFileBytes),
    async apply(text, warn, signal) {
      if (text === undefined) warn(`${file}: no such file, so no token is valid`);
      const { revision, table, warnings } = await parse(text ?? '', signal);
      warnings.forEach(warn);
      current = table;
      announce('tokens', revision);
    },
  });
  const cached = caching(host);
  return {
    isEmpty: () => current.size === 0,
    logIn(token) {
      const identity = findIdentity(current, token);
      return identity && authenticated(identity, cached);
    },
  };
}

async function serveRules(file: string, host: BuiltinHost, announce: Announce): Promise<Handlers['authorize']> {
  const parse = skipUnchanged(async (text, signal, revision) => {
    const rules = new RuleSet();
    await parseText(rulesJob, { name: file, text }, (rule) => rules.add(rule), signal);
    return { revision, rules };
  });
  let current: RuleSet;
  await watchFiles(host, {
    kind: 'rules',
    paths: [file],
    read: () => readText(file, host.maxFileBytes),
    async apply(text, _, signal) {
      const { revision, rules } = await parse(text, signal);
      current = rules;
      announce('rules', revision);
    },
  });
  const { cacheForMs = 0 } = caching(host);
  return (request) => {
    const moment = new Moment(host.clock);
    const rule = current.decide(request, moment);
    const cached = { cacheForMs: Math.min(cacheForMs, moment.stableForMs) };
    if (!rule) return noOpinion('', cached);
    if (rule.effect === 'allow') return allow(rule.reason, cached);
    const role = rule.except?.groups?.map((group) => host.findGrantRole?.(group)).find(Boolean);
    const howToAsk = role
      ? `; to ask for access, run "kubectl access request ${role} --for DURATION --reason REASON"`
      : '';
    return deny(reasonOf(rule, request) + howToAsk, cached);
  };
}

async function listRules(file: string, maxFileBytes: number): Promise<RuleSummary[]> {
  const summaries: RuleSummary[] = [];
  await parseText(rulesJob, { name: file, text: await readText(file, maxFileBytes) }, (rule) =>
    summaries.push({ ...rule, place: `${file}:${rule.line}`, isConditional: false, readsSelectors: false }),
  );
  return summaries;
}

async function parseTokens(file: string, maxFileBytes: number): Promise<void> {
  await parseText(tokensJob, { name: file, text: await readText(file, maxFileBytes) }, () => undefined);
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
    authenticate: (listed ?? issued) && (({ token }) => issued?.logIn(token) ?? listed?.logIn(token) ?? abstain()),
    knowsNobody: () => [listed, issued].every((source) => source?.isEmpty() ?? true),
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
          files: [
            ...declareParsed([tokens], parseTokens, 'tokens'),
            ...declareParsed([issuedTokens], readIssuedTokens, 'issued tokens'),
            ...declareParsed([rules], listRules),
          ],
          rules: {
            areComplete: true,
            list: async (maxFileBytes: number) => (rules ? listRules(rules, maxFileBytes) : []),
          },
          start: (host: BuiltinHost) => start({ tokens, issuedTokens, rules }, host),
        };
      }),
};

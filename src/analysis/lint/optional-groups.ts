/** Finds denies on a group that its members escape, by getting a token that does not list their groups. */
import type { Config } from '../../config/load.js';
import type { AuthenticationEntry } from '../../config/schema.js';
import { canonicalIssuer } from '../../kubernetes/model/jwt.js';
import type { OptionalGroups, RuleSummary } from '../../plugins/builtin.js';
import { constraintOf, dig } from '../../plugins/cedar/constraints.js';
import { ExplainedError } from '../../support/errors.js';
import { counted } from '../../support/text.js';
import type { EntryRules } from '../chain-rules.js';
import { policyOf, walk } from './cedar-match.js';
import type { Warning } from './codes.js';
import { canDeny, hasExpired } from './policy-lint.js';
import { subjectsOf } from './rule-lint.js';

interface DeniedGroup {
  group: string;
  place: string;
}

/** The groups whose members a Cedar condition can hold for, where it would not for others. `isNegated` turns that round. */
function* listTestedGroups(condition: unknown, isNegated: boolean): Generator<string> {
  const negated = dig(condition, '!', 'arg');
  const joined = dig(condition, '&&') ?? dig(condition, '||');
  if (negated) {
    yield* listTestedGroups(negated, !isNegated);
  } else if (joined) {
    for (const side of ['left', 'right']) yield* listTestedGroups(dig(joined, side), isNegated);
  } else {
    // A test that lies deeper, as within an "if", could count either way.
    const parts = [...walk(condition)].filter((part) => !isNegated || part !== condition);
    for (const part of parts) yield* listMemberships(part);
  }
}

function listMemberships(part: object): readonly string[] {
  const typed = dig(part, 'is', 'in');
  const [facet, groups = []] =
    constraintOf(typed ? { in: { left: dig(part, 'is', 'left'), right: typed } } : part) ?? [];
  return facet === 'principal in' ? groups : [];
}

function listGroupsOf(rule: RuleSummary): Set<string> {
  const conditions = policyOf(rule)?.conditions ?? [];
  return new Set([
    ...(rule.cedar?.constraints.get('principal in') ?? rule.groups ?? []),
    ...conditions.flatMap(({ kind, body }) => [...listTestedGroups(body, kind === 'unless')]),
  ]);
}

export function* listDeniedGroups(chain: readonly EntryRules[], now: number): Generator<DeniedGroup> {
  for (const { entry, rules, isComplete } of chain.filter(canDeny)) {
    const denies = rules.filter((rule) => rule.effect === 'deny' && !hasExpired(rule, now));
    for (const rule of denies) {
      for (const group of listGroupsOf(rule)) yield { group, place: rule.place };
    }
    if (isComplete && denies.length === 0) continue;
    // A plugin that is asked only about a group's members cannot deny one who seems to be outside it.
    for (const group of entry.match?.flatMap(({ groups = [] }) => groups) ?? [])
      yield { group, place: `the match of plugin "${entry.plugin}"` };
  }
}

function canComeFrom(group: string, entry: AuthenticationEntry, { start }: OptionalGroups): boolean {
  if (group.startsWith('system:') || !group.startsWith(entry.groupPrefix + start)) return false;
  // An enricher looks its groups up whatever the token holds.
  return !entry.enrich.some(
    ({ groupPrefix, completesGroups }) => group.startsWith(groupPrefix) && (groupPrefix !== '' || completesGroups),
  );
}

async function listSources(entry: AuthenticationEntry, { plugins, limits }: Config): Promise<OptionalGroups[]> {
  const listing = plugins.get(entry.plugin)?.configured?.logins?.listOptionalGroups?.(limits.file);
  const sources = await listing?.catch((error: unknown) => {
    // The plugin's own check reports a file that is absent or does not load.
    if (error instanceof ExplainedError) return [];
    throw error;
  });
  const routed = entry.match?.tokenPrefix ? undefined : entry.match?.jwtIssuer?.map(canonicalIssuer);
  return sources?.filter(({ issuer }) => routed?.includes(canonicalIssuer(issuer)) ?? true) ?? [];
}

export async function findOptionalGroups(
  config: Config,
  chain: readonly EntryRules[],
  now: number,
): Promise<Warning[]> {
  const denied = [...listDeniedGroups(chain, now)];
  const warnings: Warning[] = [];
  if (denied.length === 0) return warnings;
  for (const entry of config.authentication?.filter(({ mode }) => mode === 'enforce') ?? []) {
    for (const source of await listSources(entry, config)) {
      const escaped = denied.filter(({ group }) => canComeFrom(group, entry, source));
      const [first] = escaped;
      if (!first) continue;
      const groups = [...new Set(escaped.map(({ group }) => group))];
      const others = groups.length > 1 ? ` and ${counted(groups.length - 1, 'other')}` : '';
      warnings.push({
        code: 'optional-groups',
        message: `${first.place}: a deny names the group ${JSON.stringify(first.group)}${others}, but plugin "${entry.plugin}" logs in a token of ${source.issuer} that leaves out the claim ${JSON.stringify(source.claim)}, and its holder escapes the deny; ${source.advice}`,
        place: first.place,
        subjects: subjectsOf({ groups }),
      });
    }
  }
  return warnings;
}

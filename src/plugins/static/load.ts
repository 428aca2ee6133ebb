/** From the text of a file to what decides requests. */
import type { Identity } from '../../sdk/answers.js';
import { ParseMemo } from '../../workers/parse-memo.js';
import { parseText, type NamedText } from '../../workers/parse.js';
import type { RuleSummary } from '../rule-summary.js';
import { rulesJob } from './rule-file.js';
import { RuleSet } from './rule-set.js';
import { tokensJob, type TokenTable } from './tokens.js';

export interface LoadedTokens {
  revision: string;
  table: TokenTable;
  warnings: readonly string[];
}

export interface LoadedRules {
  revision: string;
  rules: RuleSet;
}

const tokenFiles = new ParseMemo<LoadedTokens>();
const ruleFiles = new ParseMemo<LoadedRules>();

export function loadTokens(file: NamedText, signal: AbortSignal): Promise<LoadedTokens> {
  return tokenFiles.obtain(file, async (revision) => {
    const table = new Map<string, Identity>();
    const warnings: string[] = [];
    await parseText(
      tokensJob,
      file,
      (item) => (Array.isArray(item) ? table.set(...item) : warnings.push(item)),
      signal,
    );
    return { revision, table, warnings };
  });
}

export function loadRules(file: NamedText, signal: AbortSignal): Promise<LoadedRules> {
  return ruleFiles.obtain(file, async (revision) => {
    const rules = new RuleSet();
    await parseText(rulesJob, file, (rule) => rules.add(rule), signal);
    return { revision, rules };
  });
}

export async function summarizeRules(file: NamedText): Promise<RuleSummary[]> {
  const summaries: RuleSummary[] = [];
  await parseText(rulesJob, file, (rule) =>
    summaries.push({ ...rule, place: `${file.name}:${rule.line}`, isConditional: false, readsSelectors: false }),
  );
  return summaries;
}

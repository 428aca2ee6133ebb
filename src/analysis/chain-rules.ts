import type { Config } from '../config/load.js';
import type { AuthorizationEntry } from '../config/schema.js';
import type { RuleSummary } from '../plugins/builtin.js';

/** The rules behind one authorization entry. */
export interface EntryRules {
  entry: AuthorizationEntry;
  rules: RuleSummary[];
  /** False for a plugin that has rules which cannot be read from here, such as a remote one. */
  isComplete: boolean;
}

export async function readChainRules({ authorization = [], plugins, limits }: Config): Promise<EntryRules[]> {
  const all: EntryRules[] = [];
  for (const entry of authorization) {
    const configured = plugins.get(entry.plugin)?.configured;
    const known = all.find((other) => other.entry.plugin === entry.plugin)?.rules;
    const rules = known ?? (await configured?.rules?.list(limits.file)) ?? [];
    all.push({ entry, rules, isComplete: configured?.rules?.areComplete ?? false });
  }
  return all;
}

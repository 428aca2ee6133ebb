/** From the text of a file or a Policy to policies that have passed validation. */
import { revisionOf } from '../../files/revision.js';
import { UserError } from '../../support/errors.js';
import { parseText } from '../../workers/parse.js';
import type { Analysis } from './analysis.js';
import { policiesJob } from './check-policies.js';

export interface Policy extends Analysis {
  /** Its @id, or else its place. */
  name: string;
}

export interface PolicySource {
  text: string;
  revision: string;
  policies: readonly Policy[];
  warnings: readonly string[];
}

export interface CompileOptions {
  /** For errors and warnings, such as a whole path. */
  origin: string;
  /** For reasons, which users see. */
  label: string;
  /** Policies that it has too are not parsed again. */
  previous?: PolicySource | undefined;
  signal?: AbortSignal;
}

/** Throws a UserError that gives each problem's line and column. */
export async function compile(
  text: string,
  { origin, label, previous, signal }: CompileOptions,
): Promise<PolicySource> {
  if (text === previous?.text) return previous;
  if (text.trim() === '') throw new UserError(`${origin}: is empty; for no policies, delete it or write a // comment`);
  const known = previous?.policies ?? [];
  const policies: Policy[] = [];
  const warnings: string[] = [];
  await parseText(
    policiesJob,
    { name: origin, text, known: known.map((policy) => policy.text) },
    (item) => {
      if (typeof item === 'string') {
        warnings.push(item);
        return;
      }
      const analysis = typeof item.policy === 'number' ? known[item.policy] : item.policy;
      if (!analysis) throw new Error('the worker named a policy that it was not given');
      policies.push({ ...analysis, name: analysis.id ?? `${label}:${item.line}` });
    },
    signal,
  );
  return { text, revision: revisionOf(label, revisionOf(text)), policies, warnings };
}

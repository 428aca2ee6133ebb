/** From the text of a file or a Policy to policies that have passed validation. */
import { readFileSync } from 'node:fs';
import { messageOf, UserError } from '../../support/errors.js';
import { packageFile } from '../../support/package-files.js';
import { revisionOf } from '../../files/revision.js';
import { cleanText } from '../../support/text.js';
import { analyse, findingOf, type Analysis, type Finding } from './analysis.js';
import { withCedar } from './engine.js';
import { createPacer } from './pacer.js';
import { positionIn, splitPolicies, type Piece } from './split.js';

const SCHEMA = readFileSync(packageFile('schemas', 'k8s-authorization.cedarschema'), 'utf8');
/** Each call to validate parses the schema again, and blocks until it is done. */
const VALIDATION_BATCH = 16;
const VALIDATION_BATCH_CHARACTERS = 16 * 1024;
const MAX_FINDINGS_SHOWN = 10;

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

class Findings {
  readonly errors: string[] = [];
  readonly warnings: string[] = [];

  constructor(private readonly origin: string) {}

  add(kind: 'errors' | 'warnings', piece: Piece, { message, byteOffset }: Finding): void {
    if (this[kind].length >= MAX_FINDINGS_SHOWN) return;
    const text = `${this.origin}:${positionIn(piece, byteOffset)}: ${cleanText(message)}`;
    if (!this[kind].includes(text)) this[kind].push(text);
  }

  /** Undefined if Cedar itself fails, which becomes an error at `piece`. */
  attempt<T>(piece: Piece, action: () => T): T | undefined {
    try {
      return action();
    } catch (error) {
      return void this.add('errors', piece, { message: `${messageOf(error)}; simplify the policy` });
    }
  }
}

function validate(batch: readonly Piece[], findings: Findings): void {
  const [first] = batch;
  if (!first) return;
  const policies = { staticPolicies: Object.fromEntries(batch.map(({ text }, index) => [index, text])) };
  const answer = findings.attempt(first, () => withCedar((cedar) => cedar.validate({ schema: SCHEMA, policies })));
  if (!answer) return;
  if (answer.type === 'failure')
    return answer.errors.forEach((error) => findings.add('errors', first, findingOf(error)));
  for (const [kind, all] of [
    ['errors', answer.validationErrors],
    ['warnings', answer.validationWarnings],
  ] as const) {
    // Cedar's order changes from run to run, and replicas should report alike.
    const found = all.map(({ policyId, error }) => ({ index: Number(policyId), ...findingOf(error) }));
    found.sort((a, b) => a.index - b.index || (a.byteOffset ?? 0) - (b.byteOffset ?? 0));
    for (const finding of found) findings.add(kind, batch[finding.index] ?? first, finding);
  }
}

/** Throws a UserError that gives each problem's line and column. It yields to the event loop as it goes. */
export async function compile(
  text: string,
  { origin, label, previous, signal }: CompileOptions,
): Promise<PolicySource> {
  if (text.trim() === '') throw new UserError(`${origin}: is empty; for no policies, delete it or write a // comment`);
  const pace = createPacer(signal);
  const known = new Map<string, Analysis>(previous?.policies.map((policy) => [policy.text, policy]));
  const findings = new Findings(origin);
  const policies: Policy[] = [];
  let unvalidated: Piece[] = [];
  for (const piece of splitPolicies(text)) {
    if (findings.errors.length >= MAX_FINDINGS_SHOWN) break;
    await pace();
    const analysis = known.get(piece.text) ?? findings.attempt(piece, () => analyse(piece)) ?? [];
    if (Array.isArray(analysis)) {
      for (const finding of analysis) findings.add('errors', piece, finding);
    } else if (analysis.isAdmission) {
      findings.add('warnings', piece, { message: 'skipped an admission policy, which an authorizer cannot enforce' });
    } else {
      policies.push({ ...analysis, name: analysis.id ?? `${label}:${piece.line}` });
      if (known.has(piece.text)) continue;
      if (analysis.permitsSubresources) {
        const message =
          'this permits subresources too, such as exec; to leave them out, add unless { resource has subresource }';
        findings.add('warnings', piece, { message });
      }
      unvalidated.push(piece);
    }
    const characters = unvalidated.reduce((sum, waiting) => sum + waiting.text.length, 0);
    if (unvalidated.length < VALIDATION_BATCH && characters < VALIDATION_BATCH_CHARACTERS) continue;
    validate(unvalidated, findings);
    unvalidated = [];
  }
  validate(unvalidated, findings);
  if (findings.errors.length > 0) throw new UserError(findings.errors.join('\n'));
  return { text, revision: revisionOf(label, text), policies, warnings: findings.warnings };
}

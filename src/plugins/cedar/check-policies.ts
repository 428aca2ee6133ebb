/** Parses and validates the policies of one text. It runs in a worker. */
import { readFileSync } from 'node:fs';
import { LRUCache } from 'lru-cache';
import { messageOf, UserError } from '../../support/errors.js';
import { packageFile } from '../../support/package-files.js';
import { cleanText } from '../../support/text.js';
import type { NamedText, ParseJob } from '../../workers/parse.js';
import { analyse, type Analysis, type Finding, findingOf } from './analysis.js';
import { withCedar } from './engine.js';
import { type Shape, shapeOf } from './shape.js';
import { type Piece, positionIn, splitPolicies } from './split.js';

const SCHEMA = readFileSync(packageFile('schemas', 'k8s-authorization.cedarschema'), 'utf8');
/** Each call to validate parses the schema again. */
const BATCH_CHARACTERS = 64 * 1024;
const MAX_FINDINGS_SHOWN = 10;
const MAX_POLICIES = 50_000;

interface Input extends NamedText {
  /** Policies that have passed before. */
  known: readonly string[];
}

/** A policy, as its place in `known` if it is there; or a warning. */
type Item = { line: number; policy: Analysis | number } | string;

type ShapedPiece = Piece & { shape: Shape | undefined };

/** Shapes for which validation found nothing. */
const cleanShapes = new LRUCache<string, true>({ maxSize: 4 * 2 ** 20, sizeCalculation: (_, text) => text.length });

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
      this.add('errors', piece, { message: `${messageOf(error)}; simplify the policy` });
      return;
    }
  }
}

function validate(batch: readonly ShapedPiece[], findings: Findings): void {
  const [first] = batch;
  if (!first) return;
  const policies = { staticPolicies: Object.fromEntries(batch.map(({ text }, index) => [index, text])) };
  const answer = findings.attempt(first, () => withCedar((cedar) => cedar.validate({ schema: SCHEMA, policies })));
  if (!answer) return;
  if (answer.type === 'failure')
    return answer.errors.forEach((error) => findings.add('errors', first, findingOf(error)));
  const clean = new Map(batch.entries());
  for (const [kind, all] of [
    ['errors', answer.validationErrors],
    ['warnings', answer.validationWarnings],
  ] as const) {
    // Cedar's order changes from run to run, and replicas should report alike.
    const found = all.map(({ policyId, error }) => ({ index: Number(policyId), ...findingOf(error) }));
    found.sort((a, b) => a.index - b.index || (a.byteOffset ?? 0) - (b.byteOffset ?? 0));
    for (const finding of found) {
      findings.add(kind, batch[finding.index] ?? first, finding);
      clean.delete(finding.index);
    }
  }
  for (const { shape } of clean.values()) if (shape) cleanShapes.set(shape.text, true);
}

function* checkPolicies({ name, text, known }: Input): Generator<Item> {
  const places = new Map(known.map((policy, index) => [policy, index]));
  const findings = new Findings(name);
  let batch: ShapedPiece[] = [];
  let count = 0;
  let characters = 0;
  for (const piece of splitPolicies(text)) {
    if (findings.errors.length >= MAX_FINDINGS_SHOWN) break;
    if (++count > MAX_POLICIES) throw new UserError(`${name}: has over ${MAX_POLICIES} policies; use fewer`);
    const place = places.get(piece.text);
    if (place !== undefined) {
      yield { line: piece.line, policy: place };
      continue;
    }
    const shape = shapeOf(piece.text);
    const analysis = findings.attempt(piece, () => analyse(piece, shape)) ?? [];
    if (Array.isArray(analysis)) {
      for (const finding of analysis) findings.add('errors', piece, finding);
      continue;
    }
    if (analysis.isAdmission) {
      findings.add('warnings', piece, { message: 'skipped an admission policy, which an authorizer cannot enforce' });
      continue;
    }
    for (const message of analysis.warnings) findings.add('warnings', piece, { message });
    yield { line: piece.line, policy: analysis };
    if (shape && cleanShapes.has(shape.text)) continue;
    batch.push({ ...piece, shape });
    if ((characters += piece.text.length) < BATCH_CHARACTERS) continue;
    validate(batch, findings);
    batch = [];
    characters = 0;
  }
  validate(batch, findings);
  if (findings.errors.length > 0) throw new UserError(findings.errors.join('\n'));
  yield* findings.warnings;
}

export const policiesJob: ParseJob<Input, Item> = {
  name: 'cedar-policies',
  // Even for one policy, the validator's first call takes long.
  mayBeCostly: () => true,
  run: checkPolicies,
};

/** What one policy's text says, wherever it stands. */
import type { DetailedError, PolicyJson } from '@cedar-policy/cedar-wasm/nodejs';
import { LRUCache } from 'lru-cache';
import { parseProxyName } from '../../kubernetes/model/target.js';
import { asUid, constraintsOf, dig, isPlain, type Constraints } from './constraints.js';
import { withCedar } from './engine.js';
import { GROUP, LIST_ATTRIBUTES } from './entities.js';
import { findMisspellings } from './misspellings.js';
import { type Read, readsOf } from './reads.js';
import { fillShape, type Shape, shapeOf } from './shape.js';
import type { Piece } from './split.js';

const MAX_POLICY_BYTES = 256 * 1024;
/** Cedar recurses over brackets and operators, on a stack that these two leave room on. */
const MAX_BRACKET_DEPTH = 24;
const MAX_EXPRESSION_DEPTH = 64;

export interface Analysis {
  text: string;
  effect: PolicyJson['effect'];
  id: string | undefined;
  reason: string | undefined;
  constraints: Constraints;
  /** The groups that it names anywhere. */
  groups: readonly string[];
  /** Those of LIST_ATTRIBUTES that it reads or tests for. */
  lists: readonly string[];
  readsTime: boolean;
  /** The single values that it reads. Undefined if it may read more than such values. */
  reads: readonly Read[] | undefined;
  /** Whether `constraints` say all that it asks of a request. */
  isPlain: boolean;
  isAdmission: boolean;
  /** What it does that its author is unlikely to mean. */
  warnings: readonly string[];
}

export interface Finding {
  message: string;
  byteOffset?: number | undefined;
}

export function findingOf({ message, help, sourceLocations }: DetailedError): Finding {
  const [location] = sourceLocations ?? [];
  const plain = message.replace(/^(failed to parse policy from string:|for policy `\d+`,) /, '');
  return { message: [plain, location?.label, help].filter(Boolean).join('; '), byteOffset: location?.start };
}

/** Its scope names only admission's actions, or a kind of object such as core::v1::Pod. */
function isAdmission({ action, resource }: PolicyJson): boolean {
  const actions = 'entities' in action ? action.entities : 'entity' in action ? [action.entity] : [];
  if (actions.length > 0) return actions.every((uid) => dig(uid, 'type') === 'k8s::admission::Action');
  return resource.op === 'is' && /^(?!k8s::).+::v\d\w*::\w+$/.test(resource.entity_type);
}

interface Survey {
  depth: number;
  groups: Set<string>;
  attributes: Set<unknown>;
  readsContext: boolean;
}

function survey(value: unknown, depth: number, found: Survey): Survey {
  if (!(value instanceof Object)) return found;
  found.depth = Math.max(found.depth, depth);
  // In `has a.b` it is a list.
  if ('attr' in value) for (const name of [value.attr].flat()) found.attributes.add(name);
  if ('Var' in value && value.Var === 'context') found.readsContext = true;
  const uid = asUid(value);
  if (uid?.type === GROUP) found.groups.add(uid.id);
  // An operator takes two levels of JSON.
  for (const child of Object.values(value)) survey(child, depth + 0.5, found);
  return found;
}

/** Cedar's JSON for each shape, as text. */
const parsedShapes = new LRUCache<string, string>({
  maxSize: 8 * 2 ** 20,
  sizeCalculation: (json, text) => json.length + text.length,
});

function parse(text: string, shape: Shape | undefined): PolicyJson | Finding[] {
  if (shape && !parsedShapes.has(shape.text)) {
    const answer = withCedar((cedar) => cedar.policyToJson(shape.text));
    if (answer.type === 'success') parsedShapes.set(shape.text, JSON.stringify(answer.json));
  }
  const template = shape && parsedShapes.get(shape.text);
  if (template) return JSON.parse(fillShape(template, shape)) as PolicyJson;
  const answer = withCedar((cedar) => cedar.policyToJson(text));
  return answer.type === 'success' ? answer.json : answer.errors.map(findingOf);
}

/** For a policy that has loaded. */
export function parsePolicy(text: string): PolicyJson {
  const json = parse(text, shapeOf(text));
  if (Array.isArray(json)) throw new Error(`a policy that loaded does not parse: ${json[0]?.message}`);
  return json;
}

/** Parses, and does not validate. */
export function analyse({ text, depth }: Piece, shape?: Shape): Analysis | Finding[] {
  if (Buffer.byteLength(text) > MAX_POLICY_BYTES)
    return [{ message: `the policy is over ${MAX_POLICY_BYTES} bytes; split it` }];
  if (depth > MAX_BRACKET_DEPTH)
    return [{ message: `brackets nest over ${MAX_BRACKET_DEPTH} deep; flatten the policy` }];
  const json = parse(text, shape);
  if (Array.isArray(json)) return json;
  const found = survey(json, 0, { depth: 0, groups: new Set(), attributes: new Set(), readsContext: false });
  // Cedar joins a policy's clauses with && too.
  if (found.depth + json.conditions.length > MAX_EXPRESSION_DEPTH) {
    const advice = 'write a chain of || as [...].contains(...), or split the policy';
    return [{ message: `operators nest or chain over ${MAX_EXPRESSION_DEPTH} deep; ${advice}` }];
  }
  const constraints = constraintsOf(json);
  const warnings = [...findMisspellings(json.conditions)].map((advice) => `a comparison can never hold: ${advice}`);
  if (json.effect === 'permit' && constraints.has('resource.resource') && !found.attributes.has('subresource'))
    warnings.push(
      'this permits subresources too, such as exec; to leave them out, add unless { resource has subresource }',
    );
  const withPort = constraints.get('resource.name')?.find((name) => name.includes(':'));
  if (json.effect === 'forbid' && withPort && constraints.get('resource.subresource')?.includes('proxy'))
    warnings.push(
      `"${withPort}" can also be reached by its port's name, or with no port; forbid "${parseProxyName(withPort).name}"`,
    );
  return {
    text,
    effect: json.effect,
    id: json.annotations?.id || undefined,
    reason: json.annotations?.reason || undefined,
    constraints,
    groups: [...found.groups],
    lists: LIST_ATTRIBUTES.filter((name) => found.attributes.has(name)),
    isAdmission: isAdmission(json),
    readsTime: found.readsContext,
    reads: readsOf(json),
    isPlain: isPlain(json, constraints),
    warnings,
  };
}

/** What one policy's text says, wherever it stands. */
import type { DetailedError, PolicyJson } from '@cedar-policy/cedar-wasm/nodejs';
import { asUid, constraintsOf, dig, type Constraints } from './constraints.js';
import { withCedar } from './engine.js';
import { GROUP } from './entities.js';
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
  isAdmission: boolean;
  /** Whether it permits a named resource and says nothing of subresources, which it therefore permits too. */
  permitsSubresources: boolean;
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
  readsSubresource: boolean;
}

function survey(value: unknown, depth: number, found: Survey): Survey {
  if (!(value instanceof Object)) return found;
  found.depth = Math.max(found.depth, depth);
  found.readsSubresource ||= dig(value, 'attr') === 'subresource';
  const uid = asUid(value);
  if (uid?.type === GROUP) found.groups.add(uid.id);
  // An operator takes two levels of JSON.
  for (const child of Object.values(value)) survey(child, depth + 0.5, found);
  return found;
}

/** Parses, and does not validate. */
export function analyse({ text, depth }: Piece): Analysis | Finding[] {
  if (Buffer.byteLength(text) > MAX_POLICY_BYTES)
    return [{ message: `the policy is over ${MAX_POLICY_BYTES} bytes; split it` }];
  if (depth > MAX_BRACKET_DEPTH)
    return [{ message: `brackets nest over ${MAX_BRACKET_DEPTH} deep; flatten the policy` }];
  const answer = withCedar((cedar) => cedar.policyToJson(text));
  if (answer.type === 'failure') return answer.errors.map(findingOf);
  const { json } = answer;
  const found = survey(json, 0, { depth: 0, groups: new Set(), readsSubresource: false });
  // Cedar joins a policy's clauses with && too.
  if (found.depth + json.conditions.length > MAX_EXPRESSION_DEPTH) {
    const advice = 'write a chain of || as [...].contains(...), or split the policy';
    return [{ message: `operators nest or chain over ${MAX_EXPRESSION_DEPTH} deep; ${advice}` }];
  }
  const constraints = constraintsOf(json);
  return {
    text,
    effect: json.effect,
    id: json.annotations?.id || undefined,
    reason: json.annotations?.reason || undefined,
    constraints,
    groups: [...found.groups],
    isAdmission: isAdmission(json),
    permitsSubresources: json.effect === 'permit' && constraints.has('resource.resource') && !found.readsSubresource,
  };
}

/** Which single values of a request can change what a policy says about it. */
import type { PolicyJson } from '@cedar-policy/cedar-wasm/nodejs';
import { dig, literalsOf, uidOfLiteral } from './constraints.js';
import { GROUP, LIST_ATTRIBUTES } from './entities.js';

/** `principal` or `resource` for that entity's ID, and `principal.name` for an attribute. */
export type Read = string;

/** Stands for anything that the rest of this file does not follow. */
const UNKNOWN = '?';
const ENTITIES = ['principal', 'resource'];

/** Their results depend on their operands alone, and on no entity's data. */
const PURE_OPERATORS = [
  ...['==', '!=', '<', '<=', '>', '>=', '&&', '||', '!', '+', '-', '*', 'neg'],
  ...['contains', 'containsAll', 'containsAny', 'isEmpty', 'like', 'if-then-else'],
];
const OPERANDS = ['left', 'right', 'arg', 'if', 'then', 'else'];

function readsOfVariable(variable: unknown): Read[] {
  if (variable === 'action') return [];
  return [ENTITIES.find((name) => name === variable) ?? UNKNOWN];
}

/** A principal is never a group, so its ID has no part in whether it is in one. */
function readsOfMembership(variable: unknown, literals: readonly unknown[]): Read[] {
  const uids = literals.map(uidOfLiteral);
  if (uids.includes(undefined)) return [UNKNOWN];
  return variable === 'principal' && uids.every((uid) => uid?.type === GROUP) ? [] : readsOfVariable(variable);
}

function readsOfExpression(expression: unknown): Read[] {
  const [operator = ''] = Object.keys(expression ?? {});
  const body = dig(expression, operator);
  const variable = dig(body, 'left', 'Var');
  const entity = ENTITIES.find((name) => name === variable);
  switch (operator) {
    case 'Value':
      return [];
    case 'Var':
      return readsOfVariable(body);
    case 'Set':
      return Array.isArray(body) ? body.flatMap(readsOfExpression) : [UNKNOWN];
    case '.':
    case 'has': {
      const attribute = dig(body, 'attr');
      const isSingle = entity && typeof attribute === 'string' && !LIST_ATTRIBUTES.includes(attribute);
      return [isSingle ? `${entity}.${attribute}` : UNKNOWN];
    }
    case 'in':
      return readsOfMembership(variable, literalsOf(dig(body, 'right')));
    case 'is':
      if (!entity) return [UNKNOWN];
      return dig(body, 'in') ? readsOfMembership(variable, literalsOf(dig(body, 'in'))) : [];
    default: {
      if (!PURE_OPERATORS.includes(operator)) return [UNKNOWN];
      const operands = OPERANDS.map((name) => dig(body, name)).filter((operand) => operand !== undefined);
      return operands.flatMap(readsOfExpression);
    }
  }
}

function readsOfScope(policy: PolicyJson, variable: 'principal' | 'resource'): Read[] {
  const scope = policy[variable];
  if (scope.op === '==') return [variable];
  if (scope.op === 'in') return readsOfMembership(variable, [dig(scope, 'entity')]);
  return scope.op === 'is' && scope.in ? readsOfMembership(variable, [dig(scope.in, 'entity')]) : [];
}

/**
 * What it reads besides the action, the types of the entities, and the groups that it names. Undefined if it may read
 * more, such as the time or a selector.
 */
export function readsOf(policy: PolicyJson): Read[] | undefined {
  const reads = new Set([
    ...readsOfScope(policy, 'principal'),
    ...readsOfScope(policy, 'resource'),
    ...policy.conditions.flatMap(({ body }) => readsOfExpression(body)),
  ]);
  return reads.has(UNKNOWN) ? undefined : [...reads];
}

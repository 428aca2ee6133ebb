/** What a request must look like for a policy to matter, read from the policy's scope and leading conditions. */
import type { PolicyJson, TypeAndId } from '@cedar-policy/cedar-wasm/nodejs';
import { ACTION, type CedarRequest, GROUP, RESOURCE, SERVICE_ACCOUNT } from './entities.js';

/** The more selective come first. */
export const FACETS = [
  'principal.name',
  'principal in',
  'principal',
  'principal.namespace',
  'resource.namespace',
  'resource.name',
  'resource',
  'resource.path',
  'resource.resource',
  'resource.subresource',
  'resource.apiGroup',
  'action',
  'resource is',
  'principal is',
] as const;

export type Facet = (typeof FACETS)[number];

/** A policy neither matches nor, if it is a forbid, errors unless each facet here has one of its values. */
export type Constraints = ReadonlyMap<Facet, readonly string[]>;

type Constraint = [Facet, string[]];

const REQUIRED_ATTRIBUTES = new Map([
  [`principal is ${SERVICE_ACCOUNT}`, ['principal.namespace']],
  [`resource is ${RESOURCE}`, ['resource.apiGroup', 'resource.resource']],
  [`resource is ${SERVICE_ACCOUNT}`, ['resource.name', 'resource.namespace']],
  ['resource is k8s::User', ['resource.name']],
  [`resource is ${GROUP}`, ['resource.name']],
  ['resource is k8s::NonResourceURL', ['resource.path']],
]);

const uidText = ({ type, id }: TypeAndId): string => `${type} ${id}`;

/** A request's values for a facet. */
export function valuesOf(access: CedarRequest, facet: Facet): Iterable<string> {
  if (facet === 'action') return [access.verb];
  if (facet === 'principal in') return access.groups;
  const { uid, attrs } = facet.startsWith('principal') ? access.principal : access.resource;
  if (facet.endsWith(' is')) return [uid.type];
  if (!facet.includes('.')) return [uidText(uid)];
  const value = attrs[facet.slice(facet.indexOf('.') + 1)];
  return typeof value === 'string' ? [value] : [];
}

/** Follows a path into Cedar's JSON form, whose every level is one of many shapes. */
export function dig(value: unknown, ...path: string[]): unknown {
  return path.reduce((at, key): unknown => (at instanceof Object ? Reflect.get(at, key) : undefined), value);
}

export function asUid(value: unknown): TypeAndId | undefined {
  const type = dig(value, 'type');
  const id = dig(value, 'id');
  return typeof type === 'string' && typeof id === 'string' ? { type, id } : undefined;
}

/** A scope and a condition write an entity in different forms. */
export function uidOfLiteral(literal: unknown): TypeAndId | undefined {
  return asUid(literal) ?? asUid(dig(literal, '__entity'));
}

/** `principal`, or `principal.name`, for the expression that says so. */
function subjectOf(expression: unknown): string | undefined {
  const variable = dig(expression, 'Var') ?? dig(expression, '.', 'left', 'Var');
  const attribute = dig(expression, '.', 'attr');
  if (typeof variable !== 'string') return undefined;
  return typeof attribute === 'string' ? `${variable}.${attribute}` : variable;
}

/** For `subject == literal` or `subject in literal`, with any of these literals. */
function compare(subject: string | undefined, operator: '==' | 'in', literals: unknown[]): Constraint | undefined {
  const facet = FACETS.find((name) => name === (operator === 'in' && subject !== 'action' ? `${subject} in` : subject));
  const values = literals.flatMap((literal) => {
    const uid = uidOfLiteral(literal);
    if (facet?.includes('.')) return typeof literal === 'string' ? [literal] : [];
    if (facet === 'action') return uid?.type === ACTION ? [uid.id] : [];
    if (facet === 'principal in') return uid?.type === GROUP ? [uid.id] : [];
    return uid ? [uidText(uid)] : [];
  });
  return facet && values.length === literals.length ? [facet, values] : undefined;
}

export function literalsOf(expression: unknown): unknown[] {
  const items = dig(expression, 'Set');
  return (Array.isArray(items) ? items : [expression]).map((item) => dig(item, 'Value'));
}

function typeTest(subject: string | undefined, type: unknown): Constraint | undefined {
  const facet = FACETS.find((name) => name === `${subject} is`);
  return facet && typeof type === 'string' ? [facet, [type]] : undefined;
}

/** The constraint that an expression is exactly equal to, if it is that simple. */
export function constraintOf(expression: unknown): Constraint | undefined {
  const [operator = ''] = Object.keys(expression ?? {});
  const left = dig(expression, operator, 'left');
  const right = dig(expression, operator, 'right');
  switch (operator) {
    case '==':
      return (
        compare(subjectOf(left), '==', [dig(right, 'Value')]) ?? compare(subjectOf(right), '==', [dig(left, 'Value')])
      );
    case 'in':
      return compare(subjectOf(left), 'in', literalsOf(right));
    case 'contains':
      return dig(left, 'Set') ? compare(subjectOf(right), '==', literalsOf(left)) : undefined;
    case 'is':
      return dig(expression, 'is', 'in') ? undefined : typeTest(subjectOf(left), dig(expression, 'is', 'entity_type'));
    case '||': {
      const a = constraintOf(left);
      const b = constraintOf(right);
      return a && a[0] === b?.[0] ? [a[0], [...a[1], ...b[1]]] : undefined;
    }
    default:
      return undefined;
  }
}

function conjunctsOf(expression: unknown): unknown[] {
  const and = dig(expression, '&&');
  return and ? [...conjunctsOf(dig(and, 'left')), ...conjunctsOf(dig(and, 'right'))] : [expression];
}

function scopeConstraints(policy: PolicyJson): (Constraint | undefined)[] {
  return (['principal', 'action', 'resource'] as const).flatMap((subject) => {
    const scope = policy[subject];
    if (scope.op === 'All') return [];
    if (scope.op === 'is')
      return [typeTest(subject, scope.entity_type), compare(subject, 'in', [dig(scope.in, 'entity')])];
    return [compare(subject, scope.op, 'entities' in scope ? scope.entities : [dig(scope, 'entity')])];
  });
}

/**
 * A forbid's error is a failure, which narrowing must not hide. So its conditions count only up to the first that might
 * error. A permit that errors does not match, so all of its simple conditions count.
 */
export function constraintsOf(policy: PolicyJson): Constraints {
  const constraints = new Map<Facet, readonly string[]>();
  const present = new Set(['principal.name']);
  const add = ([facet, values]: Constraint): void => {
    if (!constraints.has(facet)) constraints.set(facet, [...new Set(values)].sort());
    for (const name of (values.length === 1 && REQUIRED_ATTRIBUTES.get(`${facet} ${values[0]}`)) || [])
      present.add(name);
  };
  for (const constraint of scopeConstraints(policy)) if (constraint) add(constraint);

  const conditions = policy.conditions.flatMap(({ kind, body }) => (kind === 'when' ? conjunctsOf(body) : [undefined]));
  for (const condition of conditions) {
    const owner = dig(condition, 'has', 'left', 'Var');
    const attribute = dig(condition, 'has', 'attr');
    const constraint = constraintOf(condition);
    const mayError = !constraint || (constraint[0].includes('.') && !present.has(constraint[0]));
    if (typeof owner === 'string' && typeof attribute === 'string') present.add(`${owner}.${attribute}`);
    else if (mayError && policy.effect === 'forbid') break;
    else if (constraint) add(constraint);
  }
  return constraints;
}

/** Whether its constraints say all that its conditions do, apart from leaving out subresources. */
export function isPlain(policy: PolicyJson, constraints: Constraints): boolean {
  const isStated = (condition: unknown): boolean => {
    const [facet, values] = constraintOf(condition) ?? [];
    const tested = `${String(dig(condition, 'has', 'left', 'Var'))}.${String(dig(condition, 'has', 'attr'))}`;
    if (!facet) return FACETS.some((name) => name === tested && constraints.has(name));
    return new Set(values).size === constraints.get(facet)?.filter((value) => values?.includes(value)).length;
  };
  return policy.conditions.every(({ kind, body }) =>
    kind === 'when' ? conjunctsOf(body).every(isStated) : dig(body, 'has', 'attr') === 'subresource',
  );
}

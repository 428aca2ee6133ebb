/** Evaluates a Cedar policy for one request and one name. The groups, the uid and the time stay open. */
import type { PolicyJson } from '@cedar-policy/cedar-wasm/nodejs';
import { SELECTING_VERBS } from '../../../kubernetes/model/known-resources.js';
import { asUid, dig } from '../../../plugins/cedar/constraints.js';
import { ACTION, type CedarRequest, type Entity, GROUP, RESOURCE } from '../../../plugins/cedar/entities.js';
import { DAY_MS, parseDurationMs } from '../../../support/duration.js';
import { patternOf, readsResourceId } from './cedar-concerns.js';
import {
  all,
  and,
  any,
  atom,
  hasDoubts,
  doubtful,
  type Formula,
  inGroup,
  not,
  or,
  TIME,
  TIME_OF_DAY,
  UID,
} from './formula.js';
import { matches } from './values.js';
import type { Work } from './work.js';

const ERROR = Symbol('error');
/** A value that the model does not follow, such as a selector's content or a sum. */
const OPAQUE = Symbol('opaque');
const SELECTORS = ['labelSelector', 'fieldSelector'];
const TEXT_ATTRIBUTES = ['apiGroup', 'resource', 'subresource', 'namespace', 'name', 'path', 'key', 'value'];
const EXTRAS = ['extra', 'nodeName'];

/** An attribute's text, and what it is the name of. */
export interface Compared {
  text: string;
  names: 'a namespace' | 'an identity' | 'something else';
}

/** Whether the two may be equal or unequal, whatever their texts. */
export type IsOpen = (one: Compared, other: Compared) => boolean;

type Value =
  | string
  | number
  | boolean
  | symbol
  | ({ kind: 'text' } & Compared)
  | { kind: 'set'; items: Value[] }
  | { kind: 'clock'; variable: string }
  | { kind: 'context' }
  /** The principal has no `id`, since that is the uid. */
  | { kind: 'entity'; type: string; id?: string; attrs?: Entity['attrs'] };

/** What an expression comes to under each condition. The conditions exclude each other, and one always holds. */
type Cases = { when: Formula; value: Value }[];

export interface Truth {
  holds: Formula;
  fails: Formula;
}

export interface Setting {
  access: CedarRequest;
  /** Tells this request's doubts from another's. */
  requestKey: string;
  /** The earliest time that counts, as `Date.now()` counts. */
  at: number;
  work: Work;
  isOpen: IsOpen | undefined;
}

const just = (value: Value): Cases => [{ when: true, value }];

function fromTruth({ holds, fails }: Truth): Cases {
  const cases = [
    { when: holds, value: true },
    { when: and(not(holds), not(fails)), value: false },
    { when: fails, value: ERROR },
  ];
  return cases.filter(({ when }) => when !== false);
}

const fromFormula = (holds: Formula): Cases => fromTruth({ holds, fails: false });

function isKind<Kind extends string>(value: Value | undefined, kind: Kind): value is Extract<Value, { kind: Kind }> {
  return typeof value === 'object' && value.kind === kind;
}

const textOf = (value: Value): Value => (isKind(value, 'text') ? value.text : value);

function whatIsNamedBy(type: string, attribute: string): Compared['names'] {
  if (attribute === 'namespace') return 'a namespace';
  return attribute === 'name' && type !== RESOURCE && type !== GROUP ? 'an identity' : 'something else';
}

function parseTime(operator: string, text: string): number | undefined {
  if (operator === 'datetime') return Date.parse(text.replace(/([+-]\d\d)(\d\d)$/, '$1:$2')) || undefined;
  const [, sign, days = '0', rest = ''] = /^(-?)(?:(\d+)d)?(.*)$/s.exec(text) ?? [];
  const ms = parseDurationMs(rest || '0');
  return ms === undefined ? undefined : (sign ? -1 : 1) * (Number(days) * DAY_MS + ms);
}

class Evaluator {
  constructor(
    private readonly setting: Setting,
    private readonly place: string,
  ) {}

  truthOf(expression: unknown): Truth {
    const left = dig(expression, '&&', 'left') ?? dig(expression, '||', 'left');
    if (left !== undefined) {
      const isAnd = dig(expression, '&&') !== undefined;
      const first = this.truthOf(left);
      const goesOn = isAnd ? first.holds : and(not(first.holds), not(first.fails));
      if (goesOn === false) return first;
      const second = this.truthOf(dig(expression, isAnd ? '&&' : '||', 'right'));
      const holds = isAnd ? and(first.holds, second.holds) : or(first.holds, and(not(first.fails), second.holds));
      return { holds, fails: or(first.fails, and(goesOn, second.fails)) };
    }
    const cases = this.evaluate(expression);
    const when = (value: Value): Formula => any(cases.map((each) => each.value === value && each.when));
    const isOpaque = when(OPAQUE);
    return {
      holds: or(when(true), isOpaque !== false && and(isOpaque, this.undecided(expression))),
      fails: when(ERROR),
    };
  }

  private undecided(what: unknown): Formula {
    const cause = `${this.place} has a condition that the model cannot decide, such as one on selectors, extras or numbers`;
    return doubtful(`${this.setting.requestKey} ${JSON.stringify(what)}`, { cause, isForEngine: true });
  }

  private evaluate(expression: unknown): Cases {
    this.setting.work.spend();
    const [operator = ''] = Object.keys(expression ?? {});
    const body = dig(expression, operator);
    if (operator === 'Value') return just(readLiteral(body));
    if (operator === 'Var') return just(this.readVariable(body));
    if (operator === '&&' || operator === '||') return fromTruth(this.truthOf(expression));
    if (operator === 'if-then-else') {
      return fromTruth(this.truthOf(dig(body, 'if'))).flatMap(({ when, value }) => {
        const branch = value === ERROR ? just(ERROR) : this.evaluate(dig(body, value ? 'then' : 'else'));
        return branch.map((each) => ({ when: and(when, each.when), value: each.value }));
      });
    }
    if (operator === 'is' && dig(body, 'in')) {
      const left = dig(body, 'left');
      const isOfType = { is: { left, entity_type: dig(body, 'entity_type') } };
      return this.evaluate({ '&&': { left: isOfType, right: { in: { left, right: dig(body, 'in') } } } });
    }
    const named =
      operator === 'Record' ? Object.values(body ?? {}) : ['left', 'right', 'arg'].map((key) => dig(body, key));
    const operands: unknown[] = Array.isArray(body) ? body : named.filter((operand) => operand !== undefined);
    return this.combine(
      operands,
      [],
      (values) => this.apply(operator, body, values) ?? this.giveUp(expression, operator),
    );
  }

  /** Calls `apply` with each combination of the operands' cases. */
  private combine(operands: readonly unknown[], chosen: Value[], apply: (values: Value[]) => Cases): Cases {
    const values = [...chosen];
    while (values.length < operands.length) {
      const cases = this.evaluate(operands[values.length]);
      const [only] = cases;
      if (cases.length === 1 && only && only.value !== ERROR) {
        values.push(only.value);
        continue;
      }
      return cases.flatMap(({ when, value }) => {
        const results = value === ERROR ? just(ERROR) : this.combine(operands, [...values, value], apply);
        return results.map((each) => ({ when: and(when, each.when), value: each.value }));
      });
    }
    return apply(values);
  }

  private giveUp(expression: unknown, operator: string): Cases {
    const neverFails = /^(Record|Set|!|[=!]=|[<>]=?|in|is|has|like|contains.*|isEmpty)$/.test(operator);
    const fails = !neverFails && this.undecided(['fails', expression]);
    return [
      { when: not(fails), value: OPAQUE },
      { when: fails, value: ERROR },
    ];
  }

  private readVariable(name: unknown): Value {
    const { principal, resource, verb } = this.setting.access;
    if (name === 'principal') return { kind: 'entity', type: principal.uid.type, attrs: principal.attrs };
    if (name === 'resource') return { kind: 'entity', ...resource.uid, attrs: resource.attrs };
    return name === 'action' ? { kind: 'entity', type: ACTION, id: verb } : { kind: 'context' };
  }

  /** Undefined where the model gives up. */
  private apply(operator: string, body: unknown, values: Value[]): Cases | undefined {
    const [left, right] = values;
    if (values.includes(OPAQUE)) return undefined;
    if (operator === 'Set') return just({ kind: 'set', items: values });
    if (operator === '.') return this.readAttribute(left, String(dig(body, 'attr')));
    if (operator === 'toTime')
      return isKind(left, 'clock') ? just({ kind: 'clock', variable: TIME_OF_DAY }) : undefined;
    if (operator === 'datetime' || operator === 'duration') {
      const ms = typeof left === 'string' ? parseTime(operator, left) : undefined;
      return ms === undefined ? undefined : just(ms);
    }
    const holds = left === undefined ? undefined : this.test(operator, body, left, right ?? OPAQUE);
    return holds === undefined ? undefined : fromFormula(holds);
  }

  private test(operator: string, body: unknown, left: Value, right: Value): Formula | undefined {
    const items = (value: Value): Value[] => (isKind(value, 'set') ? value.items : [value]);
    const contains = (item: Value): Formula => any(items(left).map((each) => this.equals(each, item)));
    switch (operator) {
      case '!':
        return left !== true;
      case '==':
        return this.equals(left, right);
      case '!=':
        return not(this.equals(left, right));
      case '>=':
      case '<':
        return operator === '<' ? not(this.isAtLeast(left, right)) : this.isAtLeast(left, right);
      case '<=':
      case '>':
        return operator === '>' ? not(this.isAtLeast(right, left)) : this.isAtLeast(right, left);
      case 'in':
        return any(items(right).map((each) => or(this.equals(left, each), isMember(left, each))));
      case 'is':
        return isKind(left, 'entity') && left.type === dig(body, 'entity_type');
      case 'has':
        return this.has(left, dig(body, 'attr'));
      case 'like': {
        const text = textOf(left);
        return typeof text === 'string' && matches(patternOf(dig(body, 'pattern')), text);
      }
      case 'contains':
        return contains(right);
      case 'containsAny':
        return any(items(right).map(contains));
      case 'containsAll':
        return all(items(right).map(contains));
      default:
        return undefined;
    }
  }

  private has(owner: Value, attribute: unknown): Formula | undefined {
    if (isKind(owner, 'context')) return attribute === 'now';
    if (!isKind(owner, 'entity') || !owner.attrs || typeof attribute !== 'string') return undefined;
    const { access, requestKey } = this.setting;
    const canSelect = owner.type === RESOURCE && SELECTING_VERBS.includes(access.verb);
    const canHave = SELECTORS.includes(attribute)
      ? canSelect
      : EXTRAS.includes(attribute) && owner.type === access.principal.uid.type;
    if (!canHave) return Object.hasOwn(owner.attrs, attribute);
    const cause = `${this.place} reads ${attribute}, which the model does not follow`;
    return doubtful(`${requestKey} ${owner.id ?? 'principal'} has ${attribute}`, {
      cause,
      isUnusual: true,
      isForEngine: true,
    });
  }

  private readAttribute(owner: Value | undefined, attribute: string): Cases | undefined {
    if (isKind(owner, 'context')) return just(attribute === 'now' ? { kind: 'clock', variable: TIME } : ERROR);
    const isThere = owner === undefined ? undefined : this.has(owner, attribute);
    if (!isKind(owner, 'entity') || isThere === undefined) return undefined;
    const text = owner.attrs?.[attribute];
    const value: Value =
      typeof text === 'string' ? { kind: 'text', text, names: whatIsNamedBy(owner.type, attribute) } : OPAQUE;
    const cases = [
      { when: isThere, value },
      { when: not(isThere), value: ERROR },
    ];
    return cases.filter(({ when }) => when !== false);
  }

  private isAtLeast(left: Value, right: Value): Formula {
    if (typeof left === 'number' && typeof right === 'number') return left >= right;
    if (isKind(left, 'clock') && typeof right === 'number') return isFrom(left.variable, right, this.setting.at);
    if (isKind(right, 'clock') && typeof left === 'number')
      return not(isFrom(right.variable, left + 1, this.setting.at));
    return this.undecided([left, '>=', right]);
  }

  private equals(left: Value, right: Value): Formula {
    if (isKind(left, 'clock') || isKind(right, 'clock'))
      return and(this.isAtLeast(left, right), this.isAtLeast(right, left));
    if (isKind(left, 'set') && isKind(right, 'set')) {
      const isWithin = (one: Value[], other: Value[]): Formula =>
        all(one.map((item) => any(other.map((each) => this.equals(item, each)))));
      return and(isWithin(left.items, right.items), isWithin(right.items, left.items));
    }
    if (isKind(left, 'context')) return isKind(right, 'context');
    if (isKind(left, 'text') && isKind(right, 'text') && this.setting.isOpen?.(left, right)) {
      const cause = `${this.place} compares two attributes, so a person or a namespace with the right name may get further by a route; narrow that policy, or close the route`;
      return doubtful(`${this.setting.requestKey} ${JSON.stringify([left, right])}`, { cause });
    }
    if (!isKind(left, 'entity') || !isKind(right, 'entity')) return textOf(left) === textOf(right);
    if (left.type !== right.type) return false;
    const id = left.id ?? right.id;
    if (left.id === undefined || right.id === undefined) return id === undefined || atom(UID, id);
    // The ID of a resource holds the version of its API group, and the client chooses that.
    const versionless = (text: string): string => text.replace(/^(\/apis\/[^/]+)\/[^/]+/, '$1');
    if (left.type !== RESOURCE || versionless(left.id) === left.id) return left.id === right.id;
    return versionless(left.id) === versionless(right.id) && this.undecided([left.id, right.id]);
  }
}

function isMember(member: Value, group: Value): Formula {
  const isPrincipal = isKind(member, 'entity') && member.id === undefined;
  return isPrincipal && isKind(group, 'entity') && group.type === GROUP && inGroup(group.id ?? '');
}

/** Whether the clock has reached the value. No time before `at` counts. */
export function isFrom(variable: string, value: number, at: number): Formula {
  if (value <= (variable === TIME ? at : 0)) return true;
  return value < (variable === TIME ? Infinity : DAY_MS) && atom(variable, value);
}

function readLiteral(literal: unknown): Value {
  const uid = asUid(dig(literal, '__entity'));
  if (uid) return { kind: 'entity', ...uid };
  if (typeof literal === 'number') return Number.isSafeInteger(literal) ? literal : OPAQUE;
  return typeof literal === 'string' || typeof literal === 'boolean' ? literal : OPAQUE;
}

/** The scope and the clauses, as the expressions that Cedar joins with `&&`. */
function expressionOf(policy: PolicyJson): unknown {
  const entity = (uid: unknown): unknown => ({ Value: { __entity: uid } });
  const scope = (['principal', 'action', 'resource'] as const).flatMap((name): unknown[] => {
    const own = policy[name];
    const left = { Var: name };
    if (own.op === 'All') return [];
    if (own.op === 'is')
      return [{ is: { left, entity_type: own.entity_type, in: own.in && entity(dig(own.in, 'entity')) } }];
    const right = 'entities' in own ? { Set: own.entities.map(entity) } : entity(dig(own, 'entity'));
    return [{ [own.op]: { left, right } }];
  });
  const clauses = policy.conditions.map(({ kind, body }) => (kind === 'when' ? body : { '!': { arg: body } }));
  return [...scope, ...clauses].reduce((left, right) => ({ '&&': { left, right } }), { Value: true });
}

/** One policy's whole condition. It keeps each result under the parts of the request that the policy can see. */
export class Condition {
  private readonly expression: unknown;
  private readonly attributes: string[];
  private readonly readsResourceId: boolean;
  private readonly readsVerb: boolean;
  private readonly known = new Map<string, Truth>();

  constructor(
    policy: PolicyJson,
    private readonly place: string,
  ) {
    this.expression = expressionOf(policy);
    const text = JSON.stringify(this.expression);
    this.attributes = TEXT_ATTRIBUTES.filter((name) => text.includes(`"attr":"${name}"`));
    // Only some verbs come with selectors.
    this.readsVerb = text.includes('"Var":"action"') || SELECTORS.some((name) => text.includes(name));
    this.readsResourceId = readsResourceId(policy);
  }

  /** All that it can see of the request, but for the principal. */
  viewOf({ verb, resource }: CedarRequest): string {
    const seen = this.attributes.map((name) => resource.attrs[name]);
    return JSON.stringify([this.readsVerb && verb, resource.uid.type, this.readsResourceId && resource.uid.id, seen]);
  }

  evaluate(setting: Setting): Truth {
    const { uid, attrs } = setting.access.principal;
    const key = JSON.stringify([uid.type, this.attributes.map((name) => attrs[name])]) + this.viewOf(setting.access);
    const truth = this.known.get(key) ?? new Evaluator(setting, this.place).truthOf(this.expression);
    setting.work.spend();
    // A doubt belongs to one request.
    if (!this.known.has(key) && !hasDoubts(truth.holds) && !hasDoubts(truth.fails)) this.known.set(key, truth);
    return truth;
  }
}

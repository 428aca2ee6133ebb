/** What the libraries share: how they are declared, and how CEL compares values. */
import { type Environment, Optional } from '@marcbachmann/cel-js';
import { Duration, UnsignedInt } from '@marcbachmann/cel-js/evaluator';
import { charge, chargeWhole } from '../cost.js';

/** Handlers by signature. A namespace is written with an underscore, as in `sets_contains`. */
export type Library = Record<string, Parameters<Environment['registerFunction']>[0]['handler']>;

/** A value of one of Kubernetes' own types. Two of a type are equal if their keys are. */
export abstract class Opaque {
  abstract get key(): string;
}

export const INT_LIMIT = 2n ** 63n;

export function checkedInt(value: bigint): bigint {
  if (value >= INT_LIMIT || value < -INT_LIMIT) throw new Error('the value is no 64-bit integer');
  return value;
}

export function succeeds(parse: () => unknown): boolean {
  try {
    parse();
    return true;
  } catch {
    return false;
  }
}

function numberOf(value: unknown): number | bigint | undefined {
  if (value instanceof UnsignedInt) return value.value;
  return typeof value === 'number' || typeof value === 'bigint' ? value : undefined;
}

/** The library makes a plain object of a map literal. */
export function entriesOf(map: object): [unknown, unknown][] {
  return map instanceof Map ? [...map] : Object.entries(map);
}

export function isMap(value: unknown): value is object {
  return value instanceof Map || (value instanceof Object && Object.getPrototypeOf(value) === Object.prototype);
}

export function sign<T>(a: T, b: T): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

/** Negative if `a` comes first. It throws for values that have no order between them. */
export function compare(a: unknown, b: unknown): number {
  chargeWhole(a);
  const x = numberOf(a);
  const y = numberOf(b);
  if (x !== undefined && y !== undefined) return sign(x, y);
  // Go orders strings by their UTF-8 bytes, and JavaScript by UTF-16 units.
  if (typeof a === 'string' && typeof b === 'string') {
    return /[\ud800-\udfff]/.test(a + b) ? Buffer.compare(Buffer.from(a), Buffer.from(b)) : sign(a, b);
  }
  if (typeof a === 'boolean' && typeof b === 'boolean') return sign(a, b);
  if (a instanceof Uint8Array && b instanceof Uint8Array) return Buffer.compare(a, b);
  if ((a instanceof Date && b instanceof Date) || (a instanceof Duration && b instanceof Duration)) {
    return sign(Number(a), Number(b));
  }
  throw new Error('the values cannot be compared');
}

export function equals(a: unknown, b: unknown): boolean {
  if (typeof a === 'string') return chargeWhole(a) === b;
  charge(1);
  const x = numberOf(a);
  const y = numberOf(b);
  if (x !== undefined && y !== undefined) return x >= y && x <= y;
  if (Array.isArray(a) && Array.isArray(b)) return a.length === b.length && a.every((item, n) => equals(item, b[n]));
  if (isMap(a) && isMap(b)) {
    const own = entriesOf(a);
    const other = new Map(entriesOf(b));
    charge(own.length + other.size);
    return own.length === other.size && own.every(([key, item]) => other.has(key) && equals(item, other.get(key)));
  }
  if (a instanceof Optional && b instanceof Optional) return equals(a.orValue(undefined), b.orValue(undefined));
  if (a instanceof Opaque && b instanceof Opaque) return a.constructor === b.constructor && a.key === b.key;
  const isOrdered = [Uint8Array, Date, Duration].some((type) => a instanceof type && b instanceof type);
  return isOrdered ? compare(a, b) === 0 : a === b;
}

/** The three methods that quantities and versions are compared with. */
export function comparisons<T>(type: string, order: (a: T, b: T) => number): Library {
  return {
    [`${type}.compareTo(${type}): int`]: (a: T, b: T) => BigInt(order(a, b)),
    [`${type}.isGreaterThan(${type}): bool`]: (a: T, b: T) => order(a, b) > 0,
    [`${type}.isLessThan(${type}): bool`]: (a: T, b: T) => order(a, b) < 0,
  };
}

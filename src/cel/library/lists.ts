import { Duration, UnsignedInt } from '@marcbachmann/cel-js/evaluator';
import { charge } from '../cost.js';
import { checkedInt, compare, equals, type Library } from './values.js';

const isIn = (list: unknown[], item: unknown): boolean => list.some((other) => equals(item, other));

const contains = (list: unknown[], items: unknown[]): boolean => items.every((item) => isIn(list, item));

function distinct(list: unknown[]): unknown[] {
  const kept: unknown[] = [];
  for (const item of list) if (!isIn(kept, item)) kept.push(item);
  return kept;
}

function extreme(list: unknown[], direction: number): unknown {
  if (list.length === 0) throw new Error('an empty list has no min() or max()');
  return list.reduce((best, item) => (compare(item, best) * direction > 0 ? item : best));
}

function add(a: unknown, b: unknown): unknown {
  if (typeof a === 'bigint' && typeof b === 'bigint') return checkedInt(a + b);
  if (typeof a === 'number' && typeof b === 'number') return a + b;
  if (a instanceof UnsignedInt && b instanceof UnsignedInt) return new UnsignedInt(a.value + b.value);
  if (a instanceof Duration && b instanceof Duration) {
    const nanos = a.nanos + b.nanos;
    return new Duration(a.seconds + b.seconds + BigInt(Math.trunc(nanos / 1e9)), nanos % 1e9);
  }
  throw new Error('sum() takes numbers or durations of one type');
}

function sum(list: unknown[]): unknown {
  charge(list.length);
  // This refuses a single item that is no number.
  if (list.length === 1) add(list[0], list[0]);
  return list.length === 0 ? 0n : list.reduce(add);
}

function slice(list: unknown[], start: bigint, end: bigint): unknown[] {
  if (start < 0 || start > end || end > list.length) throw new Error('a list index is out of range');
  return list.slice(Number(start), Number(end));
}

function flatten(list: unknown[], depth: bigint = 1n): unknown[] {
  if (depth < 0) throw new Error('flatten() takes no negative depth');
  charge(list.length);
  return depth === 0n ? list : list.flatMap((item) => (Array.isArray(item) ? flatten(item, depth - 1n) : [item]));
}

function range(count: bigint): bigint[] {
  charge(Math.max(0, Number(count)));
  return Array.from({ length: Number(count) }, (_, index) => BigInt(index));
}

export function sortByKeys(list: unknown[], keys: unknown[]): unknown[] {
  for (const key of keys) {
    if (typeof key !== typeof keys[0]) throw new Error('a list to sort must hold values of one type');
    compare(key, key);
  }
  return [...list.keys()].sort((a, b) => compare(keys[a], keys[b])).map((index) => list[index]);
}

export const LISTS: Library = {
  'list.isSorted(): bool': (list: unknown[]) => list.every((item, n) => n === 0 || compare(list[n - 1], item) <= 0),
  'list<A>.min(): A': (list: unknown[]) => extreme(list, -1),
  'list<A>.max(): A': (list: unknown[]) => extreme(list, 1),
  'list<A>.sum(): A': sum,
  'list.indexOf(dyn): int': (list: unknown[], item: unknown) => BigInt(list.findIndex((other) => equals(item, other))),
  'list.lastIndexOf(dyn): int': (list: unknown[], item: unknown) =>
    BigInt(list.findLastIndex((other) => equals(item, other))),
  'list<A>.distinct(): list<A>': distinct,
  'list<A>.reverse(): list<A>': (list: unknown[]) => list.toReversed(),
  'list<A>.slice(int, int): list<A>': slice,
  'list<A>.sort(): list<A>': (list: unknown[]) => sortByKeys(list, list),
  'list.flatten(): list<dyn>': flatten,
  'list.flatten(int): list<dyn>': flatten,
  'lists_range(int): list<int>': range,
  'sets_contains(list, list): bool': contains,
  'sets_equivalent(list, list): bool': (a: unknown[], b: unknown[]) => contains(a, b) && contains(b, a),
  'sets_intersects(list, list): bool': (a: unknown[], b: unknown[]) => a.some((item) => isIn(b, item)),
};

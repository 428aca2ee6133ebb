/** Functions that only rewritten expressions call. */
import { Optional } from '@marcbachmann/cel-js';
import { UnsignedInt } from '@marcbachmann/cel-js/evaluator';
import { charge, chargeWhole } from '../cost.js';
import { sortByKeys } from './lists.js';
import { unwrap } from './optionals.js';
import { chargePattern } from './regex.js';
import { entriesOf, isMap, type Library } from './values.js';

function visit(value: unknown): unknown {
  charge(Array.isArray(value) ? value.length : value instanceof Map ? value.size : 1);
  return value;
}

function keysOf(value: unknown): unknown[] {
  if (Array.isArray(value)) return value.map((_, index) => BigInt(index));
  if (!isMap(value)) throw new Error('a loop needs a list or a map');
  return entriesOf(value).map(([key]) => key);
}

/** In CEL, the keys 1, 1u and 1.0 are the same. A number in a claim is always a double. */
function plainKey(key: unknown): unknown {
  if (key instanceof UnsignedInt) return key.value;
  return typeof key === 'number' && Number.isInteger(key) ? BigInt(key) : key;
}

/** The library takes no subclass of Map, so the look-up is replaced on the instance. */
function mapOf(entries: [unknown, unknown][]): Map<unknown, unknown> {
  const map = new Map(entries.map(([key, value]) => [plainKey(key), value]));
  const get = map.get.bind(map);
  return Object.assign(map, { get: (key: unknown) => get(plainKey(key)) });
}

function merge(maps: object[]): Map<unknown, unknown> {
  const entries = maps.flatMap((map) => entriesOf(chargeWhole(map)));
  const merged = mapOf(entries);
  if (merged.size < entries.length) throw new Error('a key of the new map comes twice');
  return merged;
}

export const REWRITE_SUPPORT: Library = {
  'visit(A): A': visit,
  'weigh(A): A': chargeWhole,
  'search(A): A': (value: unknown) => (Array.isArray(value) ? chargeWhole(value) : value),
  'pattern(string): string': chargePattern,
  'keys(dyn): list<dyn>': keysOf,
  'entry(K, V): map<K, V>': (key: unknown, value: unknown) => new Map([[key, value]]),
  'optionalEntry(K, optional<V>): map<K, V>': (key: unknown, value: unknown) =>
    new Map(unwrap([value]).map((item) => [key, item])),
  'merge(list): map<dyn, dyn>': merge,
  'overlay(map<K, V>, list): map<K, V>': (first: object, rest: object[]) => mapOf([first, ...rest].flatMap(entriesOf)),
  'present(optional<A>): list<A>': (value: Optional) => unwrap([value]),
  'sortBy(list<A>, list): list<A>': sortByKeys,
};

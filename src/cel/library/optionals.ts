import { Optional } from '@marcbachmann/cel-js';
import { Duration, UnsignedInt } from '@marcbachmann/cel-js/evaluator';
import { charge } from '../cost.js';
import { entriesOf, isMap, type Library } from './values.js';

function isZero(value: unknown): boolean {
  if (Array.isArray(value) || value instanceof Uint8Array) return value.length === 0;
  if (isMap(value)) return (value instanceof Map ? value.size : entriesOf(value).length) === 0;
  return value instanceof Duration || value instanceof UnsignedInt ? Number(value) === 0 : !value;
}

export function unwrap(list: unknown[]): unknown[] {
  charge(list.length);
  return list.flatMap((item): unknown[] => {
    if (!(item instanceof Optional)) throw new Error('a value that must be optional is not');
    return item.hasValue() ? [item.value()] : [];
  });
}

export const OPTIONALS: Library = {
  'optional_ofNonZeroValue(A): optional<A>': (value: unknown) => (isZero(value) ? Optional.none() : Optional.of(value)),
  'optional_unwrap(list): list<dyn>': unwrap,
  'list.unwrapOpt(): list<dyn>': unwrap,
  'list<A>.first(): optional<A>': (list: unknown[]) => Optional.of(list[0]),
  'list<A>.last(): optional<A>': (list: unknown[]) => Optional.of(list.at(-1)),
};

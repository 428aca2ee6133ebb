import { UnsignedInt } from '@marcbachmann/cel-js/evaluator';
import { checkedInt, entriesOf, type Library } from './values.js';

const DECIMAL = /^[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?)$/i;

function toInt(value: bigint | number | string): bigint {
  const isWhole = typeof value === 'string' ? /^[+-]?0*\d{1,19}$/.test(value) : Number.isFinite(Number(value));
  if (!isWhole) throw new Error('int() got a value that is no 64-bit integer');
  return checkedInt(BigInt(typeof value === 'number' ? Math.trunc(value) : value));
}

function parseUint(text: string): UnsignedInt {
  if (!/^0*\d{1,20}$/.test(text)) throw new Error('uint() got a string that is no unsigned integer');
  return new UnsignedInt(BigInt(text));
}

function truncateToUint(value: number): UnsignedInt {
  if (!(value >= 0)) throw new Error('uint() got a value that is no unsigned integer');
  return new UnsignedInt(BigInt(Math.trunc(value)));
}

function parseDouble(text: string): number {
  if (/^nan$/i.test(text)) return NaN;
  if (/^[+-]?inf(inity)?$/i.test(text)) return text.startsWith('-') ? -Infinity : Infinity;
  if (!DECIMAL.test(text) || !Number.isFinite(Number(text))) throw new Error('double() got a string that is no number');
  return Number(text);
}

/** Go's %g, which turns to an exponent at a million. */
export function formatDouble(value: number): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? 'NaN' : `${value < 0 ? '-' : '+'}Inf`;
  const size = Math.abs(value);
  if (size === 0 || (size >= 1e-4 && size < 1e6)) return String(value);
  return value.toExponential().replace(/e([+-])(\d)$/, 'e$10$2');
}

export function formatTime(time: Date): string {
  return time.toISOString().replace(/\.?0*Z$/, 'Z');
}

const SIZES: Record<string, (value: never) => bigint> = {
  string: (text: string) => BigInt([...text].length),
  bytes: (bytes: Uint8Array) => BigInt(bytes.length),
  list: (list: unknown[]) => BigInt(list.length),
  map: (map: object) => BigInt(map instanceof Map ? map.size : entriesOf(map).length),
};

export const CONVERSIONS: Library = {
  ...Object.fromEntries(
    Object.entries(SIZES).flatMap(([type, size]) => [
      [`size(${type}): int`, size],
      [`${type}.size(): int`, size],
    ]),
  ),
  'int(int): int': toInt,
  'int(uint): int': ({ value }: UnsignedInt) => toInt(value),
  'int(double): int': toInt,
  'int(string): int': toInt,
  'int(google.protobuf.Timestamp): int': (time: Date) => BigInt(Math.floor(time.getTime() / 1000)),
  'int(google.protobuf.Duration): int': (span: { seconds: bigint; nanos: number }) =>
    checkedInt(span.seconds * 1_000_000_000n + BigInt(span.nanos)),
  'uint(uint): uint': (value: UnsignedInt) => value,
  'uint(int): uint': (value: bigint) => new UnsignedInt(value),
  'uint(double): uint': truncateToUint,
  'uint(string): uint': parseUint,
  'double(double): double': Number,
  'double(int): double': Number,
  'double(uint): double': Number,
  'double(string): double': parseDouble,
  'bytes(bytes): bytes': (bytes: Uint8Array) => bytes,
  'bytes(string): bytes': (text: string) => Buffer.from(text),
  'string(string): string': String,
  'string(bool): string': String,
  'string(int): string': String,
  'string(uint): string': String,
  'string(double): string': formatDouble,
  'string(bytes): string': (bytes: Uint8Array) => new TextDecoder('utf-8', { fatal: true }).decode(bytes),
  'string(google.protobuf.Duration): string': (span: object) => `${Number(span) / 1000}s`,
  'string(google.protobuf.Timestamp): string': formatTime,
};

/** The CEL functions that the library lacks, or in which it differs from Kubernetes. */
import { isDeepStrictEqual } from 'node:util';
import { RE2JS } from '@bufbuild/re2';
import type { Environment } from '@marcbachmann/cel-js';
import { LRUCache } from 'lru-cache';

/** The library's functions cannot be replaced, so ours get this prefix and calls are rewritten to them. */
export const OWN = 'k8s_';

const MAX_COST = 1_000_000;
const INT_LIMIT = 2n ** 63n;
const WHITE_SPACE = /\p{White_Space}/u;

let cost = 0;

function charge(amount: number): void {
  if ((cost += amount) > MAX_COST) throw new Error(`it visits over ${MAX_COST} items`);
}

/** Runs one evaluation within the cost limit. The second check sees an error that `||` or `exists` absorbed. */
export function metered(evaluate: () => unknown): unknown {
  cost = 0;
  const result = evaluate();
  charge(0);
  return result;
}

const patterns = new LRUCache<string, RE2JS>({ max: 1024, memoMethod: (pattern) => RE2JS.compile(pattern) });

export function compilePattern(pattern: string): RE2JS {
  return patterns.memo(pattern);
}

/** CEL counts code points, where JavaScript counts UTF-16 units. */
function substring(text: string, start: bigint, end?: bigint): string {
  const points = [...text];
  const last = end ?? BigInt(points.length);
  if (start < 0 || start > last || last > points.length) throw new Error('a string index is out of range');
  return points.slice(Number(start), Number(last)).join('');
}

function position(text: string, unitIndex: number): bigint {
  return BigInt(unitIndex < 0 ? -1 : [...text.slice(0, unitIndex)].length);
}

function indexOf(text: string, part: string, from: bigint = 0n): bigint {
  return position(text, text.indexOf(part, substring(text, 0n, from).length));
}

function lastIndexOf(text: string, part: string, from?: bigint): bigint {
  return position(text, text.lastIndexOf(part, substring(text, 0n, from).length));
}

function split(text: string, separator: string, limit: bigint = -1n): string[] {
  if (limit === 0n) return [];
  const parts = separator === '' ? [...text] : text.split(separator);
  if (limit < 0n || parts.length <= limit) return parts;
  const kept = Number(limit) - 1;
  return [...parts.slice(0, kept), parts.slice(kept).join(separator)];
}

function replace(text: string, old: string, replacement: string, limit: bigint = -1n): string {
  const parts = old === '' ? ['', ...text, ''] : text.split(old);
  charge(parts.length);
  return parts.reduce((all, part, index) => all + (limit < 0n || index <= limit ? replacement : old) + part);
}

function trim(text: string): string {
  let [start, end] = [0, text.length];
  while (start < end && WHITE_SPACE.test(text.charAt(start))) start++;
  while (start < end && WHITE_SPACE.test(text.charAt(end - 1))) end--;
  return text.slice(start, end);
}

function toInt(value: bigint | number | string): bigint {
  const isWhole = typeof value === 'string' ? /^[+-]?\d+$/.test(value) : Number.isFinite(Number(value));
  const int = isWhole ? BigInt(typeof value === 'number' ? Math.trunc(value) : value) : INT_LIMIT;
  if (int >= INT_LIMIT || int < -INT_LIMIT) throw new Error('int() got a value that is no 64-bit integer');
  return int;
}

/** Go's %g, which turns to an exponent at a million. */
function formatDouble(value: number): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? 'NaN' : `${value < 0 ? '-' : '+'}Inf`;
  const size = Math.abs(value);
  if (size === 0 || (size >= 1e-4 && size < 1e6)) return String(value);
  return value.toExponential().replace(/e([+-])(\d)$/, 'e$10$2');
}

function equals(a: unknown, b: unknown): boolean {
  const isNumber = (value: unknown): boolean => typeof value === 'number' || typeof value === 'bigint';
  if (isNumber(a) && isNumber(b)) return Number(a) === Number(b);
  return typeof a === 'object' ? isDeepStrictEqual(a, b) : a === b;
}

function isIn(list: unknown[], item: unknown): boolean {
  charge(list.length);
  return list.some((other) => equals(item, other));
}

const contains = (list: unknown[], items: unknown[]): boolean => items.every((item) => isIn(list, item));

function visit(value: unknown): unknown {
  charge(Array.isArray(value) ? value.length : value instanceof Map ? value.size : 1);
  return value;
}

type Handler = Parameters<Environment['registerFunction']>[0]['handler'];

/** By signature, in which `#` stands for the prefix. */
const FUNCTIONS: Record<string, Handler> = {
  '#visit(A): A': visit,
  '#int(int): int': toInt,
  '#int(uint): int': (value: object) => toInt(Number(value)),
  '#int(double): int': toInt,
  '#int(string): int': toInt,
  '#int(google.protobuf.Timestamp): int': (time: Date) => BigInt(Math.floor(time.getTime() / 1000)),
  '#string(string): string': String,
  '#string(bool): string': String,
  '#string(int): string': String,
  '#string(uint): string': String,
  '#string(double): string': formatDouble,
  '#string(bytes): string': (bytes: Uint8Array) => new TextDecoder('utf-8', { fatal: true }).decode(bytes),
  '#string(google.protobuf.Duration): string': String,
  '#string(google.protobuf.Timestamp): string': (time: Date) => time.toISOString().replace(/\.?0*Z$/, 'Z'),
  '#matches(string, string): bool': (text: string, pattern: string) => compilePattern(pattern).test(text),
  'string.#matches(string): bool': (text: string, pattern: string) => compilePattern(pattern).test(text),
  'string.#lowerAscii(): string': (text: string) => text.replace(/[A-Z]+/g, (run) => run.toLowerCase()),
  'string.#upperAscii(): string': (text: string) => text.replace(/[a-z]+/g, (run) => run.toUpperCase()),
  'string.#trim(): string': trim,
  'string.#charAt(int): string': (text: string, index: bigint) => [...substring(text, index)][0] ?? '',
  'string.#substring(int): string': substring,
  'string.#substring(int, int): string': substring,
  'string.#indexOf(string): int': indexOf,
  'string.#indexOf(string, int): int': indexOf,
  'string.#lastIndexOf(string): int': lastIndexOf,
  'string.#lastIndexOf(string, int): int': lastIndexOf,
  'string.#split(string): list<string>': split,
  'string.#split(string, int): list<string>': split,
  'string.#replace(string, string): string': replace,
  'string.#replace(string, string, int): string': replace,
  'list.#distinct(): list<dyn>': (list: unknown[]) => list.filter((item, index) => !isIn(list.slice(0, index), item)),
  '#sets_contains(list, list): bool': contains,
  '#sets_equivalent(list, list): bool': (a: unknown[], b: unknown[]) => contains(a, b) && contains(b, a),
  '#sets_intersects(list, list): bool': (a: unknown[], b: unknown[]) => a.some((item) => isIn(b, item)),
};

export function registerFunctions(environment: Environment): Environment {
  for (const [signature, handler] of Object.entries(FUNCTIONS)) {
    environment.registerFunction(signature.replace('#', OWN), handler, { async: false });
  }
  return environment;
}

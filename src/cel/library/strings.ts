import { charge, chargeText } from '../cost.js';
import type { Library } from './values.js';

const WHITE_SPACE = /\p{White_Space}/u;
const ESCAPES = new Map([...'\x07\b\f\n\r\t\v\\"'].map((character, n) => [character, `\\${'abfnrtv\\"'.charAt(n)}`]));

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
  chargeText(parts.length * replacement.length);
  return parts.reduce((all, part, index) => all + (limit < 0n || index <= limit ? replacement : old) + part);
}

function trim(text: string): string {
  let start = 0;
  let end = text.length;
  while (start < end && WHITE_SPACE.test(text.charAt(start))) start++;
  while (start < end && WHITE_SPACE.test(text.charAt(end - 1))) end--;
  return text.slice(start, end);
}

function join(list: unknown[], separator: string = ''): string {
  for (const item of list) {
    if (typeof item !== 'string') throw new Error('join() takes only strings');
    chargeText(1 + item.length + separator.length);
  }
  return list.join(separator);
}

function quote(text: string): string {
  return `"${[...text].map((character) => ESCAPES.get(character) ?? character).join('')}"`;
}

export const STRINGS: Library = {
  'string.contains(string): bool': (text: string, part: string) => text.includes(part),
  'string.lowerAscii(): string': (text: string) => text.replace(/[A-Z]+/g, (run) => run.toLowerCase()),
  'string.upperAscii(): string': (text: string) => text.replace(/[a-z]+/g, (run) => run.toUpperCase()),
  'string.trim(): string': trim,
  'string.charAt(int): string': (text: string, index: bigint) => [...substring(text, index)][0] ?? '',
  'string.substring(int): string': substring,
  'string.substring(int, int): string': substring,
  'string.indexOf(string): int': indexOf,
  'string.indexOf(string, int): int': indexOf,
  'string.lastIndexOf(string): int': lastIndexOf,
  'string.lastIndexOf(string, int): int': lastIndexOf,
  'string.split(string): list<string>': split,
  'string.split(string, int): list<string>': split,
  'string.replace(string, string): string': replace,
  'string.replace(string, string, int): string': replace,
  'list<string>.join(): string': join,
  'list<string>.join(string): string': join,
  'strings_quote(string): string': quote,
};

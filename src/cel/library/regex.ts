import { LRUCache } from 'lru-cache';
import { RE2JS } from 're2js';
import { charge } from '../cost.js';
import type { Library } from './values.js';

const MAX_COMPUTED_PATTERN_LENGTH = 4096;
const MAX_REPEAT = 1000;
const COMPILE_COST_PER_STEP = 5;
/** Ignoring case in a range of characters visits each of them. */
const WIDE_RANGE_COST = 100_000;
/** As in Kubernetes' own estimate. */
const MATCH_STEPS_PER_ITEM = 40;

const patterns = new LRUCache<string, RE2JS>({ max: 256, memoMethod: (pattern) => RE2JS.compile(pattern) });

export function compilePattern(pattern: string): RE2JS {
  return patterns.memo(pattern);
}

/** For a pattern that is not a literal, and so may come from a claim. It pays for the worst that compiling it could take. */
export function chargePattern(pattern: string): string {
  if (pattern.length > MAX_COMPUTED_PATTERN_LENGTH) {
    throw new Error(`a computed pattern is over ${MAX_COMPUTED_PATTERN_LENGTH} characters`);
  }
  const counts = [...pattern.matchAll(/(\d+),?\}/g)].map(([, count]) => Math.max(1, Number(count)));
  const copies = counts.reduce((product, count) => Math.min(MAX_REPEAT, product * count), 1);
  const wideRanges = /\(\?[a-zA-Z-]*i/.test(pattern) ? (pattern.match(/-(?:\\x|[^ -~])|\\[pP]/g)?.length ?? 0) : 0;
  charge(pattern.length * copies * COMPILE_COST_PER_STEP + wideRanges * WIDE_RANGE_COST);
  return pattern;
}

/** A search is linear in the text, but also in the compiled pattern. */
function chargeSearch(compiled: RE2JS, length: number): RE2JS {
  charge(Math.ceil((length * compiled.programSize()) / MATCH_STEPS_PER_ITEM));
  return compiled;
}

function matches(text: string, pattern: string): boolean {
  return chargeSearch(compilePattern(pattern), text.length).test(text);
}

function findAll(text: string, pattern: string, limit: bigint = -1n): string[] {
  const compiled = compilePattern(pattern);
  const matcher = compiled.matcher(text);
  const found: string[] = [];
  let from = 0;
  let lastEnd = -1;
  while (from <= text.length && (limit < 0n || found.length < limit)) {
    // Each search may read all that is left, however early its match ends.
    chargeSearch(compiled, text.length - from + 1);
    if (!matcher.find(from)) break;
    const start = matcher.start();
    const end = matcher.end();
    // Go passes over an empty match that touches the match before it.
    if (end > lastEnd) found.push(text.slice(start, end));
    lastEnd = end;
    from = end > start ? end : end + ((text.codePointAt(end) ?? 0) > 0xffff ? 2 : 1);
  }
  return found;
}

export const REGEX: Library = {
  'matches(string, string): bool': matches,
  'string.matches(string): bool': matches,
  'string.find(string): string': (text: string, pattern: string) => findAll(text, pattern, 1n)[0] ?? '',
  'string.findAll(string): list<string>': findAll,
  'string.findAll(string, int): list<string>': findAll,
};

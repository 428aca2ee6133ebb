/** Rules name finitely many values and patterns, so a few strings stand for all that there are. */
import type { Work } from './work.js';

/** The text between its stars. With one piece it has no star. */
export type Pattern = readonly string[];

export interface Named {
  values: readonly string[];
  patterns: readonly Pattern[];
}

export function joinNamed(all: readonly (Named | undefined)[]): Named {
  const patterns = all.flatMap((named) => named?.patterns ?? []);
  return {
    values: [...new Set(all.flatMap((named) => named?.values ?? []))],
    patterns: [...new Map(patterns.map((pattern) => [JSON.stringify(pattern), pattern])).values()],
  };
}

/** For lists in which a star at the end matches any rest. */
export function namedByPrefixes(texts: readonly string[]): Named {
  return {
    values: texts.filter((text) => !text.endsWith('*')),
    patterns: texts.filter((text) => text.endsWith('*')).map((text) => [text.slice(0, -1), '']),
  };
}

/** The same values and patterns, as the end of a longer text. */
export function within(before: Pattern, { values, patterns }: Named): Named {
  const concat = (one: Pattern, other: Pattern): Pattern => [
    ...one.slice(0, -1),
    `${one.at(-1)}${other[0]}`,
    ...other.slice(1),
  ];
  const whole = [...values.map((value) => [value]), ...patterns].map((own) => concat(before, own));
  return {
    values: whole.filter(({ length }) => length === 1).flat(),
    patterns: whole.filter(({ length }) => length > 1),
  };
}

export function matches([first = '', ...others]: Pattern, text: string): boolean {
  const last = others.pop();
  if (last === undefined) return text === first;
  if (!text.startsWith(first)) return false;
  let at = first.length;
  for (const piece of others) {
    const found = text.indexOf(piece, at);
    if (found < 0) return false;
    at = found + piece.length;
  }
  return text.length - last.length >= at && text.endsWith(last);
}

export function signatureOf(patterns: readonly Pattern[], text: string): string {
  if (patterns.length === 0) return '';
  return patterns.map((pattern) => Number(matches(pattern, text))).join('');
}

/** A stand-in as a report shows it: the longest pattern that it matches, or a star. */
export function labelOf(patterns: readonly Pattern[], text: string): string {
  const fitting = patterns.filter((pattern) => matches(pattern, text)).map((pattern) => pattern.join('*'));
  return fitting.sort((one, other) => other.length - one.length)[0] ?? '*';
}

const STAR = Symbol('star');
const END = Symbol('end');

function findUnusedLetter(used: ReadonlySet<unknown>): string {
  const plain = [...'xzqjkwvy0123456789'].find((letter) => !used.has(letter));
  for (let code = 0x100; ; code++)
    if (!used.has(plain ?? String.fromCodePoint(code))) return plain ?? String.fromCodePoint(code);
}

/** The shortest text for each combination of patterns that some text matches. It follows all the patterns at once. */
function shortestOfEachKind(patterns: readonly Pattern[], work: Work): string[] {
  const tokens: (string | symbol)[] = [];
  const starts = patterns.map((pattern) => {
    const start = tokens.length;
    for (const [index, piece] of pattern.entries()) tokens.push(...(index > 0 ? [STAR] : []), ...piece);
    tokens.push(END);
    return start;
  });
  const unused = findUnusedLetter(new Set(tokens));
  const withStarsSkipped = (places: number[]): number[] => {
    const reached = new Set(places);
    for (const place of reached) if (tokens[place] === STAR) reached.add(place + 1);
    return [...reached].sort((a, b) => a - b);
  };
  const first = withStarsSkipped(starts);
  const states = new Map([[first.join(), { text: '', places: first }]]);
  const kinds = new Map<string, string>();
  for (const { text, places } of states.values()) {
    const kind = places.filter((place) => tokens[place] === END).join();
    if (!kinds.has(kind)) kinds.set(kind, text);
    const letters = places.map((place) => tokens[place]).filter((token) => typeof token === 'string');
    for (const letter of new Set([unused, ...letters])) {
      work.spend(places.length + 1);
      const moved = places.flatMap((place) =>
        tokens[place] === STAR ? place : tokens[place] === letter ? place + 1 : [],
      );
      const next = withStarsSkipped(moved);
      if (!states.has(next.join())) states.set(next.join(), { text: text + letter, places: next });
    }
  }
  return [...kinds.values()];
}

/** Finds texts that stand for those which nothing names. */
export class StandIns {
  private readonly kinds = new Map<string, string[]>();
  private readonly given = new Set<string>();

  /** `taken` has every name in the files, since such a name may be treated in a way of its own. */
  constructor(
    private readonly taken: ReadonlySet<string>,
    private readonly work: Work,
  ) {}

  isTaken(text: string): boolean {
    return this.taken.has(text);
  }

  /** Whether `find` has given this text for others. */
  has(text: string): boolean {
    return this.given.has(text);
  }

  /** One for each combination of the patterns, and none of them a named value. The first looks like `usual`. */
  find({ values, patterns }: Named, usual: string): [string, ...string[]] {
    const isFree = (text: string): boolean => text !== '' && !this.taken.has(text) && !values.includes(text);
    let first = usual;
    for (let count = 2; !isFree(first); count++) first = `${usual}-${count}`;
    this.given.add(first);
    if (patterns.length === 0) return [first];

    // A named text is made a pattern of its own, so that the search goes on to another of its kind.
    const avoided = new Set(['']);
    for (;;) {
      const found = this.findKinds([...patterns, ...[...avoided].map((text) => [text])]);
      const usable = found.filter((text) => !avoided.has(text));
      const clashes = usable.filter((text) => !isFree(text));
      for (const text of clashes) avoided.add(text);
      if (clashes.length > 0) continue;
      const isAlike = (one: string, other: string): boolean =>
        signatureOf(patterns, one) === signatureOf(patterns, other);
      const finish = (text: string): string => (isFree(`${text}x`) && isAlike(text, `${text}x`) ? `${text}x` : text);
      const others = usable.filter((text) => !isAlike(text, first)).map(finish);
      for (const text of others) this.given.add(text);
      // A name from the files is not among `values`, and may be the only text of its kind.
      return [first, ...others, ...[...avoided].filter((text) => text !== '' && !values.includes(text))];
    }
  }

  private findKinds(patterns: readonly Pattern[]): string[] {
    const key = JSON.stringify(patterns);
    const found = this.kinds.get(key) ?? shortestOfEachKind(patterns, this.work);
    this.kinds.set(key, found);
    return found;
  }
}

/** One policy's text, and where it starts. Lines and columns count from 1. */
export interface Piece {
  text: string;
  line: number;
  column: number;
  /** The deepest nesting of brackets. */
  depth: number;
}

/** A string, a comment, a line break, a word, or any other character but a space. */
const TOKEN = /"[^"\\]*(?:\\[^][^"\\]*)*"?|\/\/[^\r\n]*|\r\n?|\n|\w+|\S/g;

/**
 * Cuts at each semicolon outside strings and comments. Cedar's own splitter loses both order and position, and parses
 * the whole text in one call that nothing can interrupt.
 */
export function* splitPolicies(source: string): Generator<Piece> {
  let line = 1;
  let lineStart = 0;
  let open = 0;
  let current: (Omit<Piece, 'text'> & { start: number }) | undefined;
  for (const { 0: token, index } of source.matchAll(TOKEN)) {
    const first = token.charAt(0);
    if (first === '\r' || first === '\n') {
      line = line + 1;
      lineStart = index + token.length;
    }
    if (first === '\r' || first === '\n' || token.startsWith('//')) continue;
    current ??= { start: index, line, column: index - lineStart + 1, depth: 0 };
    if (first === '"' && token.includes('\n')) {
      line = line + token.split('\n').length - 1;
      lineStart = index + token.lastIndexOf('\n') + 1;
    }
    if ('([{'.includes(first)) current.depth = Math.max(current.depth, ++open);
    if (')]}'.includes(first)) open--;
    if (first !== ';') continue;
    yield { ...current, text: source.slice(current.start, index + 1) };
    current = undefined;
    open = 0;
  }
  if (current) yield { ...current, text: source.slice(current.start).trimEnd() };
}

/** `line:column` of a place in a piece. Cedar counts UTF-8 bytes. */
export function positionIn({ text, line, column }: Piece, byteOffset: number = 0): string {
  const lines = Buffer.from(text)
    .toString('utf8', 0, byteOffset)
    .split(/\r\n?|\n/);
  return `${line + lines.length - 1}:${(lines.length > 1 ? 1 : column) + (lines.at(-1)?.length ?? 0)}`;
}

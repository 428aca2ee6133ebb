/** From YAML text to plain data, with the lines that errors need. */
import * as yaml from 'js-yaml';
import { UserError } from '../support/errors.js';

declare module 'js-yaml' {
  export const types: { merge: yaml.Type };
  interface LoadOptions {
    maxTotalMergeKeys?: number;
  }
}

const SCHEMA = yaml.CORE_SCHEMA.extend({ implicit: [yaml.types.merge] });
const MAX_ALIASED_VALUES = 2_000_000;
/** Text counts as one more value for each so many characters. */
const CHARACTERS_PER_VALUE = 32;
const ANCHOR = /(?:^|[\s[{,:])&[^\s&]/;
const SECOND_DOCUMENT = 'a second document starts here; remove the "---"';
/** The parser quotes an alias or a tag, which may be a password that starts with * or !. */
const QUOTES_THE_FILE = /^unidentified alias|\btag\b/;
const ALIAS_OR_TAG = 'an unknown alias or tag; put a value that starts with * or ! in quotes';
const KEY_END = /[ \t]*:/y;

/** For a list, each item's line. For a mapping, each key followed by its line. */
type Lines = (string | number)[];

export interface YamlDocument {
  /** Null for a file with nothing in it. */
  data: unknown;
  /** A collection whose parts all start on one line has just that line, or no entry if it is that of its key or item. */
  lines: Map<unknown, Lines | number>;
}

/** Whether aliases could make the data far larger than the text. */
export function mayHaveAliases(text: string): boolean {
  return text.includes('&') && ANCHOR.test(text);
}

/** The number of values, counting each as often as aliases repeat it. Infinite if a collection contains itself. */
export function countValues(value: unknown, charactersPerValue: number, counted = new Map<object, number>()): number {
  if (typeof value === 'string') return 1 + Math.floor(value.length / charactersPerValue);
  if (!(value instanceof Object)) return 1;
  let count = counted.get(value);
  if (count !== undefined) return count;
  counted.set(value, Infinity);
  count = 1;
  for (const child of Object.values(value)) count += countValues(child, charactersPerValue, counted);
  counted.set(value, count);
  return count;
}

interface Node {
  line: number;
  children?: Node[];
  value?: unknown;
  isKey?: boolean;
}

function linesOf(collection: object, children: readonly Node[]): Lines {
  if (!Array.isArray(collection))
    return children.flatMap(({ isKey, value, line }) => (isKey ? [String(value), line] : []));
  let next = 0;
  return collection.map((item) => {
    const child = children[next];
    // The parser reports no node for an empty item, and two for the pair in `[a: b]`.
    if (child?.isKey) next += 2;
    else if (Object.is(child?.value, item)) next++;
    return (child ?? children.at(-1))?.line ?? 1;
  });
}

/** Follows the parser's events, which are all that it tells about positions. */
class LineRecorder {
  readonly lines = new Map<unknown, Lines | number>();
  private readonly open: Node[] = [];
  private documents = 0;
  /** The first document, once it has been read. */
  first: unknown;

  readonly listen = (event: yaml.EventType, state: yaml.State): void => {
    if (event === 'open') this.begin(state);
    else this.end(state);
  };

  private begin({ line, input, position }: yaml.State): void {
    if (this.open.length === 0 && ++this.documents > 1) {
      const marker = input.lastIndexOf('\n---', position);
      const markerLine = marker < 0 ? line : line + 1 - input.slice(marker + 1, position).split('\n').length;
      const error = new yaml.YAMLException(SECOND_DOCUMENT);
      throw Object.assign(error, { mark: { line: markerLine } });
    }
    this.open.push({ line: line + 1, children: undefined, value: undefined, isKey: false });
  }

  private end(state: yaml.State): void {
    const node = this.open.pop();
    if (!node) return;
    const { children, line } = node;
    const value: unknown = state.result;
    const isCollection = state.kind === 'mapping' || state.kind === 'sequence';
    const isRoot = this.open.length === 0;
    if (isCollection && value instanceof Object && children?.some((child) => isRoot || child.line !== line)) {
      // The parser first tries a value as a key, so a node can have itself as its only child.
      const self = children[0]?.value === value ? children[0] : undefined;
      if (!this.lines.has(value)) this.lines.set(value, self?.line ?? linesOf(value, children));
    }
    KEY_END.lastIndex = state.position;
    node.isKey = KEY_END.test(state.input);
    node.value = value;
    node.children = undefined;
    const parent = this.open.at(-1);
    if (parent) (parent.children ??= []).push(node);
    else this.first = value;
  }
}

/** What pasting from a web page or a chat leaves in YAML, and no parser's message names. It starts with "; " or is empty. */
function hintAtPasting(text: string): string {
  if (/^```/m.test(text)) return '; remove the lines of ``` that came from Markdown';
  return text.includes('\u00a0') ? '; the file has no-break spaces, which must be plain ones' : '';
}

function describeSyntaxError(name: string, text: string, { reason, mark }: yaml.YAMLException): string {
  // An unclosed bracket or quote is noticed past the last line.
  const line = Math.min((mark?.line ?? 0) + 1, text.trimEnd().split(/\r\n?|\n/).length);
  return `${name}:${line}: not valid YAML: ${QUOTES_THE_FILE.test(reason) ? ALIAS_OR_TAG : reason}${hintAtPasting(text)}`;
}

/** How Go's reader is more lenient, for the files that Kubernetes' own programs read too. */
export interface YamlOptions {
  /** With this, the last of a repeated key counts. It is told of the first such line. */
  onRepeatedKey?: (line: number) => void;
  ignoresLaterDocuments?: boolean;
}

export const AS_CLIENT_GO: YamlOptions = { onRepeatedKey: () => undefined, ignoresLaterDocuments: true };

/** Every document of the text. Throws a UserError for bad syntax, a repeated key, an unknown tag or an alias bomb. */
export function parseYamlDocuments(name: string, text: string, options: yaml.LoadOptions = {}): unknown[] {
  let documents: unknown[];
  try {
    documents = yaml.loadAll(text, null, { schema: SCHEMA, maxTotalMergeKeys: MAX_ALIASED_VALUES, ...options });
  } catch (error) {
    if (!(error instanceof yaml.YAMLException)) throw error;
    throw new UserError(describeSyntaxError(name, text, error), { cause: error });
  }
  return refuseAliasBomb(name, text, documents);
}

function refuseAliasBomb<Data>(name: string, text: string, data: Data): Data {
  // Without aliases, a file has fewer values than characters.
  if (mayHaveAliases(text) && countValues(data, CHARACTERS_PER_VALUE) > text.length + MAX_ALIASED_VALUES) {
    throw new UserError(`${name}: not valid YAML: its aliases expand to over ${MAX_ALIASED_VALUES} values; use fewer`);
  }
  return data;
}

/** The one document of the text, with its lines. */
export function parseYaml(
  name: string,
  text: string,
  options: YamlOptions = {},
  lastKeyWins: boolean = false,
): YamlDocument {
  const recorder = new LineRecorder();
  try {
    const [data = null] = parseYamlDocuments(name, text, { json: lastKeyWins, listener: recorder.listen });
    return { data, lines: recorder.lines };
  } catch (error) {
    if (!(error instanceof UserError && error.cause instanceof yaml.YAMLException)) throw error;
    const { reason, mark } = error.cause;
    if (reason === SECOND_DOCUMENT && options.ignoresLaterDocuments) {
      return { data: refuseAliasBomb(name, text, recorder.first ?? null), lines: recorder.lines };
    }
    if (reason !== 'duplicated mapping key' || !options.onRepeatedKey) throw error;
    options.onRepeatedKey(mark.line + 1);
    return parseYaml(name, text, options, true);
  }
}

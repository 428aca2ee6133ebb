import { isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, type Document } from 'yaml';
import { z } from 'zod';
import { messageOf, UserError } from '../support/errors.js';

export type YamlPath = readonly PropertyKey[];

const MAX_PROBLEMS_SHOWN = 10;
const MAX_ALIAS_EXPANSION = 100_000;

function parse(text: string, lineCounter?: LineCounter): Document {
  // YAML takes a lone CR as a line break, and the parser does not.
  return parseDocument(text.replace(/\r(?!\n)/g, '\n'), {
    lineCounter,
    prettyErrors: false,
    merge: true,
    logLevel: 'error',
  });
}

/** A parsed YAML (or JSON) file whose errors give the file, the line and the key. */
export class YamlFile {
  /** Null for a file with nothing in it. */
  readonly data: unknown;
  private readonly lines = new LineCounter();
  private readonly document: Document;

  constructor(
    readonly name: string,
    text: string,
  ) {
    this.document = parse(text, this.lines);
    // An unknown tag is only a warning to the parser, which then drops it: `!admins` would read as empty.
    const error = this.document.errors[0] ?? this.document.warnings.find(({ code }) => code === 'TAG_RESOLVE_FAILED');
    if (error) {
      const problem =
        error.code === 'MULTIPLE_DOCS' ? 'a second document starts here; remove the "---"' : error.message;
      const hint = text.includes('\u00a0') ? '; the file has no-break spaces, which must be plain ones' : '';
      throw new UserError(`${name}:${this.lines.linePos(error.pos[0]).line}: not valid YAML: ${problem}${hint}`);
    }
    try {
      this.data = this.document.toJS({ maxAliasCount: MAX_ALIAS_EXPANSION });
    } catch (cause) {
      throw new UserError(`${name}: not valid YAML: ${messageOf(cause)}`);
    }
  }

  /** Checks `value`, which stands at `path` in the file, and throws a UserError with what is wrong. */
  parse<T>(schema: z.ZodType<T>, value: unknown = this.data, path: YamlPath = []): T {
    if (this.data === null) throw new UserError(`${this.name}: is empty; restore its content`);
    const result = schema.safeParse(value, {
      error: (issue) => (issue.input === undefined ? 'is required; add it' : undefined),
    });
    if (result.success) return result.data;
    const { issues } = result.error;
    const shown = issues.slice(0, MAX_PROBLEMS_SHOWN).map((issue) => {
      const at = [...path, ...issue.path];
      if (issue.code === 'invalid_key') return this.describe(at, issue.issues[0]?.message ?? issue.message);
      return this.describe(at, issue.message, issue.code === 'unrecognized_keys' ? issue.keys[0] : undefined);
    });
    if (issues.length > shown.length) shown.push(`and ${issues.length - shown.length} more`);
    throw new UserError(shown.join('\n'));
  }

  /** `file:line: key.path: message`. */
  describe(path: YamlPath, message: string, child?: string): string {
    const line = this.lineOf(child === undefined ? path : [...path, child]);
    return `${this.name}:${line}: ${path.length > 0 ? `${z.core.toDotPath([...path])}: ` : ''}${message}`;
  }

  /** The line of the deepest part of `path` that exists. */
  lineOf(path: YamlPath): number {
    let node: unknown = this.document.contents;
    let offset = 0;
    for (const step of path) {
      const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === step) : undefined;
      node = isSeq(node) && typeof step === 'number' ? node.items[step] : pair?.value;
      const marker = pair?.key ?? node;
      if (!isNode(marker)) break;
      offset = marker.range?.[0] ?? offset;
    }
    return Math.max(1, this.lines.linePos(offset).line);
  }
}

/** The scalar at `path`, as far as the parser can recover it from a file that may be broken elsewhere. */
export function peekYaml(text: string, path: YamlPath): unknown {
  const document = parse(text);
  const node = document.getIn(path, true);
  return isScalar(node) ? node.value : isAlias(node) ? node.resolve(document)?.toJSON() : undefined;
}

import * as z from 'zod';
import { toDotPath } from 'zod/v4/core';
import { UserError } from '../support/errors.js';
import { parseYaml, type YamlDocument, type YamlOptions } from './yaml-document.js';

export type YamlPath = readonly PropertyKey[];

const MAX_PROBLEMS_SHOWN = 10;
const PARSE_OPTIONS: z.core.ParseContext<z.core.$ZodIssue> = {
  error: (issue) => (issue.input === undefined ? 'is required; add it' : undefined),
};

/** A parsed YAML (or JSON) file whose errors give the file, the line and the key. */
export class YamlFile {
  /** Null for a file with nothing in it. */
  readonly data: unknown;
  private readonly document: YamlDocument;

  /** Text is parsed on this thread. For a file that may be large, use a ParseJob or `loadSettings`. */
  constructor(
    readonly name: string,
    content: string | YamlDocument,
    options?: YamlOptions,
  ) {
    this.document = typeof content === 'string' ? parseYaml(name, content, options) : content;
    this.data = this.document.data;
  }

  /** Checks `value`, which stands at `path` in the file, and throws a UserError with what is wrong. */
  parse<T>(schema: z.ZodType<T>, value: unknown = this.data, path: YamlPath = []): T {
    if (this.data === null) throw new UserError(`${this.name}: is empty; restore its content`);
    const result = schema.safeParse(value, PARSE_OPTIONS);
    if (result.success) return result.data;
    const { issues } = result.error;
    throw refusalOf(this.describeIssues(path, issues), issues.length);
  }

  /** Like `parse`, for a long list. It yields each item with its line, and throws only after the last. */
  *parseEach<T>(schema: z.ZodType<T>, items: readonly unknown[], path: YamlPath): Generator<[T, number]> {
    const problems: string[] = [];
    let count = 0;
    for (const [index, item] of items.entries()) {
      const result = schema.safeParse(item, PARSE_OPTIONS);
      if (result.success) {
        if (count === 0) yield [result.data, this.lineOf([...path, index])];
        continue;
      }
      if (count < MAX_PROBLEMS_SHOWN) problems.push(...this.describeIssues([...path, index], result.error.issues));
      count += result.error.issues.length;
    }
    if (count > 0) throw refusalOf(problems, count);
  }

  /** `file:line: key.path: message`. */
  describe(path: YamlPath, message: string, child?: string): string {
    const line = this.lineOf(child === undefined ? path : [...path, child]);
    return `${this.name}:${line}: ${path.length > 0 ? `${toDotPath([...path])}: ` : ''}${message}`;
  }

  /** The line of the deepest part of `path` that exists. */
  lineOf(path: YamlPath): number {
    let value = this.data;
    let line = 1;
    for (const step of path) {
      const lines = this.document.lines.get(value);
      if (typeof lines === 'number') return Math.max(line, lines);
      if (!(value instanceof Object)) break;
      const found = lines ? lines[Array.isArray(value) ? Number(step) : lines.indexOf(String(step)) + 1] : line;
      // A line before this one belongs to the anchor of an alias.
      if (typeof found !== 'number' || found < line) break;
      value = Reflect.get(value, step);
      line = found;
    }
    return line;
  }

  private describeIssues(path: YamlPath, issues: readonly z.core.$ZodIssue[]): string[] {
    return issues.slice(0, MAX_PROBLEMS_SHOWN).map((issue) => {
      const at = [...path, ...issue.path];
      if (issue.code === 'invalid_key') return this.describe(at, issue.issues[0]?.message ?? issue.message);
      return this.describe(at, issue.message, issue.code === 'unrecognized_keys' ? issue.keys[0] : undefined);
    });
  }
}

/** One error for the first few problems, with a count of the rest. */
export function refusalOf(problems: readonly string[], count: number = problems.length): UserError {
  const shown = problems.slice(0, MAX_PROBLEMS_SHOWN);
  if (count > shown.length) shown.push(`and ${count - shown.length} more`);
  return new UserError(shown.join('\n'));
}

import { toDotPath } from 'zod/v4/core';
import { messageOf, UserError } from '../../support/errors.js';
import type { YamlOptions } from '../../files/yaml-document.js';
import { YamlFile, type YamlPath } from '../../files/yaml-file.js';

const ACCOUNT_DIGITS = 12;

/** A place in one of aws-iam-authenticator's documents, whose keys ignore case and whose unknown keys are no error. */
export class Field {
  private constructor(
    readonly value: unknown,
    private readonly path: YamlPath,
    private readonly locate: (path: YamlPath, message: string) => string,
  ) {}

  static fromYaml(name: string, text: string, options?: YamlOptions): Field {
    const yaml = new YamlFile(name, text, options);
    return new Field(yaml.data, [], (path, message) => yaml.describe(path, message));
  }

  /** Blank text is an absent value. */
  static fromJson(name: string, text: string): Field {
    const locate = (path: YamlPath, message: string): string =>
      `${[name, toDotPath([...path])].filter(Boolean).join(': ')}: ${message}`;
    try {
      return new Field(text.trim() === '' ? undefined : JSON.parse(text), [], locate);
    } catch (error) {
      throw new UserError(`${name}: not valid JSON: ${messageOf(error)}`);
    }
  }

  get isAbsent(): boolean {
    return this.value === undefined || this.value === null || this.value === '';
  }

  /** `message`, after the file, line and key. */
  describe(message: string): string {
    return this.locate(this.path, message);
  }

  error(message: string): UserError {
    return new UserError(this.describe(message));
  }

  get(name: string): Field {
    const lower = name.toLowerCase();
    const [key, value] = this.entries().findLast(([candidate]) => candidate.toLowerCase() === lower) ?? [name];
    return new Field(value, [...this.path, key], this.locate);
  }

  /** The keys that are none of these. */
  otherKeys(known: readonly string[]): string[] {
    const keys = this.entries().map(([key]) => key);
    return keys.filter((key) => !known.some((name) => name.toLowerCase() === key.toLowerCase()));
  }

  items(): Field[] {
    if (this.isAbsent) return [];
    if (!Array.isArray(this.value)) throw this.error('must be a list; start each item with "- "');
    return this.value.map((item, index) => new Field(item, [...this.path, index], this.locate));
  }

  /** Empty when absent. */
  text(): string {
    if (this.isAbsent) return '';
    if (typeof this.value !== 'string') throw this.error('must be text; put it in quotes');
    return this.value;
  }

  /** An unquoted id is read as a number, and gets its leading zeros back. */
  accountId(): string {
    return typeof this.value === 'number' ? String(this.value).padStart(ACCOUNT_DIGITS, '0') : this.text();
  }

  private entries(): [string, unknown][] {
    if (this.isAbsent) return [];
    if (!(this.value instanceof Object) || Array.isArray(this.value)) throw this.error('must hold keys and values');
    return Object.entries(this.value);
  }
}

import { hash } from 'node:crypto';
import { CsvError, parse } from 'csv-parse/sync';
import type { Identity } from '../../sdk/answers.js';
import { UserError } from '../../support/errors.js';
import { Warnings } from '../../support/status-board.js';
import type { NamedText, ParseJob } from '../../workers/parse.js';

/** Identities by the hash of their token, so that the time of a look-up says nothing about any token's characters. */
export type TokenTable = ReadonlyMap<string, Identity>;

const MAX_TOKENS = 500_000;
const FORMAT = 'write token,user,uid,"group1,group2"';
/** As a spreadsheet saves CSV in much of Europe, or as its cells are pasted. */
const OTHER_SEPARATOR = /;[^;]*;|\t[^\t]*\t/;

function digest(token: string): string {
  return hash('sha256', token, 'base64');
}

export function findIdentity(table: TokenTable, token: string): Identity | undefined {
  return table.get(digest(token));
}

/** Reads kube-apiserver's token CSV. No message quotes the file, whose every column could be a misplaced token. */
export function parseTokens(file: string, text: string, warn: (message: string) => void): TokenTable {
  const table = new Map<string, Identity>();
  const add = (record: string[], line: number): void => {
    const at = `${file}:${line}`;
    const [token = '', username = '', uid, groups] = record;
    if (record.every((field) => field.trim() === '')) return;
    if (OTHER_SEPARATOR.test(token)) {
      const problem = `${at}: seems to have semicolons or tabs between its columns; ${FORMAT}`;
      if (uid === undefined) throw new UserError(problem);
      // Commas between groups make enough columns, and kube-apiserver takes such a line too.
      warn(problem);
    }
    if (uid === undefined)
      throw new UserError(`${at}: has ${record.length} comma-separated columns, not 3 or 4; ${FORMAT}`);
    if (/^\W*token$/i.test(token))
      throw new UserError(`${at}: is a header, which would become a login; remove the line`);
    if (token === '') return warn(`${at}: has no token and is ignored`);
    if (username === '') warn(`${at}: has no user, so its logins fail`);
    if (token.startsWith('#'))
      warn(`${at}: "#" starts no comment, so this is a live token; delete the line to revoke it`);
    if (record.some((field) => field !== field.trim()))
      warn(`${at}: spaces around a value are part of it; remove them`);
    if (record.slice(4).some(Boolean)) warn(`${at}: columns after the fourth are ignored; ${FORMAT}`);
    const key = digest(token);
    if (table.has(key)) warn(`${at}: repeats an earlier token, and replaces it`);
    else if (table.size >= MAX_TOKENS)
      throw new UserError(`${at}: is past the limit of ${MAX_TOKENS} tokens; use fewer`);
    table.set(key, { username, uid, groups: groups?.split(',') ?? [] });
  };
  try {
    parse(text, {
      relax_column_count: true,
      record_delimiter: ['\r\n', '\n', '\r'],
      on_record: (record: string[], { lines }) => void add(record, lines),
    });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    throw new UserError(`${file}:${String(error.lines)}: has a misplaced or unclosed quote; ${FORMAT}`);
  }
  return table;
}

/** Yields the entries of the table, and then the warnings. */
export const tokensJob: ParseJob<NamedText, [string, Identity] | string> = {
  name: 'tokens',
  *run({ name, text }) {
    const warnings = new Warnings(name);
    yield* parseTokens(name, text, warnings.add);
    yield* warnings.lines;
  },
};

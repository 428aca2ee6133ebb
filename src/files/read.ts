import { readFile, stat } from 'node:fs/promises';
import { codeOf, messageOf, TemporaryError, UserError } from '../support/errors.js';

export const DEFAULT_FILE_BYTES = 16 * 1024 * 1024;

/** A file that the bridge reads, as its settings name it. */
export interface DeclaredFile {
  path: string;
  /** Tokens are secrets, which a policy repository lacks. The `token` command edits issued ones. */
  kind?: 'tokens' | 'issued tokens' | 'folder' | undefined;
  /** The further files that it names or holds. It throws a UserError if it cannot be read. */
  findNamed?(maxFileBytes: number): Promise<string[]>;
  /** Parses it alone, for a plugin whose other files are not at hand. It throws a UserError if it is not usable. */
  parse?(maxFileBytes: number): Promise<unknown>;
}

export class MissingFileError extends UserError {
  constructor(readonly path: string) {
    super(`${path}: no such file; create it or correct the path`);
  }
}

/** Declares those of the paths that are set. */
export function declareFiles(paths: readonly (string | undefined)[], kind?: DeclaredFile['kind']): DeclaredFile[] {
  return paths.flatMap((path) => (path ? [{ path, kind }] : []));
}

/** The system was short of something, or its storage failed. Neither is the file's fault. */
const PASSING_CODES: unknown[] = ['EMFILE', 'ENFILE', 'ENOMEM', 'EAGAIN', 'EIO', 'ESTALE', 'ETIMEDOUT'];

/** The error for a file or folder that the system would not read. */
export function unreadable(error: unknown, what: string, advice: string): Error {
  const problem = `${what} (${messageOf(error)})`;
  return PASSING_CODES.includes(codeOf(error)) ? new TemporaryError(problem) : new UserError(`${problem}; ${advice}`);
}

/** A user's UTF-8 file without its byte-order mark, or undefined if there is no such file. */
export async function readOptionalText(
  path: string,
  maxBytes: number = DEFAULT_FILE_BYTES,
): Promise<string | undefined> {
  try {
    const info = await stat(path);
    if (!info.isFile()) throw new UserError(`${path}: is not a regular file; name a file`);
    if (info.size > maxBytes) {
      throw new UserError(
        `${path}: has ${info.size} bytes, over the limit of ${maxBytes}; shorten it or raise limits.file`,
      );
    }
    const text = new TextDecoder('utf-8', { fatal: true }).decode(await readFile(path));
    // Some editors end lines with a carriage return alone, which the readers of PEM and of kubeconfigs do not know.
    return text.includes('\n') ? text : text.replaceAll('\r', '\n');
  } catch (error) {
    if (error instanceof UserError) throw error;
    if (codeOf(error) === 'ENOENT') return undefined;
    if (codeOf(error) === 'ERR_ENCODING_INVALID_ENCODED_DATA') {
      throw new UserError(`${path}: is not UTF-8 text; save it as UTF-8`);
    }
    throw unreadable(error, `${path}: cannot be read`, 'check the path and its permissions');
  }
}

/** Like readOptionalText, for a file that must exist. */
export async function readText(path: string, maxBytes?: number): Promise<string> {
  const text = await readOptionalText(path, maxBytes);
  if (text === undefined) throw new MissingFileError(path);
  return text;
}

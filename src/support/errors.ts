/** The base of every error that this project defines. Callers branch on the class or its `code`, never on the wording. */
export abstract class CodedError extends Error {
  abstract readonly code: string;
}

/** A mistake that the user can mend. The message says what, where and how; it is shown without a stack. */
export class UserError extends CodedError {
  override readonly name = 'UserError';
  readonly code = 'USER_ERROR';
}

/** The text of any thrown value. */
export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system or library error, such as ENOENT. */
export function codeOf(error: unknown): unknown {
  return error instanceof Error && 'code' in error ? error.code : undefined;
}

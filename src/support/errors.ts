/** The base of every error that this project defines. Callers branch on the class or its `code`, never on the wording. */
export abstract class CodedError extends Error {
  abstract readonly code: string;
}

/** A mistake that the user can mend. The message says what, where and how; it is shown without a stack. */
export class UserError extends CodedError {
  override readonly name = 'UserError';
  readonly code = 'USER_ERROR';
}

/** A failure that the user may have to see, but that is not the input's fault, so that another try may succeed. */
export class TemporaryError extends UserError {}

/** Whether the input was refused, and the same input would be refused again. */
export function isMistake(error: unknown): error is UserError {
  return error instanceof UserError && !(error instanceof TemporaryError);
}

/**
 * For a `catch` around the reading of one input: returns what is wrong with that input. If the reading was cancelled,
 * or another try may succeed, it throws the error on.
 */
export function blameInput(error: unknown, signal?: AbortSignal): string {
  if (error instanceof TemporaryError || signal?.aborted) throw error;
  return messageOf(error);
}

/** The text of any thrown value. */
export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system or library error, such as ENOENT. */
export function codeOf(error: unknown): unknown {
  return error instanceof Error && 'code' in error ? error.code : undefined;
}

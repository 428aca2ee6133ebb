/** The base of every error that this project defines. Callers branch on the class or its `code`, never on the wording. */
export abstract class CodedError extends Error {
  abstract readonly code: string;
}

/** An error whose message is written for the user. It says what, where and how, and is shown without a stack. */
export abstract class ExplainedError extends CodedError {}

/** A mistake that the user can mend. The same input would be refused again. */
export class UserError extends ExplainedError {
  override readonly name = 'UserError';
  readonly code = 'USER_ERROR';
}

/** A failure that is not the input's fault, so that another try may succeed. */
export class TemporaryError extends ExplainedError {
  override readonly name = 'TemporaryError';
  readonly code = 'TEMPORARY_ERROR';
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

/** Where an unforeseen error happened, without its message, which could quote a token. */
export function framesOf(error: unknown): string[] {
  return (error instanceof Error && error.stack?.match(/^ +at .*/gm)) || [];
}

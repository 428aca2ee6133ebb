/** A mistake that the user can mend. The message says what, where and how; it is shown without a stack. */
export class UserError extends Error {
  override readonly name = 'UserError';
}

/** The text of any thrown value. */
export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system or library error, such as ENOENT. */
export function codeOf(error: unknown): unknown {
  return error instanceof Error && 'code' in error ? error.code : undefined;
}

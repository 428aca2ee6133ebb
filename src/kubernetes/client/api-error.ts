import { CodedError } from '../../support/errors.js';
import { cleanText } from '../../support/text.js';

/** The apiserver's refusal of a request. */
export class ApiError extends CodedError {
  override readonly name = 'ApiError';
  readonly code = 'API_ERROR';

  constructor(
    readonly status: number,
    message: string,
  ) {
    super(`the apiserver answered ${status}: ${cleanText(message)}`);
  }
}

export function hasStatus(error: unknown, ...statuses: readonly number[]): boolean {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** For `catch`: turns these statuses into undefined, and throws anything else again. */
export function tolerate(...statuses: readonly number[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasStatus(error, ...statuses)) throw error;
    return undefined;
  };
}

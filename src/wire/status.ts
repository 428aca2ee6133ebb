import { CodedError } from '../support/errors.js';

/** gRPC's status codes, each at its number. */
const CODES = [
  'OK',
  'CANCELLED',
  'UNKNOWN',
  'INVALID_ARGUMENT',
  'DEADLINE_EXCEEDED',
  'NOT_FOUND',
  'ALREADY_EXISTS',
  'PERMISSION_DENIED',
  'RESOURCE_EXHAUSTED',
  'FAILED_PRECONDITION',
  'ABORTED',
  'OUT_OF_RANGE',
  'UNIMPLEMENTED',
  'INTERNAL',
  'UNAVAILABLE',
  'DATA_LOSS',
  'UNAUTHENTICATED',
] as const;

export type FailureCode = Exclude<(typeof CODES)[number], 'OK'>;

/**
 * Throw this when a plugin cannot decide. It is never cached and never grants. Anything else that a handler throws
 * counts as `INTERNAL`.
 *
 * @example throw new PluginError('UNAVAILABLE', 'the directory server is down');
 */
export class PluginError extends CodedError {
  override readonly name = 'PluginError';

  constructor(
    readonly code: FailureCode,
    message: string,
  ) {
    super(message);
  }
}

export function codeNumber(code: FailureCode): number {
  return CODES.indexOf(code);
}

export function errorFromStatus(code: number, message: string): PluginError {
  const name = CODES[code];
  return new PluginError(name === undefined || name === 'OK' ? 'UNKNOWN' : name, message);
}

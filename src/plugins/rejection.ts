import { CodedError } from '../support/errors.js';

/** A token of ours that logs nobody in. The message is the reason, for the decision log. */
export class Rejection extends CodedError {
  override readonly name = 'Rejection';
  readonly code = 'REJECTED';
}

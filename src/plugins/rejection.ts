/** A token of ours that logs nobody in. The message is the reason, for the decision log. */
export class Rejection extends Error {
  override readonly name = 'Rejection';
}

import { ExplainedError } from './errors.js';

/** What `check` has found so far. */
export class Findings {
  readonly errors: string[] = [];
  readonly warnings: string[] = [];
  /** What could be wrong without the report knowing. */
  readonly unjudged: string[] = [];
  /** What `--offline` was told not to look at. */
  readonly leftOut: string[] = [];

  /** For `catch`: a user's mistake becomes an error of the report, and the check goes on. */
  readonly collect = (error: unknown): undefined => {
    if (!(error instanceof ExplainedError)) throw error;
    this.errors.push(error.message);
  };
}

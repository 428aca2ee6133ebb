import { randomUUID } from 'node:crypto';
import { Cancellation } from '../support/cancellation.js';
import type { Span } from '../wire/trace.js';

/** A front makes one for each question, and the same object reaches the client that calls a plugin. */
export interface ReviewContext {
  /** The request id, which plugins, logs and failure messages all show. */
  readonly id: string;
  /** Behind the proxy, the id under which the apiserver's audit log has the request. */
  readonly auditId: string | undefined;
  /** This and `deadline` are on the clock of `performance.now()`. */
  readonly startedAt: number;
  readonly deadline: number;
  /** The front cancels it when its caller hangs up. */
  readonly cancellation: Cancellation;
  /** The front starts it, and telemetry ends it with the decision. */
  readonly span: Span | undefined;
  /** The size of the question, which counts against a limit for as long as shadow entries hold it. */
  readonly bytes: number;
  /**
   * Only a "review" is real traffic, and so counted and logged. "explain" bypasses the cache and times each plugin.
   * "offline" leaves out the shadow entries.
   */
  readonly purpose: 'review' | 'explain' | 'offline';
}

/** By default it has a new id, starts now, and has no deadline. */
export function createContext(given: Partial<ReviewContext> & Pick<ReviewContext, 'purpose'>): ReviewContext {
  return {
    id: given.id ?? randomUUID(),
    auditId: given.auditId,
    startedAt: given.startedAt ?? performance.now(),
    deadline: given.deadline ?? Infinity,
    cancellation: given.cancellation ?? new Cancellation(),
    span: given.span,
    bytes: given.bytes ?? 0,
    purpose: given.purpose,
  };
}

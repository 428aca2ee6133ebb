import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import type { ProxySettings } from '../../config/schema.js';
import type { Loan } from '../../engine/decision.js';
import type { Engine } from '../../engine/engine.js';
import type { ClusterRequest } from '../../kubernetes/model/cluster-request.js';
import type { Cancellation } from '../../support/cancellation.js';
import { createPacer } from '../../support/pacer.js';
import { backoffMs } from '../../support/retry.js';
import type { Gatekeeper } from './access.js';
import type { ChangeWatch } from './change-watch.js';
import { Denial, Refusal, unauthorized } from './refusal.js';
import { PROXY_RULE } from './rule.js';

const MAX_FAILURES_IN_A_ROW = 3;
const FIRST_RETRY_MS = 500;
/** Of the calls that may be in flight. A recheck often asks two questions, and the rest is for new requests. */
const RECHECKS_SHARE = 0.25;

/** What was let through, and on what grounds. */
export interface Admission {
  token: string;
  request: ClusterRequest;
  loans: readonly Loan[] | undefined;
  /** For a stream: how many changes there had been when it arrived. */
  changesSeen: number | undefined;
}

export type EndCause = 'denied' | 'login' | 'failure';

/** It must not reject. */
type Check = () => Promise<void>;

/**
 * Rechecks take turns, so that however many streams are open, they overload neither each other nor new requests.
 * The turns go round the users, so that one user's slow rechecks do not put off everyone's revocation.
 */
export class RecheckQueue {
  /** The user whose turn is next comes first. */
  private readonly waiting = new Map<string, Set<Check>>();
  private readonly pace = createPacer();
  private running = 0;

  constructor(private readonly engine: () => Engine) {}

  add(username: string, check: Check): void {
    const checks = this.waiting.get(username) ?? new Set();
    this.waiting.set(username, checks.add(check));
    this.advance();
  }

  remove(username: string, check: Check): void {
    const checks = this.waiting.get(username);
    checks?.delete(check);
    if (checks?.size === 0) this.waiting.delete(username);
  }

  private advance(): void {
    const { callsInFlight, reviewsInFlight } = this.engine().config.limits;
    while (this.running < RECHECKS_SHARE * Math.min(callsInFlight, reviewsInFlight)) {
      const check = this.takeNext();
      if (!check) return;
      this.running++;
      // Built-ins answer without any I/O, so thousands of rechecks would otherwise run before any new request.
      void check()
        .then(this.pace)
        .then(() => {
          this.running--;
          this.advance();
        });
    }
  }

  private takeNext(): Check | undefined {
    const [first] = this.waiting;
    if (!first) return undefined;
    const [username, checks] = first;
    const [check] = checks;
    this.waiting.delete(username);
    this.waiting.set(username, checks);
    if (check) this.remove(username, check);
    return check;
  }
}

export interface RecheckOptions {
  gatekeeper: Gatekeeper;
  queue: RecheckQueue;
  changes: ChangeWatch;
  settings: () => ProxySettings;
  /** Cancelled when the exchange closes. */
  closed: Cancellation;
  /** `brief` is for where `reason` has no room. */
  end(cause: EndCause, reason: string, brief?: string): void;
}

/** RBAC admitted the request for the earlier identity, and will not look again, so losing any part of it counts. */
function hasLostNothing(before: UserInfo, now: UserInfo): boolean {
  const groups = new Set(now.groups);
  return (
    now.username === before.username && now.uid === before.uid && before.groups.every((group) => groups.has(group))
  );
}

/** A refusal counts before a failure, so that a plugin which is down saves no stream from a lock or a grant's end. */
async function askAgain({ token, request, loans }: Admission, { gatekeeper, settings }: RecheckOptions): Promise<void> {
  const failures: unknown[] = [];
  const putOff = (error: unknown): undefined => {
    if (error instanceof Denial || (error instanceof Refusal && error.status === 401)) throw error;
    failures.push(error);
  };
  const login = settings().recheckLogin ? await gatekeeper.logIn(token).catch(putOff) : undefined;
  const { user } = login ?? request;
  if (!hasLostNothing(request.user, user)) throw unauthorized('the token no longer gives the same identity');
  await gatekeeper.demand(PROXY_RULE.questionsFor({ ...request, user })).catch(putOff);
  if (loans?.length && !login) await gatekeeper.confirmLoans(loans).catch(putOff);
  if (failures.length > 0) throw failures[0];
}

class Rechecker {
  private readonly username: string;
  private failures = 0;
  private timer: NodeJS.Timeout | undefined;
  /** Whether `recheck` has passed, as against a change having come. */
  private isDue = false;
  private isRunning = false;
  private changesSeen: number | undefined;
  /** How many checks have failed since a change that none has judged yet. */
  private missedTries = 0;
  private retryTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly admission: Admission,
    private readonly options: RecheckOptions,
  ) {
    this.username = admission.request.user.username;
    this.changesSeen = admission.changesSeen;
  }

  start(): void {
    const { closed, queue, changes, settings } = this.options;
    // The first comes early by chance, so that streams which opened together are not rechecked together.
    this.schedule((Math.random() * settings().recheck) / 2);
    if (this.changesSeen !== undefined) changes.listeners.add(this.queueIfNeeded);
    this.queueIfNeeded();
    closed.onCancel(() => {
      clearTimeout(this.timer);
      clearTimeout(this.retryTimer);
      changes.listeners.delete(this.queueIfNeeded);
      queue.remove(this.username, this.check);
    });
  }

  private isStale(): boolean {
    return this.changesSeen !== undefined && this.changesSeen !== this.options.changes.count;
  }

  private readonly queueIfNeeded = (): void => {
    const { queue, closed } = this.options;
    if ((this.isDue || this.isStale()) && !this.isRunning && !closed.cancelled) queue.add(this.username, this.check);
  };

  private schedule(spentMs: number): void {
    const becomeDue = (): void => {
      this.isDue = true;
      this.queueIfNeeded();
    };
    this.timer = setTimeout(becomeDue, Math.max(0, this.options.settings().recheck - spentMs));
  }

  /** The change may be a lock, which must not wait for `recheck` because of one timeout. */
  private scheduleRetry(): void {
    const { queue, settings } = this.options;
    const delayMs = backoffMs({ initialDelayMs: FIRST_RETRY_MS, maxDelayMs: settings().recheck }, ++this.missedTries);
    this.retryTimer = setTimeout(() => queue.add(this.username, this.check), delayMs);
  }

  private readonly check = async (): Promise<void> => {
    const { options, isDue: wasDue } = this;
    const startedAt = performance.now();
    this.isDue = false;
    this.isRunning = true;
    clearTimeout(this.retryTimer);
    const followsChange = this.isStale() || this.missedTries > 0;
    if (this.changesSeen !== undefined) this.changesSeen = options.changes.count;
    try {
      await askAgain(this.admission, options);
      this.failures = 0;
      this.missedTries = 0;
    } catch (error) {
      if (options.closed.cancelled) return;
      const refusal = error instanceof Refusal ? error : undefined;
      if (refusal instanceof Denial) return options.end('denied', refusal.message, refusal.reason);
      if (refusal?.status === 401) return options.end('login', refusal.message);
      // A plugin that restarts makes several changes in a moment, so failures after those do not count.
      if (wasDue && ++this.failures === MAX_FAILURES_IN_A_ROW)
        return options.end('failure', refusal?.message ?? 'internal error');
      if (followsChange) this.scheduleRetry();
    }
    this.isRunning = false;
    if (wasDue && !options.closed.cancelled) this.schedule(performance.now() - startedAt);
    this.queueIfNeeded();
  };
}

/** Puts a request to the chain again every `recheck` for as long as it stays open, and a stream after each change too. */
export function keepChecking(admission: Admission, options: RecheckOptions): void {
  new Rechecker(admission, options).start();
}

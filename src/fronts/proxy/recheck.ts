import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import type { ProxySettings } from '../../config/schema.js';
import type { Engine } from '../../engine/engine.js';
import type { ClusterRequest } from '../../kubernetes/model/cluster-request.js';
import type { Cancellation } from '../../support/cancellation.js';
import type { Gatekeeper } from './access.js';
import { Denial, Refusal, unauthorized } from './refusal.js';
import { PROXY_RULE } from './rule.js';

const MAX_FAILURES_IN_A_ROW = 3;
/** Of the calls that may be in flight. A recheck often asks two questions, and the rest is for new requests. */
const RECHECKS_SHARE = 0.25;

/** What was let through, and on what grounds. */
export interface Admission {
  token: string;
  request: ClusterRequest;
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
      void check().then(() => {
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

async function askAgain({ token, request }: Admission, { gatekeeper, settings }: RecheckOptions): Promise<void> {
  const { user } = settings().recheckLogin ? await gatekeeper.logIn(token) : request;
  if (!hasLostNothing(request.user, user)) throw unauthorized('the token no longer gives the same identity');
  await gatekeeper.demand(PROXY_RULE.questionsFor({ ...request, user }));
}

/** Puts a request to the chain again every `recheck`, for as long as it stays open. */
export function keepChecking(admission: Admission, options: RecheckOptions): void {
  const { closed, queue } = options;
  const { username } = admission.request.user;
  let failures = 0;
  let timer: NodeJS.Timeout | undefined;
  const check = async (): Promise<void> => {
    const startedAt = performance.now();
    try {
      await askAgain(admission, options);
      failures = 0;
    } catch (error) {
      if (closed.cancelled) return;
      const refusal = error instanceof Refusal ? error : undefined;
      if (refusal instanceof Denial) return options.end('denied', refusal.message, refusal.reason);
      if (refusal?.status === 401) return options.end('login', refusal.message);
      if (++failures === MAX_FAILURES_IN_A_ROW) return options.end('failure', refusal?.message ?? 'internal error');
    }
    if (!closed.cancelled) schedule(performance.now() - startedAt);
  };
  const schedule = (spentMs: number): void => {
    timer = setTimeout(() => queue.add(username, check), Math.max(0, options.settings().recheck - spentMs));
  };
  // The first comes early by chance, so that streams which opened together are not rechecked together.
  schedule((Math.random() * options.settings().recheck) / 2);
  closed.onCancel(() => {
    clearTimeout(timer);
    queue.remove(username, check);
  });
}

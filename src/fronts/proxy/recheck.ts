import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import type { ProxySettings } from '../../config/schema.js';
import type { ClusterRequest } from '../../kubernetes/model/cluster-request.js';
import type { Cancellation } from '../../support/cancellation.js';
import type { Gatekeeper } from './access.js';
import { Refusal, unauthorized } from './refusal.js';
import { PROXY_RULE } from './rule.js';

const MAX_FAILURES_IN_A_ROW = 3;

/** What was let through, and on what grounds. */
export interface Admission {
  token: string;
  request: ClusterRequest;
}

export type EndCause = 'denied' | 'login' | 'failure';

export interface RecheckOptions {
  gatekeeper: Gatekeeper;
  settings: () => ProxySettings;
  /** Cancelled when the exchange closes. */
  closed: Cancellation;
  end(cause: EndCause, reason: string): void;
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
  if (!hasLostNothing(request.user, user)) throw unauthorized();
  await gatekeeper.demand(PROXY_RULE.questionsFor({ ...request, user }));
}

/** Puts a request to the chain again every `recheck`, for as long as it stays open. */
export function keepChecking(admission: Admission, options: RecheckOptions): void {
  const { closed } = options;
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
      if (refusal?.status === 403) return options.end('denied', refusal.message);
      if (refusal?.status === 401) return options.end('login', 'the token no longer gives the same identity');
      if (++failures === MAX_FAILURES_IN_A_ROW) return options.end('failure', refusal?.message ?? 'internal error');
    }
    if (!closed.cancelled) schedule(performance.now() - startedAt);
  };
  const schedule = (spentMs: number): void => {
    timer = setTimeout(() => void check(), Math.max(0, options.settings().recheck - spentMs));
  };
  schedule(0);
  closed.onCancel(() => clearTimeout(timer));
}

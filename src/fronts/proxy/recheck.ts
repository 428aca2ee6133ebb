import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import type { ProxySettings } from '../../config/schema.js';
import { impersonationChecks } from '../../kubernetes/model/impersonation.js';
import type { Attributes } from '../../kubernetes/model/target.js';
import type { Cancellation } from '../../support/cancellation.js';
import type { Access, Login } from './access.js';
import { Refusal, unauthorized } from './refusal.js';

const MAX_FAILURES_IN_A_ROW = 3;

/** What was let through, and on what grounds. */
export interface Grant {
  token: string;
  login: Login;
  /** With `--as`: whom the client named, and that user as the apiserver sees them. */
  actAs: { asked: UserInfo; user: UserInfo } | undefined;
  checks: readonly Attributes[];
}

export type EndCause = 'denied' | 'login' | 'failure';

export interface RecheckOptions {
  access: Access;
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

async function askAgain({ token, login, actAs, checks }: Grant, { access, settings }: RecheckOptions): Promise<void> {
  const { user } = settings().recheckLogin ? await access.logIn(token) : login;
  if (!hasLostNothing(login.user, user)) throw unauthorized();
  if (actAs) await access.demand([user], impersonationChecks(actAs.asked));
  await access.demand(actAs ? [actAs.user, user] : [user], checks);
}

/** Puts a request to the chain again every `recheck`, for as long as it stays open. */
export function keepChecking(grant: Grant, options: RecheckOptions): void {
  const { closed } = options;
  let failures = 0;
  let timer: NodeJS.Timeout | undefined;
  const check = async (): Promise<void> => {
    const startedAt = performance.now();
    try {
      await askAgain(grant, options);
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

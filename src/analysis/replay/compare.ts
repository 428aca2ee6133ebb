/** Whether one recorded request would now end differently. */
import type { AuthorizeRequest } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import type { Result } from '../../review/results.js';
import { afterChain, type Outcome, type Simulation } from '../simulation.js';
import type { Recorded } from './recorded.js';

export interface Difference {
  /** The check whose result changed. With `--as` or an apply, it may be another than the request itself. */
  check: AuthorizeRequest;
  before: Result;
  after: Result;
  reason: string;
  /** Set when one side is "no opinion" and RBAC's objects were not given, so the client may notice nothing. */
  dependsOnRbac: boolean;
}

type Judged = Outcome & { check: AuthorizeRequest };

/** The first check that stops the request, or else the request's own outcome. */
async function judge(
  simulation: Simulation,
  checks: readonly AuthorizeRequest[],
  own: AuthorizeRequest,
): Promise<Judged> {
  // Behind the proxy, a deny for the caller of `--as` binds the request too.
  const caller =
    simulation.front.name === 'proxy' && checks[0]?.resource?.verb === 'impersonate' && checks[0] !== own
      ? checks[0].user
      : undefined;
  const bound = caller && (await simulation.decide({ ...own, user: caller }));
  if (bound?.result === 'deny') return { ...bound, check: { ...own, user: caller } };

  const outcome = { ...(await simulation.decide(own)), check: own };
  for (const check of checks.slice(0, -1)) {
    const other = await simulation.decide(check);
    const stops = other.result !== 'allow' && (other.result !== 'no_opinion' || simulation.rbac !== undefined);
    // Impersonation is checked before the request, and an apply's create after it.
    if (
      stops &&
      (check.resource?.verb === 'impersonate' || outcome.result === 'allow' || other.result !== 'no_opinion')
    )
      return { ...other, check };
  }
  return outcome;
}

/** The result on record, in the terms of `now`. Undefined if the two cannot be told apart. */
function recordedResult(
  { baseline }: Recorded,
  own: AuthorizeRequest,
  now: Judged,
  { front, rbac }: Simulation,
): Result | undefined {
  if (baseline.log === 'decision') {
    const result = baseline.isProxied && baseline.result === 'allow' ? 'no_opinion' : baseline.result;
    return afterChain(front, rbac, own, { result, by: '', reason: '' }).result;
  }
  const before = baseline.isAllowed ? 'allow' : 'deny';
  if (now.result !== 'no_opinion') return before;
  // An authorizer that we do not model, such as Node, may have decided, and still will.
  if (front.findBypass(now.check) === 'exempt') return undefined;
  if (rbac) return baseline.isAllowed ? before : undefined;
  // The recorded reason shows whether RBAC had the last word, as it will now.
  const wasRbac = baseline.reason.startsWith('RBAC:') || (!baseline.isAllowed && baseline.reason === '');
  return wasRbac ? undefined : before;
}

/** With `against`, the baseline is that configuration's result, and not the one on record. */
export async function compare(
  recorded: Recorded,
  simulation: Simulation,
  against: Simulation | undefined,
): Promise<Difference | undefined> {
  const own = recorded.checks.at(-1);
  if (!own) return undefined;
  const now = await judge(simulation, recorded.checks, own);
  const earlier = against && (await judge(against, recorded.checks, own));
  const before = earlier ? earlier.result : recordedResult(recorded, own, now, simulation);
  if (before === undefined || before === now.result) return undefined;
  return {
    check: now.check === own && earlier ? earlier.check : now.check,
    before,
    after: now.result,
    reason: now.reason || (now.by ? `${now.result} by plugin "${now.by}"` : 'no plugin decides'),
    dependsOnRbac: !simulation.rbac && (before === 'no_opinion' || now.result === 'no_opinion'),
  };
}

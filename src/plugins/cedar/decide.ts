import { allow, deny, noOpinion } from '../../sdk/answers.js';
import type { AuthorizeAnswer, AuthorizeRequest, CallContext } from '../../sdk/plugin.js';
import type { Policy } from './compile.js';
import { isAmbiguous, toCedarRequest, USER } from './entities.js';
import { Evaluation, type Queues } from './evaluation.js';
import type { Tier } from './tier.js';

/** A verdict that does not depend on the time holds until the next revision. */
const CACHED = { cacheForMs: 3_600_000 };

function reasonOf({ effect, name, reason }: Policy): string {
  return reason ? `${reason} (policy ${name})` : `${effect === 'forbid' ? 'forbidden' : 'permitted'} by policy ${name}`;
}

/** The first tier with a matching policy decides. */
export async function decide(
  tiers: readonly Tier[],
  request: AuthorizeRequest,
  call: Pick<CallContext, 'signal'>,
  { queues, clock, onPermitError }: { queues: Queues; clock: () => number; onPermitError: (message: string) => void },
): Promise<AuthorizeAnswer> {
  const access = toCedarRequest(request);
  if (!access) return noOpinion('', CACHED);
  if (isAmbiguous(access)) {
    return deny('policies cannot tell you from the user to impersonate, whose name is your UID', CACHED);
  }
  // So that an open permit never admits system:anonymous.
  const takesPermits = access.principal.uid.type !== USER || !request.user.username.startsWith('system:');
  const evaluation = new Evaluation(access, queues, call, clock());
  const caching = (): typeof CACHED | undefined => (evaluation.dependsOnTime ? undefined : CACHED);
  for (const policies of tiers.map(({ current }) => current)) {
    const forbid = await policies.findForbid(evaluation);
    if (forbid) return deny(reasonOf(forbid), caching());
    const permit = takesPermits && (await policies.findPermit(evaluation, onPermitError));
    if (permit) return allow(reasonOf(permit), caching());
  }
  return noOpinion('', caching());
}

import { allow, deny, noOpinion } from '../../sdk/answers.js';
import type { AuthorizeAnswer, AuthorizeRequest } from '../../sdk/plugin.js';
import type { Policy } from './compile.js';
import { accessOf, isAmbiguous, USER } from './entities.js';
import type { Tier } from './tier.js';

/** A verdict holds until the next revision. */
const CACHED = { cacheForMs: 3_600_000 };

function reasonOf({ effect, name, reason }: Policy): string {
  return reason ? `${reason} (policy ${name})` : `${effect === 'forbid' ? 'forbidden' : 'permitted'} by policy ${name}`;
}

/** The first tier with a matching policy decides. */
export function decide(
  tiers: readonly Tier[],
  request: AuthorizeRequest,
  onPermitError: (message: string) => void,
): AuthorizeAnswer {
  const access = accessOf(request);
  if (!access) return noOpinion('', CACHED);
  if (isAmbiguous(access)) {
    return deny('policies cannot tell you from the user to impersonate, whose name is your UID', CACHED);
  }
  // So that an open permit never admits system:anonymous.
  const takesPermits = access.principal.uid.type !== USER || !request.user.username.startsWith('system:');
  for (const tier of tiers) {
    const forbid = tier.findForbid(access);
    if (forbid) return deny(reasonOf(forbid), CACHED);
    const permit = takesPermits && tier.findPermit(access, onPermitError);
    if (permit) return allow(reasonOf(permit), CACHED);
  }
  return noOpinion('', CACHED);
}

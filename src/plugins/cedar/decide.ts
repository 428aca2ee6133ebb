import { asOldImpersonation } from '../../kubernetes/model/impersonation.js';
import { type Attributes, parseProxyName } from '../../kubernetes/model/target.js';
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

/** Another spelling of a request. A forbid that stops it stops the request, or the forbid could be got round. */
interface Spelling {
  attributes: Attributes;
  counts?: (forbid: Policy) => boolean;
}

function otherSpellingsOf(request: AuthorizeRequest): Spelling[] {
  const { resource } = request;
  if (resource?.subresource === 'proxy' && resource.name.includes(':')) {
    const attributes = { resource: { ...resource, name: parseProxyName(resource.name).name } };
    // A policy that quotes the name with its port, as in an `unless`, has judged that very name already.
    return [{ attributes, counts: ({ text }) => !text.includes(JSON.stringify(resource.name)) }];
  }
  // Cedar's entity for a node comes from the start of its username, which a bare "*" would lack.
  const isAnyNode = resource?.resource === 'nodes' && resource.name === '*';
  return asOldImpersonation(isAnyNode ? { resource: { ...resource, name: '(any)' } } : request).map((attributes) => ({
    attributes,
  }));
}

/** The name `*` stands for every value. After a deny the apiserver asks by name, or tries its next way to impersonate. */
function asksForEveryValue({ resource }: Attributes): boolean {
  return resource?.name === '*' && resource.verb.startsWith('impersonate:');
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
  const now = clock();
  const spellings = otherSpellingsOf(request).flatMap(({ attributes, counts }) => {
    const other = toCedarRequest({ ...request, ...attributes });
    return other ? [{ evaluation: new Evaluation(other, queues, call, now), counts }] : [];
  });
  const evaluation = new Evaluation(access, queues, call, now);
  const all = [{ evaluation, counts: undefined }, ...spellings];
  if (all.some((each) => isAmbiguous(each.evaluation.access))) {
    return deny('policies cannot tell you from the user to impersonate, whose name is your UID', CACHED);
  }
  // So that an open permit never admits system:anonymous.
  const takesPermits = access.principal.uid.type !== USER || !request.user.username.startsWith('system:');
  const caching = (): typeof CACHED | undefined =>
    all.some((each) => each.evaluation.dependsOnTime) ? undefined : CACHED;
  for (const policies of tiers.map(({ current }) => current)) {
    for (const each of all) {
      const forbid = await policies.findForbid(each.evaluation, each.counts);
      if (forbid) return deny(reasonOf(forbid), caching());
    }
    if (asksForEveryValue(request) && all.some((each) => policies.mayForbidSomeName(each.evaluation.access))) {
      return deny('a forbid may name one of them, so each has to be checked', caching());
    }
    const permit = takesPermits && (await policies.findPermit(evaluation, onPermitError));
    if (permit) return allow(reasonOf(permit), caching());
  }
  return noOpinion('', caching());
}

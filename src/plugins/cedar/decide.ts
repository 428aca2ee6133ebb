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

/** No object has this name, so a forbid that stops it does not go by names. */
const NO_NAME = '%';

/** The other spellings of a request. A forbid that stops one of them stops the request, or it could be got round. */
export interface Spellings {
  others: Attributes[];
  /** For a name with a port: the same request under NO_NAME. */
  nameless?: Attributes;
}

export function spellingsOf({ resource }: Attributes): Spellings {
  // An extra to impersonate may have the key "proxy" too.
  if (resource?.subresource === 'proxy' && resource.name.includes(':') && !resource.verb.startsWith('impersonate:')) {
    const { name, port } = parseProxyName(resource.name);
    const withPort = port === undefined ? [] : ['', 'http:', 'https:'].map((scheme) => `${scheme}${name}:${port}`);
    const named = (other: string): Attributes => ({ resource: { ...resource, name: other } });
    return { others: [name, ...withPort].map(named), nameless: named(NO_NAME) };
  }
  // Cedar's entity for a node comes from the start of its username, which a bare "*" would lack.
  const isAnyNode = resource?.resource === 'nodes' && resource.name === '*';
  return { others: asOldImpersonation({ resource: isAnyNode ? { ...resource, name: '(any)' } : resource }) };
}

/** The name `*` stands for every value. After a deny the apiserver asks by name, or tries its next way to impersonate. */
export function asksForEveryValue({ resource }: Attributes): boolean {
  return resource?.name === '*' && resource.verb.startsWith('impersonate:');
}

interface Setting {
  queues: Queues;
  clock: () => number;
  onPermitError: (message: string) => void;
  /** In the bridge's process, its cache costs more than a verdict from the memo does. */
  inProcess: boolean;
}

/** The first tier with a matching policy decides. */
export async function decide(
  tiers: readonly Tier[],
  request: AuthorizeRequest,
  call: Pick<CallContext, 'signal'>,
  { queues, clock, onPermitError, inProcess }: Setting,
): Promise<AuthorizeAnswer> {
  const access = toCedarRequest(request);
  const ifRemote = inProcess ? undefined : CACHED;
  if (!access) return noOpinion('', ifRemote);
  const now = clock();
  const evaluationOf = (attributes: Attributes | undefined): Evaluation[] => {
    const other = attributes && toCedarRequest({ ...request, ...attributes });
    return other ? [new Evaluation(other, queues, call, now)] : [];
  };
  const spellings = spellingsOf(request);
  const evaluation = new Evaluation(access, queues, call, now);
  const all = [evaluation, ...spellings.others.flatMap(evaluationOf)];
  const [nameless] = evaluationOf(spellings.nameless);
  if (all.some((each) => isAmbiguous(each.access))) {
    return deny('policies cannot tell you from the user to impersonate, whose name is your UID', ifRemote);
  }
  // So that an open permit never admits system:anonymous.
  const takesPermits = access.principal.uid.type !== USER || !request.user.username.startsWith('system:');
  const caching = (): typeof CACHED | undefined => {
    const isWorthIt = !inProcess || all.some((each) => each.isCostly);
    return isWorthIt && !all.some((each) => each.dependsOnTime) ? CACHED : undefined;
  };
  for (const policies of tiers.map(({ current }) => current)) {
    // A forbid of all names but some, or one that quotes this very name, has judged the name as it was sent.
    const ofAllNames = nameless ? await policies.findForbids(nameless) : [];
    const judgesOnlyAsSent = (forbid: Policy): boolean =>
      nameless !== undefined &&
      (ofAllNames.includes(forbid) || forbid.text.includes(JSON.stringify(request.resource?.name)));
    for (const each of all) {
      const forbid = (await policies.findForbids(each)).find(
        (found) => each === evaluation || !judgesOnlyAsSent(found),
      );
      if (forbid) return deny(reasonOf(forbid), caching());
    }
    if (asksForEveryValue(request) && all.some((each) => policies.mayForbidSomeName(each.access))) {
      return deny('a forbid may name one of them, so each has to be checked', caching());
    }
    const permit = takesPermits && (await policies.findPermit(evaluation, onPermitError));
    if (permit) return allow(reasonOf(permit), caching());
  }
  return noOpinion('', caching());
}

/** Whether one recorded request would now end differently. */
import type { AuthorizeRequest } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import { RULES } from '../../fronts/catalog.js';
import type { Answer } from '../../kubernetes/model/cluster-request.js';
import type { Result } from '../../review/results.js';
import type { Simulation } from '../simulation.js';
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

function judge(simulation: Simulation, { request, baseline }: Recorded): Promise<Answer> {
  return baseline.log === 'decision' ? simulation.decideLogged(request, baseline.front) : simulation.decide(request);
}

/** The result on record, in the terms of `now`. Undefined if the two cannot be told apart. */
function recordedResult({ request, baseline }: Recorded, now: Answer, { front, rbac }: Simulation): Result | undefined {
  if (baseline.log === 'decision') {
    const logged = { question: request, result: baseline.result, by: '', reason: '' };
    return RULES[baseline.front].addUp(request, [[logged]], rbac).result;
  }
  const before = baseline.isAllowed ? 'allow' : 'deny';
  if (now.result !== 'no_opinion') return before;
  // An authorizer that we do not model, such as Node, may have decided, and still will.
  if (front.findBypass(now.question) === 'exempt') return undefined;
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
  const now = await judge(simulation, recorded);
  const earlier = against && (await judge(against, recorded));
  const before = earlier ? earlier.result : recordedResult(recorded, now, simulation);
  if (before === undefined || before === now.result) return undefined;
  return {
    // If nothing stops the request now, the check that did stop it is the one that changed.
    check:
      earlier && (now.result === 'allow' || (now.result === 'no_opinion' && earlier.result !== 'allow'))
        ? earlier.question
        : now.question,
    before,
    after: now.result,
    reason: now.reason || (now.by ? `${now.result} by plugin "${now.by}"` : 'no plugin decides'),
    dependsOnRbac: !simulation.rbac && (before === 'no_opinion' || now.result === 'no_opinion'),
  };
}

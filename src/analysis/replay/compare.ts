/** Whether one recorded request would now end differently, and because of the change alone. */
import { NO_FRONT, RULES } from '../../fronts/catalog.js';
import type { Answer, ClusterRequest, Question } from '../../kubernetes/model/cluster-request.js';
import { isControlPlane } from '../../kubernetes/model/exemptions.js';
import { constraintsFor } from '../../kubernetes/model/impersonation.js';
import { FIRST_WITH_CONSTRAINED_IMPERSONATION } from '../../kubernetes/model/versions.js';
import type { AccessResult, Result } from '../../review/results.js';
import type { EntryRules } from '../chain-rules.js';
import { type Observer, Simulation } from '../simulation.js';
import { isPartialOrigin } from '../logs/entry.js';
import type { AuditBaseline, ProxyBaseline, Recorded } from './recorded.js';
import type { Unjudged } from './unjudged.js';

/** How the reasons of Node, and of the authorizers of EKS, GKE and AKS, read. */
const FOREIGN_REASON =
  /^EKS Access Policy|access granted by IAM permission|requires one of .* permission|Azure RBAC|the resource in Azure|Azure does not have opinion|no relationship found between node|unknown node for user/;

export interface Difference {
  /** The check whose result changed. With `--as` or an apply, it may be another than the request itself. */
  check: Question;
  before: Result;
  after: Result;
  reason: string;
  /** Set when one side is "no opinion" and RBAC's objects were not given, so the client may notice nothing. */
  dependsOnRbac: boolean;
}

export interface Compared {
  difference: Difference | undefined;
  unjudged: Unjudged[];
}

export interface ComparisonOptions {
  simulation: Simulation;
  /** With this, the baseline is its result, and not the one on record. */
  against: Simulation | undefined;
  chain: readonly EntryRules[];
  kubernetesMinor: number | undefined;
  /** Gets the decisions of the chain of `simulation`. */
  observe: Observer;
}

function goesRound({ front, engine }: Simulation, { caller }: AuditBaseline): boolean {
  return engine !== undefined && caller !== undefined && front.isGoneRoundBy(caller, engine.config);
}

/** What a logged answer of the chain comes to, with RBAC after it. */
function addUpLogged(
  request: Question,
  baseline: Recorded['baseline'] & { log: 'decision' },
  { rbac }: Simulation,
): Answer {
  return RULES[baseline.front].addUp(
    request,
    [[{ question: request, result: baseline.result, by: '', reason: '' }]],
    rbac,
  );
}

/** The request did come through the proxy, whoever its caller is and whichever front is modelled by default. */
async function decideProxied(
  side: Simulation,
  request: ClusterRequest,
  { isApply }: ProxyBaseline,
  observe?: Observer,
): Promise<Answer> {
  const front = side.fronts.find(({ name }) => name === 'proxy') ?? side.front;
  const route = new Simulation(side.engine, [front], side.rbac, side.clock);
  if (isApply && front.name === 'proxy') {
    // RBAC is asked about `create` only if the object is missing, so this first answer counts only if the chain gave it.
    const answer = await route.decide({ ...request, creates: true }, observe);
    if (answer.result === 'deny' || answer.result === 'failure') return answer;
  }
  return route.decide(request, observe);
}

/** The result in the proxy's log, in the terms of `now`. Undefined if the two cannot be told apart. */
function resultAtProxy({ isDenied, isAllowed }: ProxyBaseline, now: Answer, { rbac }: Simulation): Result | undefined {
  if (isDenied) return 'deny';
  const isStopped = now.result === 'deny' || now.result === 'failure';
  if (!isStopped && (!rbac || isAllowed === undefined)) return undefined;
  return isAllowed ? 'allow' : 'no_opinion';
}

function describeAnswer({ question, result, by, reason }: Answer, { rbac }: Simulation): string {
  const held = result === 'no_opinion' && rbac ? rbac.heldBy(question.user, question.resource?.namespace ?? '') : [];
  for (const [, { missingRole }] of held) if (missingRole) return `${missingRole} is not in the files`;
  return reason || (by ? `${result} by plugin "${by}"` : 'no plugin decides');
}

export class Comparison {
  /** Whether an allow on record, with no reason or with one, could have been this bridge's. */
  private readonly mayHaveAllowed: { silently: boolean; withReason: boolean };

  constructor(private readonly options: ComparisonOptions) {
    const { canGrant } = options.simulation.front;
    // Every rule of a built-in gives a reason.
    const isSilent = ({ entry, isComplete }: EntryRules): boolean => !isComplete && entry.may.includes('allow');
    this.mayHaveAllowed = { silently: canGrant && options.chain.some(isSilent), withReason: canGrant };
  }

  async compare({ request, baseline }: Recorded): Promise<Compared> {
    if (baseline.log === 'audit') return this.compareEvent(request, baseline);
    if (baseline.log === 'proxy') return { difference: await this.compareProxied(request, baseline), unjudged: [] };
    const { simulation, against, observe } = this.options;
    // With no policy to ask, the chain is taken to say what it said.
    const judge = async (side: Simulation, observer?: Observer): Promise<Answer> =>
      side.engine ? side.decideLogged(request, baseline.front, observer) : addUpLogged(request, baseline, side);
    const now = await judge(simulation, observe);
    const earlier = against && (await judge(against));
    const before = (earlier ?? addUpLogged(request, baseline, simulation)).result;
    return { difference: this.differ(before, now, earlier), unjudged: [] };
  }

  private async compareProxied(request: ClusterRequest, baseline: ProxyBaseline): Promise<Difference | undefined> {
    const { simulation, against, observe } = this.options;
    const now = await decideProxied(simulation, request, baseline, observe);
    const earlier = against && (await decideProxied(against, request, baseline));
    return this.differ(earlier?.result ?? resultAtProxy(baseline, now, simulation), now, earlier);
  }

  private async compareEvent(request: ClusterRequest, baseline: AuditBaseline): Promise<Compared> {
    const { simulation, against, observe } = this.options;
    const unjudged: Unjudged[] = [];
    const isRound = goesRound(simulation, baseline);
    if (isRound) {
      const isDenied = (await this.decide(simulation, request)).result === 'deny';
      unjudged.push(isDenied ? 'deniedRoundFront' : 'roundFront');
    }
    const now = await this.decideAsSent(simulation, request, baseline, observe);
    const earlier = against && (await this.decideAsSent(against, request, baseline));

    const isElsewhere = this.wasAllowedElsewhere(baseline, earlier);
    const difference = this.differ(earlier?.result ?? this.recordedResult(baseline, now), now, earlier);
    // A bypass is slow to work out, and most requests end as they did.
    if (!difference && !isElsewhere) return { difference, unjudged };

    const isUnheard = isRound || simulation.front.findBypass(now.question) === 'exempt';
    if (!earlier && isUnheard && !this.mayBeBridges(baseline)) {
      const isLost = baseline.isAllowed && baseline.reason.startsWith('RBAC:') && now.result === 'no_opinion';
      const isGained = !baseline.isAllowed && now.result === 'allow';
      if (simulation.rbac && (isLost || isGained)) unjudged.push('notInFiles');
      return { difference: undefined, unjudged };
    }
    if (!isElsewhere) {
      const isDoubted = !earlier && baseline.isAllowed && now.result === 'no_opinion' && this.mayBeBridges(baseline);
      if (isDoubted) unjudged.push('unknownAuthorizer');
      return { difference, unjudged };
    }

    const orElsewhere = (result: AccessResult): AccessResult => (result === 'no_opinion' ? 'allow' : result);
    if (now.result === 'no_opinion' && !isUnheard) unjudged.push('otherAuthorizer');
    const after = { ...now, result: orElsewhere(now.result) };
    return { difference: this.differ(orElsewhere(earlier?.result ?? 'allow'), after, earlier), unjudged };
  }

  /** Whether another authorizer let the request in, and so would again where the bridge and RBAC say nothing. */
  private wasAllowedElsewhere(baseline: AuditBaseline, earlier: Answer | undefined): boolean {
    const { isAllowed, reason, lacksReason, origin } = baseline;
    if (!isAllowed || reason.startsWith('RBAC:')) return false;
    if (earlier) return earlier.result === 'no_opinion' || (!lacksReason && this.isForeign(baseline));
    const mayHaveBeenRbac = lacksReason && !isPartialOrigin(origin) && this.options.simulation.rbac;
    return !mayHaveBeenRbac && this.isForeign(baseline);
  }

  /** Whether the reason on record may be this bridge's. Then even someone who is exempt now was not exempt before. */
  private mayBeBridges(baseline: AuditBaseline): boolean {
    const { reason, caller = '' } = baseline;
    return reason !== '' && !reason.startsWith('RBAC:') && !isControlPlane(caller) && !this.isForeign(baseline);
  }

  /** Whether the decision on record came from an authorizer other than RBAC and this bridge. In doubt it was the bridge's, so that no change is missed. */
  private isForeign({ reason, origin, isAllowed }: AuditBaseline): boolean {
    if (reason.startsWith('RBAC:')) return false;
    // A cluster of one's own may send its log to a cloud too, so an envelope alone proves nothing.
    if (isPartialOrigin(origin) || FOREIGN_REASON.test(reason)) return true;
    if (!isAllowed) return !this.options.simulation.front.canGrant;
    return !(reason === '' ? this.mayHaveAllowed.silently : this.mayHaveAllowed.withReason);
  }

  /** The result on record, in the terms of `now`. Undefined if the two cannot be told apart. */
  private recordedResult(baseline: AuditBaseline, now: Answer): Result | undefined {
    const { isAllowed, reason } = baseline;
    const before = isAllowed ? 'allow' : 'deny';
    if (now.result !== 'no_opinion') return before;
    if (this.options.simulation.rbac) return isAllowed ? before : undefined;
    // The recorded reason shows whether those after the bridge had the last word, as they will now.
    const wasLeftToOthers = reason.startsWith('RBAC:') || (!isAllowed && (reason === '' || this.isForeign(baseline)));
    return wasLeftToOthers ? undefined : before;
  }

  private decideAsSent(
    side: Simulation,
    request: ClusterRequest,
    baseline: AuditBaseline,
    observe?: Observer,
  ): Promise<Answer> {
    const route = goesRound(side, baseline) ? new Simulation(undefined, [NO_FRONT], side.rbac, side.clock) : side;
    return this.decide(route, request, observe);
  }

  /** With constrained impersonation, the refusal of one verb only moves the apiserver on to the next. */
  private async decide(side: Simulation, request: ClusterRequest, observe?: Observer): Promise<Answer> {
    const answer = await side.decide(request, observe);
    const { actAs, constraint } = request;
    const { resource, nonResource } = answer.question;
    const isRefusedAs = answer.result !== 'allow' && (resource ?? nonResource)?.verb.startsWith('impersonate');
    const hasConstraints =
      constraint !== undefined || (this.options.kubernetesMinor ?? 0) >= FIRST_WITH_CONSTRAINED_IMPERSONATION;
    if (!actAs || !isRefusedAs || !hasConstraints) return answer;
    for (const other of [...constraintsFor(actAs), undefined].filter((verb) => verb !== constraint)) {
      const next = await side.decide({ ...request, constraint: other }, observe);
      if (next.result === 'allow') return next;
    }
    return answer;
  }

  private differ(before: Result | undefined, now: Answer, earlier: Answer | undefined): Difference | undefined {
    if (before === undefined || before === now.result) return undefined;
    const { simulation } = this.options;
    // If nothing stops the request now, the check that did stop it is the one that changed.
    const isFreed = now.result === 'allow' || (now.result === 'no_opinion' && before !== 'allow');
    return {
      check: earlier && isFreed ? earlier.question : now.question,
      before,
      after: now.result,
      reason: describeAnswer(now, simulation),
      dependsOnRbac: !simulation.rbac && (before === 'no_opinion' || now.result === 'no_opinion'),
    };
  }
}

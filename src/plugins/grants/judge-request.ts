/** What a request and its approvals come to at one moment. It reads no status. */
import {
  type AccessRequest,
  type Approval,
  ENDED_LABEL,
  personOf,
  type State,
} from '../../kubernetes/model/access-objects.js';
import { describeDuration, parseDurationMs } from '../../support/duration.js';
import { listSome } from '../../support/groups.js';
import { counted } from '../../support/text.js';
import type { GrantRole } from '../builtin.js';

export const APPROVAL_WINDOW_MS = 3_600_000;
export const DECISION_GONE = 'it was ended by a decision that is gone';

export interface Terms {
  roles: ReadonlyMap<string, GrantRole>;
  /** Objects from before this time could have been made with no admission policy in force. */
  trustedFrom: number;
  now: number;
}

export interface Judged {
  state: State;
  message: string;
  /** When it ends or ended. For a request that waits, when it lapses. */
  endsAt: number;
  approvers: string[];
  group: string | undefined;
}

type Stored = AccessRequest | Approval;

const createdAt = ({ metadata }: Stored, { now }: Terms): number => metadata.creationTimestamp ?? now;

function isTrusted(object: Stored, terms: Terms): boolean {
  return object.metadata.generation === 1 && createdAt(object, terms) >= terms.trustedFrom;
}

function isAbout({ spec }: Approval, { metadata, spec: { role } }: AccessRequest): boolean {
  return spec.request === metadata.name && spec.requestUID === metadata.uid && spec.role === role;
}

function findObjection(request: AccessRequest, terms: Terms): string | undefined {
  const { role: name, duration } = request.spec;
  const role = terms.roles.get(name);
  if (!role) return `there is no role "${name}"; ask for one of ${listSome([...terms.roles.keys()], 10)}`;
  if ((parseDurationMs(duration) ?? Infinity) > role.maxDuration)
    return `the role "${name}" lasts at most ${describeDuration(role.maxDuration)}; ask again for that or less`;
  if (request.metadata.generation !== 1) return 'it was changed after it was made; ask again';
  if (terms.trustedFrom === Infinity)
    return "the admission policy for requests is missing or changed; the bridge's status says how to install it";
  if (!isTrusted(request, terms)) return 'it was made before the admission policy was surely in force; ask again';
  return undefined;
}

/** An ending only takes access away, so it counts even if it was changed, or made with no policy in force. */
function findEnding(request: AccessRequest, decisions: readonly Approval[]): Approval | undefined {
  return decisions.find(
    ({ spec: { decision, approver } }) =>
      decision === 'deny' || (decision === 'withdraw' && approver === request.spec.user),
  );
}

/** The first approval of each colleague that came in time. */
function listValidApprovals(request: AccessRequest, decisions: readonly Approval[], terms: Terms): Approval[] {
  const lapsesAt = createdAt(request, terms) + APPROVAL_WINDOW_MS;
  const people = new Set([personOf(request.spec.user)]);
  return decisions
    .filter((each) => each.spec.decision === 'approve' && isTrusted(each, terms) && createdAt(each, terms) < lapsesAt)
    .filter(({ spec }) => people.size < people.add(personOf(spec.approver)).size);
}

/** `earlier` is what the same request came to before, since an ending holds even once its object is gone. */
export function judgeRequest(
  request: AccessRequest,
  approvals: readonly Approval[],
  terms: Terms,
  earlier?: Judged,
): Judged {
  const madeAt = createdAt(request, terms);
  const role = terms.roles.get(request.spec.role);
  const decisions = approvals
    .filter((approval) => isAbout(approval, request))
    .sort((one, other) => createdAt(one, terms) - createdAt(other, terms));
  const counting = listValidApprovals(request, decisions, terms).slice(0, role?.approvals ?? 0);
  const approvers = counting.map(({ spec }) => spec.approver);
  const judged = (state: State, endsAt: number, message: string): Judged => ({
    state,
    message,
    endsAt,
    approvers,
    group: role?.group,
  });

  const lastNeeded = counting.at(-1);
  const missing = (role?.approvals ?? Infinity) - counting.length;
  const startsAt = lastNeeded ? createdAt(lastNeeded, terms) : madeAt;
  const endsAt = missing > 0 ? madeAt + APPROVAL_WINDOW_MS : startsAt + (parseDurationMs(request.spec.duration) ?? 0);
  const ending = findEnding(request, decisions);
  if (ending) {
    const state = ending.spec.decision === 'deny' ? 'Denied' : 'Withdrawn';
    return judged(state, createdAt(ending, terms), `${state.toLowerCase()} by ${ending.spec.approver}`);
  }
  if (earlier?.state === 'Denied' || earlier?.state === 'Withdrawn') return earlier;
  const label = request.metadata.labels?.[ENDED_LABEL];
  if (label !== undefined) return judged(label === 'Withdrawn' ? label : 'Denied', madeAt, DECISION_GONE);

  const objection = findObjection(request, terms);
  if (objection) return judged('Refused', madeAt, objection);
  if (missing > 0) {
    return terms.now < endsAt
      ? judged('Pending', endsAt, `it needs ${counted(missing, 'more approval')}`)
      : judged('Lapsed', endsAt, 'it was not approved within an hour; ask again');
  }
  const approved = approvers.length > 0 ? `approved by ${approvers.join(', ')}` : 'the role needs no approval';
  return judged(terms.now < endsAt ? 'Active' : 'Expired', endsAt, approved);
}

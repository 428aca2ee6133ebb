import { userToJson } from '../kubernetes/model/review-json.js';
import { causeOf, userOf, type Verdict } from './decision.js';

/** Whether a caller could tell the two apart. To a token's holder, "rejected" and "abstain" are one and the same. */
export function differs(one: Verdict, other: Verdict): boolean {
  const seen = ({ result }: Verdict): string => (result === 'abstain' ? 'rejected' : result);
  // The caller hung up, so the chain has no result to compare with.
  if (causeOf(other) === 'cancelled') return false;
  return seen(one) !== seen(other) || identity(one) !== identity(other);
}

/** For a shadow entry that replaces none: whether it gave a verdict, and one other than the chain's. */
export function disagrees(shadow: Verdict, enforced: Verdict): boolean {
  if (['failure', 'abstain', 'no_opinion'].includes(shadow.result) || enforced.result === 'failure') return false;
  return differs(shadow, enforced);
}

function identity(verdict: Verdict): string {
  const user = userOf(verdict);
  if (!user) return '';
  const { username, uid, groups = [], extra = {} } = userToJson(user);
  return JSON.stringify([username, uid, groups.toSorted(), Object.entries(extra).sort()]);
}

import { userToJson } from '../wire/review-json.js';
import type { Verdict } from './decision.js';

/** Whether a shadow entry gave a verdict, and one other than the chain's. Having no opinion is no disagreement. */
export function disagrees(shadow: Verdict, enforced: Verdict): boolean {
  if (['failure', 'abstain', 'no_opinion'].includes(shadow.result) || enforced.result === 'failure') return false;
  // To the token's holder these are one and the same.
  if (shadow.result === 'rejected') return enforced.result === 'authenticated';
  return shadow.result !== enforced.result || identity(shadow) !== identity(enforced);
}

function identity({ user }: Verdict): string {
  if (!user) return '';
  const { username, uid, groups = [], extra = {} } = userToJson(user);
  return JSON.stringify([username, uid, groups.toSorted(), Object.entries(extra).sort()]);
}

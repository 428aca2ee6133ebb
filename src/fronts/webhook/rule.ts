/** The webhook's rule: the apiserver asks one question at a time, and an allow or a deny of the chain is final. */
import { apiserverQuestions, askApiserver, settle, type Answer } from '../../kubernetes/model/cluster-request.js';
import type { AccessStatus } from '../../kubernetes/model/review-json.js';
import type { FrontRule } from '../front.js';

/** What the apiserver is told of a verdict. */
export function accessStatusOf(result: 'allow' | 'deny' | 'no_opinion', plugin: string, reason: string): AccessStatus {
  if (result === 'deny') return { allowed: false, denied: true, reason: reason || `denied by plugin "${plugin}"` };
  return { allowed: result === 'allow', reason: reason || undefined };
}

function isFinal({ result, by, reason }: Answer): boolean {
  if (result === 'failure') return true;
  const { allowed, denied = false } = accessStatusOf(result, by, reason);
  return allowed || denied;
}

export const WEBHOOK_RULE: FrontRule = {
  questionsFor: (request) => apiserverQuestions(request).map((question) => [question]),
  addUp(request, rounds, rbac) {
    const answers = rounds.flat().map((answer) => (isFinal(answer) ? answer : askApiserver(answer.question, rbac)));
    return settle(request, answers, rbac);
  },
};

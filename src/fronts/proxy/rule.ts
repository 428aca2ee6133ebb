/** The proxy's rule: the chain may stop a request by any question that it could amount to, and RBAC decides the rest. */
import { writesAsPerson } from '../../kubernetes/model/access-objects.js';
import {
  actorOf,
  apiserverQuestions,
  askApiserver,
  identityQuestions,
  isPodStream,
  settle,
  toQuestion,
  type ClusterRequest,
  type Question,
} from '../../kubernetes/model/cluster-request.js';
import type { Attributes } from '../../kubernetes/model/target.js';
import type { AccessResult } from '../../review/results.js';
import type { FrontRule } from '../front.js';

const QUESTIONS_PER_ROUND = 16;
export const NOT_AS_ANOTHER = 'access requests and approvals cannot be written with --as; log in as that person';

/** kubectl opens exec, attach and port-forward with either `get` or `create`, and an update may create a missing object. */
function checksOf(request: ClusterRequest): Attributes[] {
  const { resource: own, creates } = request;
  if (!own) return [request];
  const isStream = isPodStream(request);
  const verbs = new Set([own.verb]);
  if (isStream) verbs.add('get');
  if (isStream || creates || own.verb === 'update') verbs.add('create');
  return [...verbs].map((verb) => ({ resource: { ...own, verb } }));
}

/** Whether the caller may use `--as`. A client chooses how many values it names, so they are asked a few at a time. */
export function identityRounds(request: ClusterRequest): Question[][] {
  const questions = identityQuestions(request);
  const rounds: Question[][] = [];
  while (questions.length > 0) rounds.push(questions.splice(0, QUESTIONS_PER_ROUND));
  return rounds;
}

/** Whether the request itself may go on. With `--as`, a deny for the caller binds it too. */
export function requestRound(request: ClusterRequest): Question[] {
  const users = request.actAs ? [actorOf(request), request.user] : [request.user];
  const checks = checksOf(request);
  return users.flatMap((user) => checks.map((check) => toQuestion(request, user, check)));
}

/** The answer of a round that stops the request. A deny counts before a failure, and an allow grants nothing. */
export function findRefusal<Said extends { result: AccessResult }>(round: readonly Said[]): Said | undefined {
  return round.find(({ result }) => result === 'deny') ?? round.find(({ result }) => result === 'failure');
}

export const PROXY_RULE: FrontRule = {
  questionsFor: (request) => [...identityRounds(request), requestRound(request)],
  addUp(request, rounds, rbac) {
    if (request.actAs && writesAsPerson(request)) {
      const question = toQuestion(request, request.user, request);
      return { question, result: 'deny', by: 'the proxy', reason: NOT_AS_ANOTHER };
    }
    const refusal = rounds.map(findRefusal).find(Boolean);
    return (
      refusal ??
      settle(
        request,
        apiserverQuestions(request).map((question) => askApiserver(question, rbac)),
        rbac,
      )
    );
  },
};

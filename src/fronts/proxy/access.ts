import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import type { ProxySettings } from '../../config/schema.js';
import { findHolderMessage, type Loan, type Verdicts } from '../../engine/decision.js';
import type { Engine } from '../../engine/engine.js';
import type { Question } from '../../kubernetes/model/cluster-request.js';
import {
  AUTHENTICATED,
  CALLER_EXTRA,
  parseServiceAccount,
  withImplicitGroups,
} from '../../kubernetes/model/impersonation.js';
import type { KubeconfigClient } from '../../net/kubeconfig-client.js';
import { createContext, type ReviewContext } from '../../review/context.js';
import { reviewAccess, reviewToken } from './cluster-reviews.js';
import { Denial, forbidden, Refusal, unauthorized, undecided } from './refusal.js';
import { findRefusal, identityRounds } from './rule.js';

const MAX_IMPERSONATED_VALUES = 1024;
/** For all the plugins of one question together, as the apiserver allows a webhook. */
const QUESTION_TIMEOUT_MS = 30_000;

export interface AccessOptions {
  engine: () => Engine;
  settings: () => ProxySettings;
  upstream: KubeconfigClient;
}

/** What the questions about one HTTP request have in common. */
export type RequestScope = Pick<ReviewContext, 'id' | 'cancellation' | 'span'>;

export interface Caller {
  /** With the groups that the apiserver will add. */
  user: UserInfo;
  /** What to impersonate. Undefined for a token that is passed through, which the apiserver authenticates itself. */
  impersonate: UserInfo | undefined;
  loans?: readonly Loan[] | undefined;
}

type Said = Verdicts['authorize'] & { question: Question };

/** Decides who one HTTP request is from and whether it may go on, until it ends. Whatever is not a yes is thrown as a Refusal. */
export class Gatekeeper {
  constructor(
    private readonly options: AccessOptions,
    private readonly scope: RequestScope,
  ) {}

  async logIn(token: string): Promise<Caller> {
    const engine = this.options.engine();
    const { audiences, tokenPassthrough } = this.options.settings();
    const request = { requestId: this.scope.id, token, audiences };
    const hasChain = engine.config.authentication !== undefined || !tokenPassthrough;
    const decision = hasChain ? await engine.authenticate(request, this.createContext('TokenReview')) : undefined;
    const verdict = decision?.verdict;
    if (verdict?.result === 'failure') throw undecided(verdict);
    if (verdict?.result === 'authenticated') {
      // With no group at all, the apiserver would give a service account's name the groups of a real one.
      const needsGroup = verdict.user.groups.length === 0 && parseServiceAccount(verdict.user.username);
      const impersonate = needsGroup ? { ...verdict.user, groups: [AUTHENTICATED] } : verdict.user;
      return { user: withImplicitGroups(impersonate), impersonate, loans: verdict.loans };
    }
    const mayPass = tokenPassthrough && (verdict?.result ?? 'abstain') === 'abstain' && /^[!-~]+$/.test(token);
    const user = mayPass ? await reviewToken(this.options.upstream, token) : undefined;
    if (!user) throw unauthorized(decision && findHolderMessage(decision));
    return { user, impersonate: undefined };
  }

  /** Throws unless the enrichers still give what they gave. The token plays no part, so it may have expired. */
  async confirmLoans(loans: readonly Loan[]): Promise<void> {
    const { id, cancellation } = this.scope;
    const deadline = performance.now() + QUESTION_TIMEOUT_MS;
    const lost = await this.options
      .engine()
      .findLostLoan(loans, createContext({ purpose: 'review', id, deadline, cancellation }));
    if (lost) throw lost.result === 'failure' ? undecided(lost) : unauthorized(lost.reason);
  }

  /** Checks each value of `--as` for the caller, with the chain and then with RBAC, and returns whom to impersonate. */
  async actAs(caller: Caller, target: UserInfo): Promise<UserInfo> {
    const rounds = identityRounds({ requestId: this.scope.id, user: caller.user, actAs: target });
    if (rounds.flat().length > MAX_IMPERSONATED_VALUES) {
      throw new Refusal(431, `the request impersonates over ${MAX_IMPERSONATED_VALUES} groups and extras`);
    }
    if (target.extra.has(CALLER_EXTRA)) throw new Refusal(403, `the extra ${CALLER_EXTRA} is the proxy's to set`);
    await this.demand(rounds);
    // The apiserver makes these checks itself when it gets the caller's own token.
    if (!caller.impersonate) return target;
    await this.demandOfCluster(rounds);
    return { ...target, extra: new Map([...target.extra, [CALLER_EXTRA, { values: [caller.user.username] }]]) };
  }

  /** Throws unless the cluster's own authorizers, usually RBAC, allow every question. */
  async demandOfCluster(rounds: readonly Question[][]): Promise<void> {
    const ask = async (question: Question): Promise<Refusal | undefined> => {
      const { allowed, reason = '' } = await reviewAccess(this.options.upstream, question);
      return allowed ? undefined : forbidden(question, reason);
    };
    for (const round of rounds) {
      const refusal = (await Promise.all(round.map(ask))).find(Boolean);
      if (refusal) throw refusal;
    }
  }

  /** Throws unless the chain lets each of the rounds pass. */
  async demand(rounds: readonly Question[][]): Promise<void> {
    for (const round of rounds) {
      const denial = await this.findDenial(round);
      if (denial) throw denial;
    }
  }

  /** Throws if the chain fails, and returns what it denies. */
  async findDenial(round: readonly Question[]): Promise<Denial | undefined> {
    const engine = this.options.engine();
    if (!engine.config.authorization) return undefined;
    const ask = async (question: Question): Promise<Said> => {
      const { verdict } = await engine.authorize(question, this.createContext('SubjectAccessReview'));
      return { ...verdict, question };
    };
    const refusal = findRefusal(await Promise.all(round.map(ask)));
    if (refusal?.result === 'failure') throw undecided(refusal);
    return (
      refusal && new Denial(refusal.question, refusal.reason || `denied by plugin "${refusal.plugin}"`, refusal.plugin)
    );
  }

  /** Each question is a review of its own, with a span under the request's. */
  private createContext(spanName: string): ReviewContext {
    const { id, cancellation, span } = this.scope;
    const startedAt = performance.now();
    const deadline = startedAt + QUESTION_TIMEOUT_MS;
    return createContext({
      purpose: 'review',
      id,
      auditId: id,
      startedAt,
      deadline,
      cancellation,
      span: span?.child(spanName),
    });
  }
}

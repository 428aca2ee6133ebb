import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import type { ProxySettings } from '../../config/schema.js';
import type { Engine } from '../../engine/engine.js';
import {
  AUTHENTICATED,
  impersonationChecks,
  parseServiceAccount,
  withImplicitGroups,
} from '../../kubernetes/model/impersonation.js';
import type { Attributes } from '../../kubernetes/model/target.js';
import type { KubeconfigClient } from '../../net/kubeconfig-client.js';
import { createContext, type ReviewContext } from '../../review/context.js';
import { reviewAccess, reviewToken } from './cluster-reviews.js';
import { forbidden, Refusal, unauthorized, undecided } from './refusal.js';

/** With `--as`, this extra names the real caller in the audit log. */
export const CALLER_EXTRA = 'kube-auth-bridge.io/caller';

const MAX_IMPERSONATED_VALUES = 1024;
const CHECKS_AT_ONCE = 16;
/** For all the plugins of one question together, as the apiserver allows a webhook. */
const QUESTION_TIMEOUT_MS = 30_000;

export interface AccessOptions {
  engine: () => Engine;
  settings: () => ProxySettings;
  upstream: KubeconfigClient;
}

/** What the questions about one HTTP request have in common. */
export type RequestScope = Pick<ReviewContext, 'id' | 'cancellation' | 'span'>;

export interface Login {
  /** With the groups that the apiserver will add. */
  user: UserInfo;
  /** What to impersonate. Undefined for a token that is passed through, which the apiserver authenticates itself. */
  impersonate: UserInfo | undefined;
}

export interface Denial {
  username: string;
  attributes: Attributes;
  reason: string;
}

/** Runs `check` on the items, a few at a time, and returns the first finding. */
async function findAmong<Item, Finding>(
  items: readonly Item[],
  check: (item: Item) => Promise<Finding | undefined>,
): Promise<Finding | undefined> {
  for (let at = 0; at < items.length; at += CHECKS_AT_ONCE) {
    const findings = await Promise.all(items.slice(at, at + CHECKS_AT_ONCE).map(check));
    const found = findings.find((finding) => finding !== undefined);
    if (found) return found;
  }
  return undefined;
}

/** Decides who one HTTP request is from and whether it may go on. Whatever is not a yes is thrown as a Refusal. */
export class Access {
  constructor(
    private readonly options: AccessOptions,
    private readonly scope: RequestScope,
  ) {}

  async logIn(token: string): Promise<Login> {
    const [engine, { audiences, tokenPassthrough }] = [this.options.engine(), this.options.settings()];
    const request = { requestId: this.scope.id, token, audiences };
    const hasChain = engine.config.authentication !== undefined || !tokenPassthrough;
    const verdict = hasChain
      ? (await engine.authenticate(request, this.createContext('TokenReview'))).verdict
      : undefined;
    if (verdict?.result === 'failure') throw undecided(verdict);
    if (verdict?.result === 'authenticated') {
      // With no group at all, the apiserver would give a service account's name the groups of a real one.
      const needsGroup = verdict.user.groups.length === 0 && parseServiceAccount(verdict.user.username);
      const impersonate = needsGroup ? { ...verdict.user, groups: [AUTHENTICATED] } : verdict.user;
      return { user: withImplicitGroups(impersonate), impersonate };
    }
    const mayPass = tokenPassthrough && (verdict?.result ?? 'abstain') === 'abstain' && /^[!-~]+$/.test(token);
    const user = mayPass ? await reviewToken(this.options.upstream, token) : undefined;
    if (!user) throw unauthorized();
    return { user, impersonate: undefined };
  }

  /** Checks each value of `--as` for the caller, with the chain and then with RBAC, and returns whom to impersonate. */
  async actAs(login: Login, target: UserInfo): Promise<UserInfo> {
    const checks = impersonationChecks(target);
    if (checks.length > MAX_IMPERSONATED_VALUES) {
      throw new Refusal(431, `the request impersonates over ${MAX_IMPERSONATED_VALUES} groups and extras`);
    }
    if (target.extra.has(CALLER_EXTRA)) throw new Refusal(403, `the extra ${CALLER_EXTRA} is the proxy's to set`);
    await this.demand([login.user], checks);
    // The apiserver makes these checks itself when it gets the caller's own token.
    if (!login.impersonate) return target;

    const refusal = await findAmong(checks, async (check) => {
      const { allowed, reason } = await reviewAccess(this.options.upstream, login.user, check);
      return allowed ? undefined : forbidden(login.user.username, check, reason);
    });
    if (refusal) throw refusal;
    return { ...target, extra: new Map([...target.extra, [CALLER_EXTRA, { values: [login.user.username] }]]) };
  }

  /** Throws unless the chain lets each of the users do each of these. An allow counts as no opinion: RBAC comes next. */
  async demand(users: readonly UserInfo[], checks: readonly Attributes[]): Promise<void> {
    const denial = await this.findDenial(users, checks);
    if (denial) throw forbidden(denial.username, denial.attributes, denial.reason);
  }

  async findDenial(users: readonly UserInfo[], checks: readonly Attributes[]): Promise<Denial | undefined> {
    if (!this.options.engine().config.authorization) return undefined;
    let failure: Refusal | undefined;
    const questions = users.flatMap((user) => checks.map((attributes) => ({ user, attributes })));
    const denial = await findAmong(questions, async ({ user, attributes }) => {
      if (failure) return undefined;
      const request = {
        requestId: this.scope.id,
        user,
        resource: attributes.resource,
        nonResource: attributes.nonResource,
      };
      const { verdict } = await this.options.engine().authorize(request, this.createContext('SubjectAccessReview'));
      if (verdict.result === 'allow' || verdict.result === 'no_opinion') return undefined;
      if (verdict.result === 'failure') return void (failure ??= undecided(verdict));
      return { username: user.username, attributes, reason: verdict.reason || `denied by plugin "${verdict.plugin}"` };
    });
    if (failure && !denial) throw failure;
    return denial;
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

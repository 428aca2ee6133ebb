import type { AuthenticateRequest } from '../../gen/kubeauth/plugin/v1/authenticator.js';
import type { AuthorizeRequest } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import type { SignRequest, SignResponse } from '../../gen/kubeauth/plugin/v1/signer.js';
import type { PluginClient } from '../client/plugin-client.js';
import type { Answer } from '../client/timed-call.js';
import type { Config } from '../config/load.js';
import type { ReviewContext } from '../review/context.js';
import type { ReviewRole } from '../review/results.js';
import { Cancellation } from '../support/cancellation.js';
import { authenticationEntry, screenToken } from './authentication.js';
import { authorizationEntry } from './authorization.js';
import { createReviewBudgets, type ReviewBudgets } from './budget.js';
import { buildEntries, Chain, type ChainResult } from './chain.js';
import { failure, type Decision, type Enrichment, type Loan, type Questions } from './decision.js';
import { type Enricher, reviewLoan } from './enrichment.js';
import type { PluginCaller } from './plugin-caller.js';
import { PluginSet } from './plugin-set.js';
import { AUTHENTICATE, AUTHORIZE, ENRICH, SIGN } from './responses.js';
import { type Caches, createCaches } from './verdict-cache.js';

export interface EngineOptions {
  /** Engines that follow one another share these, so that a reload does not double the limits. */
  budgets?: ReviewBudgets;
  /** Gets the decision of every review of real traffic, just before the front does. */
  observe?: (decision: Decision) => void;
  /** Called once after `close`, when the last question has been answered. */
  onClosed?: () => void;
}

/**
 * Decides questions by one version of the configuration. This is all that a front needs, and nothing else decides.
 * A reload makes a new engine; a review stays with the one that it began with.
 *
 * @example
 * const { verdict } = await engine.authorize(request, createContext({ purpose: 'review' }));
 */
export class Engine {
  readonly plugins: PluginSet;
  readonly budgets: ReviewBudgets;
  readonly caches: Caches;
  private readonly chains: { [Role in ReviewRole]: Chain<Role> };
  private readonly enricherOf: (entry: { plugin: string; mode?: 'enforce' | 'shadow' }) => Enricher['caller'];
  private readonly signerOf: (entry: { plugin: string }) => PluginCaller<SignRequest, SignResponse>;
  /** The engine's owner until `close`, and each question in flight. */
  private holders = 1;

  constructor(
    readonly config: Config,
    clients: ReadonlyMap<string, PluginClient>,
    private readonly options: EngineOptions = {},
    previousCaches?: Caches,
  ) {
    this.plugins = new PluginSet(config, clients);
    this.budgets = options.budgets ?? createReviewBudgets();
    const caches = (this.caches = createCaches(config.cache, previousCaches));
    const authenticatorOf = this.plugins.callersFor(AUTHENTICATE, caches.authenticate);
    const enricherOf = (this.enricherOf = this.plugins.callersFor(ENRICH, caches.enrich));
    const authorizerOf = this.plugins.callersFor(AUTHORIZE, caches.authorize);
    this.signerOf = this.plugins.callersFor(SIGN);
    this.chains = {
      authenticate: new Chain({
        role: 'authenticate',
        ...buildEntries(config.authentication, (entry, mode) =>
          authenticationEntry(
            entry,
            authenticatorOf({ ...entry, mode }),
            entry.enrich.map((settings) => ({ settings, caller: enricherOf({ ...settings, mode }) })),
          ),
        ),
        screen: (request) => screenToken(request, config.limits.token),
      }),
      authorize: new Chain({
        role: 'authorize',
        ...buildEntries(config.authorization, (entry, mode) =>
          authorizationEntry(entry, authorizerOf({ ...entry, mode })),
        ),
      }),
    };
  }

  /** Who is this token? A plugin that gives no verdict makes the result a failure, not an exception. */
  authenticate(request: AuthenticateRequest, context: ReviewContext): Promise<Decision<'authenticate'>> {
    return this.decide('authenticate', request, context);
  }

  /** May this user do this? */
  authorize(request: AuthorizeRequest, context: ReviewContext): Promise<Decision<'authorize'>> {
    return this.decide('authorize', request, context);
  }

  /** Either of the two, for a front that treats them alike. */
  async decide<Role extends ReviewRole>(
    role: Role,
    request: Questions[Role],
    context: ReviewContext,
  ): Promise<Decision<Role>> {
    const chain: Chain<Role> = this.chains[role];
    const { reviews } = this.budgets[role];
    reviews.limit = this.config.limits.reviewsInFlight;
    const isAdmitted = reviews.take();
    this.holders++;
    try {
      const result = isAdmitted
        ? await chain.decide(request, context)
        : chain.refuse(failure('overloaded', 'too many reviews are in flight (limits.reviewsInFlight)'));
      const { verdict, steps } = result;
      const hasShadows = steps.some(({ effect }) => effect === 'pending');
      const shadows = hasShadows ? this.askShadows(role, request, context, result) : undefined;
      const decision = { role, request, context, verdict, steps, shadows };
      if (context.purpose === 'review') this.options.observe?.(decision);
      return decision;
    } finally {
      if (isAdmitted) reviews.release();
      this.release();
    }
  }

  /** Whether a login has lost groups that enrichers gave it. Undefined if it has them all still. */
  async findLostLoan(loans: readonly Loan[], context: ReviewContext): Promise<Enrichment | undefined> {
    const enrichers = this.config.authentication?.flatMap(({ mode, enrich }) => (mode === 'enforce' ? enrich : []));
    this.holders++;
    try {
      let failed: Enrichment | undefined;
      for (const loan of loans) {
        const isUsed = enrichers?.some(({ plugin }) => plugin === loan.plugin);
        const lost = await reviewLoan(loan, isUsed ? this.enricherOf({ plugin: loan.plugin }) : undefined, context);
        // An enricher that is down must not hide what a later one has taken back.
        if (lost?.result === 'failure') failed ??= lost;
        else if (lost) return lost;
      }
      return failed;
    } finally {
      this.release();
    }
  }

  /** Asks one signer. Signing has no chain. */
  async sign(plugin: string, request: SignRequest, context: ReviewContext): Promise<Answer<SignResponse>> {
    this.holders++;
    try {
      return await this.signerOf({ plugin }).ask(request, context);
    } finally {
      this.release();
    }
  }

  emptyCaches(): void {
    const { authenticate, enrich, authorize } = this.caches;
    for (const cache of [authenticate, enrich, authorize]) cache.empty();
  }

  /** Call it once. Questions in flight are still answered. */
  close(): void {
    this.release();
  }

  private async askShadows<Role extends ReviewRole>(
    role: Role,
    request: Questions[Role],
    context: ReviewContext,
    result: ChainResult<Role>,
  ): Promise<void> {
    const { shadowReviews, shadowBytes } = this.budgets[role];
    shadowReviews.limit = this.config.limits.reviewsInFlight;
    shadowBytes.limit = this.config.limits.bodiesInFlight;
    if (shadowReviews.used >= shadowReviews.limit || !shadowBytes.take(context.bytes)) {
      for (const step of result.steps) if (step.effect === 'pending') step.effect = 'dropped';
      return;
    }
    shadowReviews.take();
    this.holders++;
    try {
      // The reply goes out first, so the caller's deadline and its hanging up do not apply.
      await new Promise(setImmediate);
      const chain: Chain<Role> = this.chains[role];
      await chain.askShadows(request, { ...context, deadline: Infinity, cancellation: new Cancellation() }, result);
    } finally {
      shadowReviews.release();
      shadowBytes.release(context.bytes);
      this.release();
    }
  }

  private release(): void {
    if (--this.holders === 0) this.options.onClosed?.();
  }
}

/** Whether the apiserver can be reached, takes the proxy's own credential, and gives it the right that every request needs. */
import * as z from 'zod';
import type { KubeconfigClient } from '../../net/kubeconfig-client.js';
import { messageOf } from '../../support/errors.js';
import { parseJson } from '../../support/json.js';
import type { Log } from '../../support/log.js';
import { SharedCalls } from '../../support/shared-calls.js';
import { cleanText } from '../../support/text.js';
import { CREDENTIAL_REFUSED } from './refusal.js';

export const UPSTREAM_CAUSES = ['credential', 'rights', 'unreachable'] as const;

export interface UpstreamProblem {
  cause: (typeof UPSTREAM_CAUSES)[number];
  message: string;
}

/** How long good news spares the apiserver a check. */
const FRESH_MS = 10_000;
const LIMITS = { timeoutMs: 5000, maxBytes: 4 * 1024 * 1024 };
const API_VERSION = 'authorization.k8s.io/v1';

const REFUSED: UpstreamProblem = {
  cause: 'credential',
  message: `${CREDENTIAL_REFUSED}; renew it, or restart the pod if its service account was replaced`,
};
const ANONYMOUS: UpstreamProblem = {
  cause: 'credential',
  message: 'the apiserver takes the proxy for system:anonymous; give the user in proxy.kubeconfig a credential',
};
const CANNOT_IMPERSONATE: UpstreamProblem = {
  cause: 'rights',
  message: 'the apiserver does not let the proxy impersonate users; restore its ClusterRole and binding',
};
const CANNOT_REVIEW_TOKENS: UpstreamProblem = {
  cause: 'rights',
  message: 'the apiserver does not let the proxy create tokenreviews; restore its ClusterRole and binding',
};

const IMPERSONATE_USERS = { verb: 'impersonate', resource: 'users' };
const REVIEW_TOKENS = { verb: 'create', group: 'authentication.k8s.io', resource: 'tokenreviews' };
const IMPERSONATED_RESOURCES = ['users', 'serviceaccounts', '*'];

const accessReview = z.object({ status: z.object({ allowed: z.boolean() }) });
const failure = z.object({ kind: z.literal('Status'), message: z.string() });
const texts = z.array(z.string()).default([]);
const rule = z.object({ verbs: texts, resources: texts });
const rulesReview = z.object({ status: z.object({ resourceRules: z.array(rule).nullable() }) });

function impersonatesSomeone({ verbs, resources }: z.output<typeof rule>): boolean {
  const hasVerb = verbs.some((verb) => verb === '*' || verb.startsWith('impersonate'));
  return hasVerb && resources.some((resource) => IMPERSONATED_RESOURCES.includes(resource));
}

export interface UpstreamHealthOptions {
  upstream: KubeconfigClient;
  /** False for a proxy that only passes tokens through. */
  impersonates: () => boolean;
  log: Log;
}

/** Learns from the replies that pass, and asks the apiserver only when someone wants to know and those do not tell. */
export class UpstreamHealth {
  problem: UpstreamProblem | undefined;
  /** False until the first reply or check. */
  isKnown = false;
  /** What the apiserver said, if it refused the latest impersonation. */
  private refusedImpersonation: string | undefined;
  private freshUntil = performance.now() + FRESH_MS;
  private readonly checks = new SharedCalls<UpstreamProblem | undefined>();

  constructor(private readonly options: UpstreamHealthOptions) {}

  /** The right to impersonate users is not enough for one who has a group, a uid or an extra. */
  get faults(): string[] {
    if (this.refusedImpersonation === undefined || this.problem) return [];
    return [`the latest request failed for want of a right in the proxy's ClusterRole: ${this.refusedImpersonation}`];
  }

  /** The apiserver has served a request that the proxy made for a user. */
  noteServed(): void {
    this.refusedImpersonation = undefined;
    this.record(undefined);
  }

  noteRefusedImpersonation(message: string): void {
    this.refusedImpersonation = message;
    this.noteDoubt();
  }

  /** The apiserver itself has answered 401 to the proxy's credential. */
  noteRefused(): void {
    this.record(REFUSED);
  }

  /** A request has failed in a way that may or may not concern them all. */
  noteDoubt(): void {
    this.freshUntil = 0;
  }

  /** Asks now, or joins the check that is under way. It never rejects. */
  check(): Promise<UpstreamProblem | undefined> {
    return this.checks.run(async () => {
      const problem = await this.findProblem().catch((error: unknown): UpstreamProblem => ({
        cause: 'unreachable',
        message: `the proxy cannot reach the apiserver: ${cleanText(messageOf(error))}`,
      }));
      this.record(problem);
      return problem;
    });
  }

  async checkIfStale(): Promise<void> {
    if (performance.now() >= this.freshUntil) await this.check();
  }

  private record(problem: UpstreamProblem | undefined): void {
    const { log } = this.options;
    if (problem && problem.cause !== this.problem?.cause) log.error(problem.message);
    if (!problem && this.problem) log.info('the apiserver serves the proxy again');
    this.problem = problem;
    this.isKnown = true;
    this.freshUntil = problem ? 0 : performance.now() + FRESH_MS;
  }

  private async findProblem(): Promise<UpstreamProblem | undefined> {
    const impersonates = this.options.impersonates();
    const resourceAttributes = impersonates ? IMPERSONATE_USERS : REVIEW_TOKENS;
    const { status, body } = await this.review('SelfSubjectAccessReview', { resourceAttributes });
    if (status === 401) return REFUSED;
    const refusal = failure.safeParse(body).data?.message;
    if (status === 403 && refusal?.includes('"system:anonymous"')) return ANONYMOUS;
    // A cluster may withhold this review or be too busy for it, and has still taken the credential.
    if (status === 429 || (status === 403 && refusal !== undefined)) return undefined;
    const access = accessReview.safeParse(body).data;
    if (!access) throw new Error(`${this.options.upstream.url.origin} answered ${status}, and not with a review`);
    if (access.status.allowed) return undefined;
    if (!impersonates) return CANNOT_REVIEW_TOKENS;
    return (await this.mayImpersonateSomeone()) ? undefined : CANNOT_IMPERSONATE;
  }

  /** It may hold the right only for some names, or by one of the constrained verbs. */
  private async mayImpersonateSomeone(): Promise<boolean> {
    const { body } = await this.review('SelfSubjectRulesReview', { namespace: 'default' });
    return rulesReview.safeParse(body).data?.status.resourceRules?.some(impersonatesSomeone) ?? false;
  }

  private async review(kind: string, spec: object): Promise<{ status: number; body: unknown }> {
    const path = `/apis/${API_VERSION}/${kind.toLowerCase()}s`;
    const review = { apiVersion: API_VERSION, kind, spec };
    const { status, text } = await this.options.upstream.postJson(path, review, { ...LIMITS, repeatable: true });
    return { status, body: parseJson(text) };
  }
}

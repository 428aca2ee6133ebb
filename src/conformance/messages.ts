/** The contract's messages as proto-loader gives them. The kit uses no generated code, so it judges the .proto files alone. */
import * as z from 'zod';

const duration = z.object({ seconds: z.number(), nanos: z.number() }).nullish();
const user = z.object({
  username: z.string(),
  uid: z.string(),
  groups: z.array(z.string()),
  extra: z.record(z.string(), z.object({ values: z.array(z.string()) })),
});

/** The fields of every role's response. */
export const verdictSchema = z.object({
  outcome: z.number().optional(),
  decision: z.number().optional(),
  user: user.nullish(),
  audiences: z.array(z.string()).optional(),
  groupsIncomplete: z.boolean().nullish(),
  groups: z.array(z.string()).optional(),
  certificate: z.string().optional(),
  reason: z.string(),
  holderMessage: z.string().nullish(),
  cacheFor: duration,
  revision: z.string().optional(),
});
export type Response = z.infer<typeof verdictSchema>;

export const resultsSchema = z.object({
  results: z.array(
    z.object({
      id: z.number(),
      response: verdictSchema.nullish(),
      failure: z.object({ code: z.number(), message: z.string() }).nullish(),
    }),
  ),
});

export const describeSchema = z.object({
  name: z.string(),
  version: z.string(),
  capabilities: z
    .object({
      authenticateStream: z.boolean(),
      enrichStream: z.boolean(),
      authorizeStream: z.boolean(),
      cacheable: z.boolean(),
    })
    .nullish(),
});
export const watchSchema = z.object({ revision: z.string(), message: z.string() });
export const healthSchema = z.object({ status: z.number() });

export type Role = 'authenticate' | 'enrich' | 'authorize' | 'sign';

export const ROLES: Record<Role, { service: string; method: string; verdicts: readonly string[] }> = {
  authenticate: {
    service: 'AuthenticatorService',
    method: 'Authenticate',
    verdicts: ['authenticated', 'abstain', 'rejected'],
  },
  enrich: { service: 'EnricherService', method: 'Enrich', verdicts: ['enriched', 'rejected'] },
  authorize: { service: 'AuthorizerService', method: 'Authorize', verdicts: ['allow', 'deny', 'no_opinion'] },
  sign: { service: 'SignerService', method: 'Sign', verdicts: ['issued', 'refused'] },
};

export interface Failure {
  code: number;
  message: string;
}

/** How a call ended. `result` is a verdict's name, or "failure" as the bridge would see it. */
export interface Answer {
  result: string;
  response?: Response | undefined;
  failure?: Failure | undefined;
}

export function toAnswer(role: Role, response: Response | undefined, failure: Failure | undefined): Answer {
  const value = failure ? 0 : (response?.decision ?? response?.outcome ?? 0);
  return { result: ROLES[role].verdicts[value - 1] ?? 'failure', response, failure };
}

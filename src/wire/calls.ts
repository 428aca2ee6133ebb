import type { AuthenticateRequest, AuthenticateResponse } from '../../gen/kubeauth/plugin/v1/authenticator.js';
import type { AuthorizeRequest, AuthorizeResponse } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import type { EnrichRequest, EnrichResponse } from '../../gen/kubeauth/plugin/v1/enricher.js';
import type { SignRequest, SignResponse } from '../../gen/kubeauth/plugin/v1/signer.js';
import type { Cancellation } from '../support/cancellation.js';
import type { TraceHeaders } from './trace.js';

export interface CallOptions {
  /** Infinity for no limit. */
  timeoutMs: number;
  /** The caller cancels it on leaving, and when the timeout passes. */
  cancellation: Cancellation;
  trace?: TraceHeaders | undefined;
}

/** One call of the contract. It rejects with a PluginError. */
export type Call<Request, Response> = (request: Request, options: CallOptions) => Promise<Response>;

/** Each role's request and response. */
interface Messages {
  authenticate: [AuthenticateRequest, AuthenticateResponse];
  enrich: [EnrichRequest, EnrichResponse];
  authorize: [AuthorizeRequest, AuthorizeResponse];
  sign: [SignRequest, SignResponse];
}

/** What a plugin can be asked to do. */
export type Role = keyof Messages;
export const ROLES: readonly Role[] = ['authenticate', 'enrich', 'authorize', 'sign'];

export type RequestOf<R extends Role> = Messages[R][0];
export type ResponseOf<R extends Role> = Messages[R][1];
export type Calls = { [R in Role]: Call<RequestOf<R>, ResponseOf<R>> };

/** A call for each role, from one function that serves them all. */
export function createCalls(make: <R extends Role>(role: R) => Call<RequestOf<R>, ResponseOf<R>>): Calls {
  return {
    authenticate: make('authenticate'),
    enrich: make('enrich'),
    authorize: make('authorize'),
    sign: make('sign'),
  };
}

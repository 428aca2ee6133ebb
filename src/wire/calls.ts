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

export interface Calls {
  authenticate: Call<AuthenticateRequest, AuthenticateResponse>;
  enrich: Call<EnrichRequest, EnrichResponse>;
  authorize: Call<AuthorizeRequest, AuthorizeResponse>;
  sign: Call<SignRequest, SignResponse>;
}

/** What a plugin can be asked to do. */
export type Role = keyof Calls;

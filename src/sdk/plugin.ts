import type { AuthenticateRequest, AuthenticateResponse } from '../../gen/kubeauth/plugin/v1/authenticator.js';
import type * as authorizer from '../../gen/kubeauth/plugin/v1/authorizer.js';
import type * as enricher from '../../gen/kubeauth/plugin/v1/enricher.js';
import type * as signer from '../../gen/kubeauth/plugin/v1/signer.js';
import type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';
import type { PluginState } from './state.js';

export type { AuthenticateRequest };
export type AuthorizeRequest = authorizer.AuthorizeRequest & { user: UserInfo };
export type EnrichRequest = enricher.EnrichRequest & { user: UserInfo };
export type SignRequest = signer.SignRequest & { requester: UserInfo };

/** Made by `authenticated`, `abstain` or `reject`. */
export type AuthenticateAnswer = Partial<AuthenticateResponse> & Pick<AuthenticateResponse, 'outcome'>;
/** Made by `enriched` or `rejectUser`. */
export type EnrichAnswer = Partial<enricher.EnrichResponse> & Pick<enricher.EnrichResponse, 'outcome'>;
/** Made by `allow`, `deny` or `noOpinion`. */
export type AuthorizeAnswer = Partial<authorizer.AuthorizeResponse> & Pick<authorizer.AuthorizeResponse, 'decision'>;
/** Made by `issued` or `refuse`. */
export type SignAnswer = Partial<signer.SignResponse> & Pick<signer.SignResponse, 'outcome'>;

export interface CallContext {
  /** Aborts when the caller leaves or the deadline passes. */
  readonly signal: AbortSignal;
  /** When the caller stops waiting, as `Date.now()` counts; Infinity if it set no limit. */
  readonly deadline: number;
  /** W3C trace context, or empty. With OpenTelemetry set up, it is already the active context. */
  readonly traceparent: string;
}

export type Handler<Request, Answer> = (request: Request, context: CallContext) => Answer | Promise<Answer>;

/** A plugin: one handler or more. */
export interface Plugin {
  name?: string;
  version?: string;
  /** Promises that equal requests get equal verdicts within a revision, so that concurrent ones may share a call. */
  cacheable?: boolean;
  /** Needed only to report readiness or to announce revisions. */
  state?: PluginState;
  authenticate?: Handler<AuthenticateRequest, AuthenticateAnswer>;
  enrich?: Handler<EnrichRequest, EnrichAnswer>;
  authorize?: Handler<AuthorizeRequest, AuthorizeAnswer>;
  sign?: Handler<SignRequest, SignAnswer>;
}

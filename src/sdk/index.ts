export type {
  NonResourceAttributes,
  ResourceAttributes,
  SelectorRequirement,
} from '../../gen/kubeauth/plugin/v1/authorizer.js';
export type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';
export {
  abstain,
  allow,
  authenticated,
  deny,
  enriched,
  issued,
  noOpinion,
  refuse,
  reject,
  rejectUser,
} from './answers.js';
export type { AbstainOptions, AnswerOptions, Identity, LoginOptions, RejectOptions } from './answers.js';
export { Outcome } from '../../gen/kubeauth/plugin/v1/authenticator.js';
export { Decision } from '../../gen/kubeauth/plugin/v1/authorizer.js';
export { EnrichOutcome } from '../../gen/kubeauth/plugin/v1/enricher.js';
export { SignOutcome } from '../../gen/kubeauth/plugin/v1/signer.js';
export { callHandler, type TestRequests, type TestResults } from './call-handler.js';
export { PluginError, type FailureCode } from '../wire/status.js';
export type {
  AuthenticateAnswer,
  AuthenticateRequest,
  AuthorizeAnswer,
  AuthorizeRequest,
  CallContext,
  EnrichAnswer,
  EnrichRequest,
  Plugin,
  SignAnswer,
  SignRequest,
} from './plugin.js';
export { reaches, type RequestSet } from './reaches.js';
export { servePlugin, type PluginServer, type ServeOptions } from './serve.js';
export { PluginState, type StateChange } from './state.js';

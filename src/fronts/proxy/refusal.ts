import { describeFailure, type Failure } from '../../engine/decision.js';
import type { Question } from '../../kubernetes/model/cluster-request.js';
import { failureStatusToJson } from '../../kubernetes/model/review-json.js';
import { CodedError } from '../../support/errors.js';

export const REASONS = {
  400: 'BadRequest',
  401: 'Unauthorized',
  403: 'Forbidden',
  405: 'MethodNotAllowed',
  408: 'Timeout',
  413: 'RequestEntityTooLarge',
  429: 'TooManyRequests',
  431: 'BadRequest',
  502: 'InternalError',
  503: 'ServiceUnavailable',
} as const;

/** The usual status, in logs and metrics, of a request whose client left before its answer. */
export const CLIENT_LEFT = 499;

export const CREDENTIAL_REFUSED = "the apiserver refused the proxy's own credential";

/** A request that the proxy answers itself, and does not forward. The client sees the message. */
export class Refusal extends CodedError {
  readonly code: string;

  constructor(
    readonly status: keyof typeof REASONS,
    message: string,
    /** For the log alone. */
    readonly detail?: string,
  ) {
    super(message);
    this.code = REASONS[status];
  }

  /** A 403 is worded exactly as the apiserver's, and a 401 starts as it does. */
  toMessage(requestId: string): string {
    if (this.status === 403) return this.message;
    return `${this.status === 401 ? '' : 'kube-auth-bridge: '}${this.message}; request id ${requestId}`;
  }

  /** As a Kubernetes `Status`. */
  toBody(requestId: string): string {
    return failureStatusToJson(this.status, this.code, this.toMessage(requestId));
  }
}

/** Never 401, since nothing is wrong with the user's token. */
export class CredentialRefusal extends Refusal {
  constructor() {
    super(502, CREDENTIAL_REFUSED, 'it answered 401; renew the credential');
  }
}

/** A plugin's deny. */
export class Denial extends Refusal {
  constructor(
    question: Question,
    readonly reason: string,
    readonly plugin: string,
  ) {
    super(403, describeForbidden(question, reason));
  }
}

/** `why` is only for a token that is known to be genuine, so that a forger learns nothing. */
export function unauthorized(why?: string): Refusal {
  return new Refusal(401, why ? `Unauthorized: ${why}` : 'Unauthorized');
}

/** Never 401, on which kubectl would log in again. */
export function undecided(failure: Failure): Refusal {
  return new Refusal(503, describeFailure(failure));
}

/** For what the cluster's own authorizers refuse when the proxy asks them. */
export function forbidden(question: Question, reason: string): Refusal {
  return new Refusal(403, describeForbidden(question, reason));
}

/** Worded as the apiserver words it, since people and scripts know that sentence. */
function describeForbidden({ user, resource, nonResource }: Question, reason: string): string {
  const quote = JSON.stringify;
  const who = `User ${quote(user.username)} cannot`;
  const why = reason && `: ${reason}`;
  if (!resource) return `forbidden: ${who} ${nonResource?.verb} path ${quote(nonResource?.path)}${why}`;
  const { verb, apiGroup, subresource, name, namespace } = resource;
  const object = `${resource.resource}${apiGroup && `.${apiGroup}`}${name && ` ${quote(name)}`}`;
  const what = `resource ${quote(resource.resource + (subresource && `/${subresource}`))} in API group ${quote(apiGroup)}`;
  const where = namespace ? `in the namespace ${quote(namespace)}` : 'at the cluster scope';
  return `${object} is forbidden: ${who} ${verb} ${what} ${where}${why}`;
}

/** Who asked for what, as the decision log shows it. */
import type { AuthenticateRequest } from '../../gen/kubeauth/plugin/v1/authenticator.js';
import type { AuthorizeRequest } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import type { Verdict } from '../engine/review.js';
import { redact } from '../support/text.js';

export interface Subject {
  user: string | undefined;
  groups: readonly string[] | undefined;
  request: object | undefined;
}

export function loginSubject({ token, audiences }: AuthenticateRequest, { user }: Verdict): Subject {
  // A careless plugin could build a name from the token.
  const hide = (text: string): string => redact(text, token);
  return {
    user: user && hide(user.username),
    groups: user?.groups.map(hide),
    request: { audiences: audiences.map(hide) },
  };
}

export function accessSubject({ user, resource, nonResource }: AuthorizeRequest): Subject {
  const request = resource && {
    verb: resource.verb,
    apiGroup: resource.apiGroup || undefined,
    resource: resource.resource,
    subresource: resource.subresource || undefined,
    namespace: resource.namespace || undefined,
    name: resource.name || undefined,
    fieldSelector: resource.fieldSelector.length > 0 ? resource.fieldSelector : undefined,
    labelSelector: resource.labelSelector.length > 0 ? resource.labelSelector : undefined,
  };
  return { user: user?.username, groups: user?.groups, request: request ?? nonResource };
}

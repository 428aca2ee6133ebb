/** A decision as the decision log shows it. */
import type { AuthenticateRequest } from '../../gen/kubeauth/plugin/v1/authenticator.js';
import type { AuthorizeRequest } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import type { Decision, Step, Verdict } from '../engine/decision.js';
import { redact } from '../support/text.js';
import { SECTIONS, type Result } from '../wire/results.js';

/** Who asked for what. */
interface Subject {
  user: string | undefined;
  groups: readonly string[] | undefined;
  request: object | undefined;
}

const REFUSALS: readonly Result[] = ['deny', 'rejected', 'abstain', 'failure'];

function loginSubject({ token, audiences }: AuthenticateRequest, { user }: Verdict): Subject {
  // A careless plugin could build a name from the token.
  const hide = (text: string): string => redact(text, token);
  return {
    user: user && hide(user.username),
    groups: user?.groups.map(hide),
    request: { audiences: audiences.map(hide) },
  };
}

function accessSubject({ user, resource, nonResource }: AuthorizeRequest): Subject {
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

function describeStep({ plugin, isShadow, effect, verdict }: Step): object {
  return {
    plugin,
    result: verdict?.result ?? effect,
    revision: verdict?.revision || undefined,
    cause: verdict?.cause,
    reason: verdict?.reason || undefined,
    disagrees: isShadow ? effect === 'shadow disagrees' : undefined,
  };
}

/** Whether `include: refusals` keeps the decision. */
export function isNotable({ verdict, steps }: Decision): boolean {
  return (
    REFUSALS.includes(verdict.result) ||
    steps.some(({ effect }) => effect === 'skipped' || effect === 'shadow disagrees')
  );
}

export function toLine({ role, request, context, verdict, steps, shadows }: Decision, durationMs: number): object {
  const subject = 'token' in request ? loginSubject(request, verdict) : accessSubject(request);
  const skipped = steps.filter(({ effect }) => effect === 'skipped');
  return {
    requestId: context.id,
    traceId: context.span?.traceId,
    kind: SECTIONS[role],
    user: subject.user,
    groups: subject.groups,
    request: subject.request,
    result: verdict.result,
    plugin: verdict.plugin || undefined,
    revision: verdict.revision || undefined,
    cause: verdict.cause,
    reason: verdict.reason || steps.findLast((step) => !step.isShadow && step.verdict?.reason)?.verdict?.reason,
    cached: verdict.cached,
    durationMs: Math.round(durationMs * 1000) / 1000,
    skipped: skipped.length > 0 ? skipped.map(describeStep) : undefined,
    shadow:
      shadows && steps.filter((step) => step.isShadow && (step.verdict ?? step.effect === 'pending')).map(describeStep),
  };
}

/** A decision as the decision log shows it. */
import type { AuthenticateRequest } from '../../gen/kubeauth/plugin/v1/authenticator.js';
import type { AuthorizeRequest } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';
import { causeOf, userOf, type Decision, type Step, type Verdict } from '../engine/decision.js';
import { SECTIONS, type Result } from '../review/results.js';
import { matchesPattern, redact } from '../support/text.js';

/** Who asked for what. */
interface Asker {
  user: UserInfo | undefined;
  request: object | undefined;
  /** Makes a text of the user's safe to write. */
  hide: (text: string) => string;
}

const REFUSALS: readonly Result[] = ['deny', 'rejected', 'abstain', 'failure'];

function loginSubject({ token, audiences }: AuthenticateRequest, verdict: Verdict): Asker {
  // A careless plugin could build a name from the token.
  const hide = (text: string): string => redact(text, token);
  return { user: userOf(verdict), request: { audiences: audiences.map(hide) }, hide };
}

function accessSubject({ user, resource, nonResource }: AuthorizeRequest): Asker {
  const request = resource && {
    verb: resource.verb,
    apiGroup: resource.apiGroup || undefined,
    apiVersion: resource.apiVersion || undefined,
    resource: resource.resource,
    subresource: resource.subresource || undefined,
    namespace: resource.namespace || undefined,
    name: resource.name || undefined,
    fieldSelector: resource.fieldSelector.length > 0 ? resource.fieldSelector : undefined,
    labelSelector: resource.labelSelector.length > 0 ? resource.labelSelector : undefined,
  };
  return { user, request: request ?? nonResource, hide: String };
}

/** The keys that are left out are named, so that a replay knows that the line is not the whole question. */
function splitExtras(
  { extra }: UserInfo,
  omitExtras: readonly string[],
  hide: Asker['hide'],
): { kept: object; omitted: string[] | undefined } {
  const kept: [string, string[]][] = [];
  const omitted: string[] = [];
  for (const [key, { values }] of extra) {
    if (omitExtras.some((pattern) => matchesPattern(pattern, key))) omitted.push(hide(key));
    else kept.push([hide(key), values.map(hide)]);
  }
  return { kept: Object.fromEntries(kept), omitted: omitted.length > 0 ? omitted : undefined };
}

function describeStep({ plugin, isShadow, effect, verdict, chainResult }: Step): object {
  return {
    plugin,
    result: verdict?.result ?? effect,
    revision: verdict?.revision || undefined,
    cause: causeOf(verdict),
    reason: verdict?.reason || undefined,
    chainResult,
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

export function toLine(
  { role, request, context, verdict, steps, shadows }: Decision,
  durationMs: number,
  omitExtras: readonly string[],
): object {
  const subject = 'token' in request ? loginSubject(request, verdict) : accessSubject(request);
  const { user, hide } = subject;
  const extras = user?.extra.size ? splitExtras(user, omitExtras, hide) : undefined;
  const skipped = steps.filter(({ effect }) => effect === 'skipped');
  return {
    requestId: context.id,
    auditId: context.auditId,
    traceId: context.span?.traceId,
    kind: SECTIONS[role],
    user: user ? hide(user.username) : verdict.result === 'rejected' ? verdict.refusedUsername : undefined,
    uid: user?.uid ? hide(user.uid) : undefined,
    groups: user?.groups.map(hide),
    extra: extras?.kept,
    omittedExtras: extras?.omitted,
    request: subject.request,
    result: verdict.result,
    plugin: verdict.plugin || undefined,
    revision: verdict.revision || undefined,
    cause: causeOf(verdict),
    reason: verdict.reason || steps.findLast((step) => !step.isShadow && step.verdict?.reason)?.verdict?.reason,
    cached: verdict.cached,
    durationMs: Math.round(durationMs * 1000) / 1000,
    skipped: skipped.length > 0 ? skipped.map(describeStep) : undefined,
    shadow:
      shadows && steps.filter((step) => step.isShadow && (step.verdict ?? step.effect === 'pending')).map(describeStep),
  };
}

/** The second line about a review, for a shadow entry that disagreed after the first was written. */
export function toLateShadowLine(decision: Decision, durationMs: number, omitExtras: readonly string[]): object {
  const enforced = decision.verdict.result;
  return { ...toLine(decision, durationMs, omitExtras), kind: 'shadow', result: undefined, enforced };
}

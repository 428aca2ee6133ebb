/** Rules that apply to more than their authors are likely to mean. */
import type { ResourceAttributes } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import type { AuthorizationEntry } from '../../config/schema.js';
import { AUTHENTICATED, UNAUTHENTICATED } from '../../kubernetes/model/impersonation.js';
import type { PolicyRule } from '../../kubernetes/model/rbac-objects.js';
import { describeSubject, type Rbac } from '../../kubernetes/model/rbac.js';
import { namesUser } from '../../kubernetes/model/request-set.js';
import { resourceAttributes } from '../../kubernetes/model/target.js';
import type { ChainRule } from '../chain-rules.js';
import { ANONYMOUS } from '../proof/model/people.js';
import { couldMatch } from './cedar-match.js';
import type { Fault, Warning } from './codes.js';
import { subjectsOf } from './rule-lint.js';
import { couldApply, isSentTo } from './rule-reach.js';

/** No rule can name it, so only a wildcard applies to it. */
const UNNAMED = '\u0001';
const NOBODY = { username: ANONYMOUS, groups: [UNAUTHENTICATED] };
const ANYBODY = { username: UNNAMED, groups: [AUTHENTICATED] };
const PUBLIC_URL = /^\/(healthz|livez|readyz|version|\.well-known\/openid-configuration$|openid\/v1\/jwks$)/;

/** Denies whose wildcard also stops what people need in order to find their way. */
export function* findBreakage(rule: ChainRule, entry: AuthorizationEntry): Generator<Fault> {
  const applies = (request: Partial<ResourceAttributes>): boolean => couldApply(rule, resourceAttributes(request));
  const stops = (request: Partial<ResourceAttributes>): boolean =>
    isSentTo(entry, resourceAttributes(request)) && applies(request) && applies({ ...request, resource: UNNAMED });
  // A deny that stops reading everywhere is meant to shut someone out.
  if (applies({ verb: 'list', resource: UNNAMED, namespace: UNNAMED })) return;
  const lead = rule.cedar ? 'leave those out, or write a static deny with' : 'in place of its verbs, write';
  if (stops({ verb: 'create', apiGroup: 'authorization.k8s.io', resource: 'selfsubjectaccessreviews' }))
    yield [
      'breaks-can-i',
      `also stops "kubectl auth can-i" and other reviews, which are sent as a create; ${lead} actions: [write]`,
    ];
  if (stops({ verb: 'list', resource: 'nodes' }))
    yield [
      'breaks-get-nodes',
      `also stops "kubectl get nodes", and every other list of what has no namespace; ${lead} actions: [read, write, exec]`,
    ];
}

export function* findOpenAllow(rule: ChainRule, { match }: AuthorizationEntry): Generator<Fault> {
  if (rule.nonResourceURLs?.every((url) => PUBLIC_URL.test(url))) return;
  const lets = (stranger: typeof NOBODY): boolean =>
    (rule.cedar ? couldMatch(rule, { stranger }) : namesUser(rule, stranger)) &&
    (match?.some((set) => namesUser(set, stranger)) ?? true);
  if (lets(NOBODY))
    yield ['allows-anonymous', 'allows callers who have no credential; name the users or groups that need it'];
  if (lets(ANYBODY))
    yield [
      'allows-everyone',
      'allows everyone who can log in, and every service account; name the users or groups that need it',
    ];
}

/** kubeadm publishes `cluster-info` so that nodes can join. */
function givesObjects({ resources, resourceNames }: PolicyRule): boolean {
  return resources.length > 0 && resourceNames.join() !== 'cluster-info';
}

/** Clusters commonly let everyone read harmless objects. */
function givesSecrets({ apiGroups, resources }: PolicyRule): boolean {
  const isCore = apiGroups.includes('') || apiGroups.includes('*');
  return isCore && (resources.includes('secrets') || resources.includes('*'));
}

export function* findOpenBindings(rbac: Rbac): Generator<Warning> {
  for (const subject of subjectsOf({ users: [ANONYMOUS], groups: [UNAUTHENTICATED, AUTHENTICATED] })) {
    const isEveryone = subject.name === AUTHENTICATED;
    const what = isEveryone ? 'secrets to everyone who can log in' : 'objects to callers who have no credential';
    for (const { binding, rules } of rbac.grantsOf(subject)) {
      if (!rules.some(isEveryone ? givesSecrets : givesObjects)) continue;
      yield {
        code: isEveryone ? 'allows-everyone' : 'allows-anonymous',
        message: `${binding} opens ${what}, as ${describeSubject(subject)}; bind the users or groups that need it`,
        place: binding,
        subjects: [subject],
      };
    }
  }
}

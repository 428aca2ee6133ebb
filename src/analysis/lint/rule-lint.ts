import { parseServiceAccount } from '../../kubernetes/model/impersonation.js';
import { exceptsUser, type People } from '../../kubernetes/model/request-set.js';
import { WAYS_IN, type Action } from '../../kubernetes/model/actions.js';
/** Rules that load, and that cannot do what they say. */
import type { FrontModel } from '../../fronts/front.js';
import { isAboutObjects, isReview } from '../../kubernetes/model/actions.js';
import { findKnownResource } from '../../kubernetes/model/known-resources.js';
import { describeSubject, type Subject, subjectOfUsername, userOf } from '../../kubernetes/model/rbac.js';
import { covers, reaches } from '../../kubernetes/model/request-set.js';
import { containment, OTHER } from '../../kubernetes/model/set-samples.js';
import { resourceAttributes } from '../../kubernetes/model/target.js';
import type { RuleSummary } from '../../plugins/builtin.js';
import type { EntryRules } from '../chain-rules.js';

const MAX_WARNINGS = 100;
/** Words that people write for verbs, and that no request to the apiserver has. */
export const FALSE_VERBS = ['read', 'write', 'exec', 'edit', 'apply', 'describe', 'view', 'logs', 'post', 'put'];

export function subjectsOf({ users = [], groups = [] }: People): Subject[] {
  return [...users.map(subjectOfUsername), ...groups.map((name): Subject => ({ kind: 'Group', name, namespace: '' }))];
}

/** Whether nothing that the subject asks reaches the chain. */
export function isExempt(front: FrontModel, subject: Subject): boolean {
  const user = userOf(subject);
  const account = subject.kind === 'Group' && /^system:serviceaccounts:(.+)$/.exec(subject.name)?.[1];
  // These are exempt by their name, which all members of the group have.
  if (account) user.username = `system:serviceaccount:${account}:any`;
  if (subject.kind === 'Group' && subject.name === 'system:nodes') user.username = 'system:node:any';
  if (user.username.startsWith('system:node:')) user.groups.push('system:nodes');
  const bypass = front.findBypass({
    requestId: '',
    user,
    resource: resourceAttributes({ verb: OTHER, resource: OTHER }),
  });
  return bypass === 'system:masters' || bypass === 'exempt';
}

function* misspellings({ apiGroups, resources = [], namespaces, verbs = [], actions }: RuleSummary): Generator<string> {
  if (actions && !actions.some(isAboutObjects)) return;
  for (const verb of resources.length > 0 ? verbs : []) {
    if (FALSE_VERBS.includes(verb))
      yield `no request for a resource has the verb "${verb}"; use get, list, watch, create, update, patch or delete, or in a static deny write actions`;
  }
  for (const [name = ''] of resources.map((written) => written.split('/'))) {
    const inGroups =
      apiGroups && !apiGroups.includes('*') ? apiGroups.map((group) => findKnownResource(name, group)) : undefined;
    const known = inGroups?.find(Boolean) ?? findKnownResource(name, undefined);
    // A custom resource may have any name, but never in one of Kubernetes' own groups.
    if (!known || apiGroups?.some((group) => group.includes('.') && !group.endsWith('.k8s.io'))) continue;
    if (known.resource !== name) yield `no resource is named "${name}"; write "${known.resource}"`;
    else if (inGroups && !inGroups.some(Boolean) && !apiGroups?.some((group) => group.includes('.'))) {
      yield `${name} is in the API group "${known.apiGroup}", which the rule does not name`;
    } else if (resources.length > 1 && !actions) {
      continue;
    } else if (actions && isReview(known)) {
      yield `${name} are never read or written; deny the verb create`;
    } else if (namespaces && !known.namespaced && (name !== 'namespaces' || actions?.includes('write') === false)) {
      yield `${name} have no namespace, so the rule's namespaces never apply`;
    }
  }
}

/** Where a rule with actions stops less than its words suggest. */
function* gapsOfActions({ actions = [], resources = [], resourceNames }: RuleSummary): Generator<string> {
  if (!actions.some(isAboutObjects)) return;
  for (const resource of resources) {
    const subresource = resource.split('/')[1] ?? '';
    // A token is minted by a create, and a connection opens with a get or a create.
    const needed: Action[] = subresource === 'token' ? ['write'] : ['read', 'write'];
    if (WAYS_IN.includes(subresource) && !needed.every((action) => actions.includes(action)))
      yield `leaves ${resource} open by another verb; deny verbs: ['*'] on it, or for a pod the action exec`;
  }
  for (const action of resourceNames ? actions.filter((other) => !isAboutObjects(other)) : []) {
    if (action === 'exec' && resources.every((resource) => resource === 'pods')) continue;
    yield `limits ${action} to its resourceNames too; give ${action} a rule of its own`;
  }
}

function* faultsOf(
  rule: RuleSummary,
  { entry }: EntryRules,
  front: FrontModel,
  isBypassed: (subject: Subject) => boolean,
  now: number,
): Generator<string> {
  if (rule.expires !== undefined && rule.expires <= now)
    yield `expired at ${new Date(rule.expires).toISOString()}; remove it`;
  if (!entry.may.includes(rule.effect)) yield `can never fire, because the entry's "may" leaves out ${rule.effect}`;
  for (const subject of rule.effect === 'deny' ? subjectsOf(rule).filter(isBypassed) : []) {
    yield `can never fire for ${describeSubject(subject)}, whom the apiserver never puts to the bridge`;
  }
  for (const subject of subjectsOf(rule).filter((named) => exceptsUser(rule, userOf(named)))) {
    yield `can never fire for ${describeSubject(subject)}, whom its except leaves out`;
  }
  if (rule.verbs?.includes('impersonate') && rule.resourceNames?.some(parseServiceAccount))
    yield 'names a service account by its username, which the apiserver never asks about; in a static deny write actions: [impersonate]';
  yield* gapsOfActions(rule);
  for (const fault of misspellings(rule)) yield `can never fire: ${fault}`;
  if (rule.readsSelectors && front.selectorDoubt) yield `reads selectors, ${front.selectorDoubt}`;
  if (!entry.match) return;
  const fits = rule.effect === 'allow' ? covers : reaches;
  // With conditions, the summary is wider than the rule, so only a complete miss is certain.
  const overlaps = (): boolean =>
    entry.match?.some((set) => containment(set, [{ ...rule, resourceNames: undefined }], reaches) !== 'none') ?? false;
  const inside = containment(rule, entry.match, fits);
  if (inside !== 'all' && (!rule.isConditional || (inside === 'none' && !overlaps()))) {
    const extent = inside === 'none' && !overlaps() ? 'wholly' : 'partly';
    const advice = rule.actions ? "add a set with the rule's own actions, resources and namespaces" : 'widen the match';
    yield `lies ${extent} outside its entry's match, where it can never fire; ${advice}`;
  }
}

/** `now` is as `Date.now()` counts. */
export function lintRules(chain: readonly EntryRules[], front: FrontModel, now: number): string[] {
  const bypassed = new Map<string, boolean>();
  const isBypassed = (subject: Subject): boolean => {
    const key = describeSubject(subject);
    if (!bypassed.has(key)) bypassed.set(key, isExempt(front, subject));
    return bypassed.get(key) ?? false;
  };
  const warnings = new Set<string>();
  for (const own of chain) {
    for (const rule of own.rules) {
      for (const fault of faultsOf(rule, own, front, isBypassed, now))
        warnings.add(`${own.entry.plugin}: ${rule.place} ${fault}`);
      if (warnings.size >= MAX_WARNINGS)
        return [...warnings, 'there may be more warnings about rules; mend these first'];
    }
  }
  return [...warnings];
}

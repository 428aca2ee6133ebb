import { covers, exceptsUser, reaches } from '../../kubernetes/model/request-set.js';
import type { Attributes } from '../../kubernetes/model/target.js';
import type { AuthorizeRequest } from '../../sdk/plugin.js';
import type { Rule } from './rule-file.js';
import { SubjectIndex, type RuleList } from './subject-index.js';

const FEW_GROUPS = 8;
const CHANGING_VERBS = ['update', 'patch', 'delete', 'deletecollection'];

/** The moment of one decision. The clock is read only if a rule with a time limit applies. */
export class Moment {
  /** How long until one of the rules that were looked at starts or ends. */
  stableForMs = Infinity;
  private now: number | undefined;

  constructor(private readonly clock: () => number = Date.now) {}

  isInForce({ notBefore = -Infinity, expires = Infinity }: Rule): boolean {
    if (notBefore === -Infinity && expires === Infinity) return true;
    const now = (this.now ??= this.clock());
    if (now < expires) this.stableForMs = Math.min(this.stableForMs, (now < notBefore ? notBefore : expires) - now);
    return notBefore <= now && now < expires;
  }
}

/** Nobody expects a rule about reading to stop an edit, so that refusal says why it does. */
export function reasonOf(rule: Rule, request: Attributes): string {
  const verb = request.resource?.verb ?? '';
  if (!rule.actions?.includes('read') || !CHANGING_VERBS.includes(verb)) return rule.reason;
  if (reaches({ ...rule, actions: rule.actions.filter((action) => action !== 'read') }, request)) return rule.reason;
  return `${rule.reason} (a deny of read also stops ${verb}, since its reply can hold the object)`;
}

export class RuleSet {
  private readonly byUser = new SubjectIndex('users');
  private readonly byGroup = new SubjectIndex('groups');
  /** Most rules repeat some lists. With one copy of each, thousands of rules still fit the processor's cache. */
  private readonly lists = new Map<string, string[]>();

  add(parsed: Rule): void {
    // Spelt out so that all rules have one shape: V8 gives each spread copy its own, which makes matching far slower.
    const rule = {
      effect: parsed.effect === 'deny' ? 'deny' : 'allow',
      users: parsed.users,
      groups: parsed.groups,
      except: parsed.except,
      actions: parsed.actions,
      verbs: parsed.verbs && this.shared(parsed.verbs),
      apiGroups: parsed.apiGroups && this.shared(parsed.apiGroups),
      resources: parsed.resources && this.shared(parsed.resources),
      nonResourceURLs: parsed.nonResourceURLs,
      namespaces: parsed.namespaces,
      resourceNames: parsed.resourceNames,
      notBefore: parsed.notBefore,
      expires: parsed.expires,
      reason: parsed.reason,
      line: parsed.line,
    } satisfies Rule;
    this.byUser.add(rule);
    this.byGroup.add(rule);
  }

  /** The rule that decides: a deny if any applies, else an allow. */
  decide(request: AuthorizeRequest, moment: Moment = new Moment()): Rule | undefined {
    const { user, resource } = request;
    // With many groups, repeats are skipped. Otherwise the cost would be the groups times the rules that name them.
    const tried = user.groups.length > FEW_GROUPS ? new Set<Rule>() : undefined;
    const candidates: RuleList[] = [];
    this.byUser.collect(user.username, resource, candidates);
    for (const group of tried ? new Set(user.groups) : user.groups) this.byGroup.collect(group, resource, candidates);
    let allow: Rule | undefined;
    for (const rules of candidates) {
      for (const rule of rules) {
        if ((allow && rule.effect === 'allow') || tried?.has(rule)) continue;
        if (rule.groups && rule.groups.length > 1) tried?.add(rule);
        if (!(rule.effect === 'deny' ? reaches : covers)(rule, request)) continue;
        if (exceptsUser(rule, user) || !moment.isInForce(rule)) continue;
        if (rule.effect === 'deny') return rule;
        allow = rule;
      }
    }
    return allow;
  }

  private shared(list: string[]): string[] {
    const key = JSON.stringify(list);
    if (!this.lists.has(key)) this.lists.set(key, list);
    return this.lists.get(key) ?? list;
  }
}

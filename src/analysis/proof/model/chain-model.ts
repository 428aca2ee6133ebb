/** What the chain says to one name and one request, as conditions on the rest. It mirrors `engine/` and the two built-ins. */
import type { FrontModel } from '../../../fronts/front.js';
import { MASTERS, type Question } from '../../../kubernetes/model/cluster-request.js';
import { covers, type People, reaches, type RequestSet } from '../../../kubernetes/model/request-set.js';
import { reachesTarget } from '../../../kubernetes/model/target-set.js';
import type { Attributes } from '../../../kubernetes/model/target.js';
import { parsePolicy } from '../../../plugins/cedar/analysis.js';
import { asksForEveryValue, spellingsOf } from '../../../plugins/cedar/decide.js';
import { type CedarRequest, toCedarRequest, USER } from '../../../plugins/cedar/entities.js';
import { groupBy } from '../../../support/groups.js';
import { remember } from '../../../support/remember.js';
import type { ChainRule, EntryRules } from '../../chain-rules.js';
import { readMentions } from './cedar-concerns.js';
import { Condition, isFrom, type IsOpen, type Truth } from './cedar-conditions.js';
import { type Concern, concernsOfSet, exactly, type Variable } from './concerns.js';
import { and, any, doubtful, type Formula, inGroup, not, or, TIME } from './formula.js';
import { namedByPrefixes } from './values.js';
import type { Work } from './work.js';

const HEALTH_PATHS = ['/healthz', '/livez', '/readyz'].flatMap((path) => [path, `${path}/*`]);

/** `allows` counts only where `stops` does not hold. */
export interface Verdict {
  stops: Formula;
  allows: Formula;
}

export interface ChainEntry extends EntryRules {
  /** Two chains get the same answers from an unread plugin if it has the same identity in both. */
  identity: string;
  whyIncomplete: string;
}

export interface ModelledRule {
  number: number;
  rule: ChainRule;
  entry: ChainEntry;
  concerns: Concern[];
  /** A Cedar policy's whole condition. */
  condition?: Condition;
}

interface Asked {
  name: string;
  request: Attributes;
  key: string;
}

const SILENT: Verdict = { stops: false, allows: false };

export function isAmong({ users, groups = [] }: People, name: string): Formula {
  return or(users?.includes(name) ?? false, any(groups.map(inGroup)));
}

export function namesPerson(set: RequestSet, name: string): Formula {
  return and((!set.users && !set.groups) || isAmong(set, name), not(isAmong(set.except ?? {}, name)));
}

function fitsAny(sets: readonly RequestSet[], { name, request }: Omit<Asked, 'key'>, fits: typeof covers): Formula {
  return any(sets.map((set) => fits(set, request) && namesPerson(set, name)));
}

/** The first that stops or allows decides. */
function inOrder(verdicts: readonly Verdict[]): Verdict {
  return verdicts.reduceRight(
    (later, { stops, allows }) => ({
      stops: or(stops, and(not(allows), later.stops)),
      allows: or(allows, later.allows),
    }),
    SILENT,
  );
}

function keyOfQuestion(name: string, { resource: asked, nonResource }: Attributes): string {
  if (!asked) return `${name}\0${nonResource?.verb}\0${nonResource?.path}`;
  return `${name}\0${asked.verb}\0${asked.apiGroup}\0${asked.resource}/${asked.subresource}\0${asked.namespace}\0${asked.name}`;
}

export function questionOf(name: string, request: Attributes, groups: string[] = []): Question {
  return { requestId: 'proof', user: { username: name, uid: '', groups, extra: new Map() }, ...request };
}

export class ChainModel {
  readonly rules: ModelledRule[] = [];
  readonly concerns: Concern[] = [];
  /** The one of `concerns` that tells apart those whom the front exempts. */
  readonly ofExemptions: Concern;
  readonly linked = new Set<Variable>();
  private readonly exemptions = new Map<string, Formula>();

  /** `at` is the earliest time that counts. `firstNumber` keeps the rules of two chains apart in one slice. */
  constructor(
    readonly entries: readonly ChainEntry[],
    readonly front: FrontModel,
    readonly at: number,
    private readonly work: Work,
    readonly firstNumber: number = 0,
    private readonly isOpen?: IsOpen,
  ) {
    const { narrowedTo = [], exemptGroups, exemptNames } = front.reach;
    for (const set of [...narrowedTo, ...entries.flatMap(({ entry }) => entry.match ?? [])])
      this.concerns.push(...concernsOfSet(set));
    for (const entry of entries) for (const rule of entry.rules) this.addRule(rule, entry);
    const unbound = exactly(front.unboundNamespaces === 'all' ? [] : front.unboundNamespaces);
    this.ofExemptions = {
      set: {},
      groups: [MASTERS, ...exemptGroups],
      named: { username: namedByPrefixes(exemptNames), 'principal.namespace': unbound },
    };
    this.concerns.push(this.ofExemptions, { set: {}, named: { path: namedByPrefixes(HEALTH_PATHS) } });
  }

  /** The same chain, in which the comparisons that are open may turn out either way. */
  loosen(isOpen: IsOpen): ChainModel {
    return new ChainModel(this.entries, this.front, this.at, this.work, this.firstNumber, isOpen);
  }

  /** `concerns` are those that could apply to the request. */
  decide(name: string, request: Attributes, concerns: readonly Concern[]): Verdict {
    const isBypassed = this.isBypassed(name, request);
    if (isBypassed === true) return SILENT;
    const asked = { name, request, key: keyOfQuestion(name, request) };
    this.work.spend(concerns.length);
    const byEntry = groupBy(this.rulesOf(concerns), ({ entry }) => entry);
    const { stops, allows } = inOrder(
      this.entries.map((entry) => this.askEntry(entry, byEntry.get(entry) ?? [], asked)),
    );
    if (stops === false && allows === false) return SILENT;
    const { passesOver, unread } = this.front.reach;
    const isHeard = and(
      not(isBypassed),
      !unread || not(doubtful(`${unread.conditions.join()} ${asked.key}`, { cause: unread.cause })),
    );
    const isPassedOver = !!passesOver && doubtful(`passed over ${asked.key}`, { cause: passesOver, isUnusual: true });
    return {
      stops: and(isHeard, stops, not(isPassedOver)),
      allows: and(isHeard, allows, not(and(stops, isPassedOver))),
    };
  }

  /** All that `decide` goes by in a request, so that requests with equal views can share a verdict. */
  viewOf(request: Attributes, concerns: readonly Concern[]): string {
    const { resource, nonResource } = request;
    const { others, nameless } = spellingsOf(request);
    const accesses = [request, ...others].flatMap((spelling) => toCedarRequest(questionOf('', spelling)) ?? []);
    const fitOf = (set: RequestSet): number => Number(reaches(set, request)) + 2 * Number(covers(set, request));
    const ofRules = this.rulesOf(concerns).map(
      ({ number, rule, condition }) =>
        `${number} ${condition ? accesses.map((access) => condition.viewOf(access)).join() : fitOf(rule)}`,
    );
    const ofMatches = this.entries.flatMap(({ entry }) => entry.match ?? []).map(fitOf);
    const ofNarrowing = this.front.reach.narrowedTo?.map((set) => reachesTarget(set, request));
    const isSingular =
      nameless !== undefined ||
      asksForEveryValue(request) ||
      nonResource !== undefined ||
      resource?.resource === 'nodes';
    this.work.spend(concerns.length);
    return JSON.stringify([isSingular && keyOfQuestion('', request), ofRules, ofMatches, ofNarrowing]);
  }

  private rulesOf(concerns: readonly Concern[]): ModelledRule[] {
    return [...new Set(concerns.map(({ rule = -1 }) => rule - this.firstNumber))].flatMap(
      (number) => this.rules[number] ?? [],
    );
  }

  private addRule(rule: ChainRule, entry: ChainEntry): void {
    const modelled: ModelledRule = { number: this.rules.length, rule, entry, concerns: [] };
    if (rule.cedar) {
      const policy = parsePolicy(rule.cedar.text);
      const { concern, linked } = readMentions(policy, rule.cedar.constraints);
      for (const variable of linked) this.linked.add(variable);
      modelled.concerns = [concern];
      modelled.condition = new Condition(policy, rule.place);
    } else {
      modelled.concerns = concernsOfSet(rule);
    }
    for (const concern of modelled.concerns)
      this.concerns.push({ ...concern, rule: this.firstNumber + this.rules.length });
    this.rules.push(modelled);
  }

  private isBypassed(name: string, request: Attributes): Formula {
    const { narrowedTo, exemptGroups, exempts } = this.front.reach;
    const { resource, nonResource } = request;
    const key = `${name}\0${nonResource?.path ?? (resource?.apiGroup === '' && resource.resource === 'nodes')}`;
    const isExempt = remember(this.exemptions, key, () =>
      or(
        exempts(questionOf(name, request)),
        ...exemptGroups.map((group) => exempts(questionOf(name, request, [group])) && inGroup(group)),
      ),
    );
    return or(isExempt, !!narrowedTo && not(fitsAny(narrowedTo, { name, request }, reachesTarget)));
  }

  private askEntry(own: ChainEntry, rules: readonly ModelledRule[], asked: Asked): Verdict {
    const { plugin, match, may, onFailure } = own.entry;
    const isAsked = !match || fitsAny(match, asked, reaches);
    if (isAsked === false) return SILENT;
    const { denies, allows, fails } = this.askPlugin(own, rules, asked);
    const cause = `plugin "${plugin}" has onFailure: skip, so its deny is passed over when it fails; remove that key`;
    const isSkipped = onFailure === 'skip' && doubtful(`skips ${plugin} ${asked.key}`, { cause, isUnusual: true });
    const mayAllow = may.includes('allow') && (!match || fitsAny(match, asked, covers));
    return {
      stops: and(
        isAsked,
        or(and(may.includes('deny'), denies, not(fails), not(isSkipped)), and(onFailure === 'error', fails)),
      ),
      allows: and(mayAllow, allows, not(denies), not(fails)),
    };
  }

  private askPlugin(own: ChainEntry, rules: readonly ModelledRule[], asked: Asked): Said {
    const says = (effect: string): Formula =>
      !own.isComplete && doubtful(`${own.identity} ${effect} ${asked.key}`, { cause: own.whyIncomplete });
    const unread = { denies: own.entry.may.includes('deny') && says('denies'), allows: says('allows'), fails: false };
    if (own.rules[0]?.cedar) return this.askCedar(own, rules, asked, unread);
    if (!own.isComplete) return unread;
    const applies = (effect: string, fits: typeof covers): Formula =>
      any(
        rules.map(
          ({ rule }) =>
            rule.effect === effect &&
            fits(rule, asked.request) &&
            and(namesPerson(rule, asked.name), this.isInForce(rule)),
        ),
      );
    return { denies: applies('deny', reaches), allows: applies('allow', covers), fails: false };
  }

  private isInForce({ notBefore = -Infinity, expires = Infinity }: ChainRule): Formula {
    return and(isFrom(TIME, notBefore, this.at), not(isFrom(TIME, expires, this.at)));
  }

  /** `unread` is what the tiers after these rules say. */
  private askCedar(
    { entry }: ChainEntry,
    rules: readonly ModelledRule[],
    { name, request, key }: Asked,
    unread: Said,
  ): Said {
    const toAccess = (spelling: Attributes | undefined): CedarRequest[] => {
      const access = spelling && toCedarRequest(questionOf(name, spelling));
      return access ? [access] : [];
    };
    const { others, nameless } = spellingsOf(request);
    const [asSent] = toAccess(request);
    if (!asSent) return { denies: false, allows: false, fails: false };
    const respelt = others.flatMap(toAccess);
    const [ofNoName] = toAccess(nameless);
    const { at, work, isOpen } = this;
    const evaluate = ({ condition }: ModelledRule, access: CedarRequest): Truth =>
      condition?.evaluate({ access, requestKey: key, at, work, isOpen }) ?? { holds: false, fails: false };
    const forbid = (modelled: ModelledRule): Truth => {
      const own = evaluate(modelled, asSent);
      const forAllNames = ofNoName ? evaluate(modelled, ofNoName) : { holds: false, fails: false };
      const quotesName = !!ofNoName && !!modelled.rule.cedar?.text.includes(JSON.stringify(request.resource?.name));
      const further = respelt.map((access) => evaluate(modelled, access));
      return {
        holds: or(own.holds, and(!quotesName, not(forAllNames.holds), any(further.map(({ holds }) => holds)))),
        fails: any([own, forAllNames, ...further].map(({ fails }) => fails)),
      };
    };
    const takesPermits = asSent.principal.uid.type !== USER || !name.startsWith('system:');
    const cause = `plugin "${entry.plugin}" may refuse a question about every name`;
    const isAnyNameForbidden = asksForEveryValue(request) && doubtful(`every name ${key}`, { cause });
    const tiers = [...groupBy(rules, ({ rule }) => rule.cedar?.tier ?? 0)].sort(([one], [other]) => one - other);
    return tiers.reduceRight<Said>((later, [, own]) => {
      const forbids = own.filter(({ rule }) => rule.effect === 'deny').map(forbid);
      const fails = any(forbids.map((truth) => truth.fails));
      const denies = or(...forbids.map(({ holds }) => holds), forbids.length > 0 && isAnyNameForbidden);
      const allows =
        takesPermits && any(own.map((each) => each.rule.effect === 'allow' && evaluate(each, asSent).holds));
      return {
        denies: or(denies, and(not(allows), later.denies)),
        allows: or(allows, later.allows),
        fails: or(fails, and(not(denies), not(allows), later.fails)),
      };
    }, unread);
  }
}

/** A failure counts before a deny, and a deny before an allow. */
interface Said {
  denies: Formula;
  allows: Formula;
  fails: Formula;
}

/** Which usernames are worth trying, and which names the chain cannot tell apart. */
import { NODE_PREFIX, parseServiceAccount } from '../../../kubernetes/model/impersonation.js';
import { type Subject, subjectOfUsername } from '../../../kubernetes/model/rbac.js';
import { type Attributes, parseProxyName } from '../../../kubernetes/model/target.js';
import { remember } from '../../../support/remember.js';
import { accountNamespacesOf, exactly, type Slice, type Variable } from './concerns.js';
import { ANONYMOUS, membershipOf, type People } from './people.js';
import { linkedValuesOf, type Space } from './request-classes.js';
import { joinNamed, labelOf, type Named, namedByPrefixes, signatureOf, within } from './values.js';

export const SOMEONE = 'someone';
export const ANY_NODE_NAME = 'any-node';
export const ANY_NODE = NODE_PREFIX + ANY_NODE_NAME;

const RESERVED = namedByPrefixes(['system:*']);

export const accountName = (namespace: string, name: string): string => `system:serviceaccount:${namespace}:${name}`;

export class Names {
  private readonly tried = new WeakMap<Slice, Map<string, string[]>>();

  constructor(private readonly space: Space) {}

  /** Values with the same class get the same answers. Once a policy compares two variables, each value is its own. */
  classOf(variable: Variable, value: string, slice: Slice = this.space.chain): string {
    const isNamed = this.space.linked.size > 0 || slice.namesValue(variable, value);
    return isNamed ? `=${value}` : signatureOf(slice.named(variable).patterns, value);
  }

  classOfUsername(username: string, slice: Slice = this.space.chain): string {
    const account = parseServiceAccount(username);
    const short = account?.name ?? username.replace(NODE_PREFIX, '');
    const kind = account
      ? `account ${this.classOf('principal.namespace', account.namespace, slice)}`
      : username.startsWith('system:') && username;
    const classes = [this.classOf('username', username, slice), this.classOf('principal.name', short, slice)];
    return JSON.stringify([kind, ...classes]);
  }

  /**
   * Whom a name from `list` stands for. A part that no rule names is shown as its pattern, and one that a policy may
   * have compared with the request as `{name}` or `{namespace}`.
   */
  describe(username: string, slice: Slice, request: Attributes): Subject {
    const { chain, linked, standIns } = this.space;
    const subject = subjectOfUsername(username);
    const asked: Partial<Record<Variable, string>> = request.resource ?? request.nonResource ?? {};
    const label = (variable: Variable, value: string): string => {
      const isCompared = slice.hasLinks && linked.has(variable);
      const same = isCompared && [...linked.keys()].find((other) => asked[other] === value);
      if (same) return `{${same}}`;
      if (isCompared && asked.subresource === 'proxy' && parseProxyName(asked.name ?? '').name === value)
        return '{name}';
      const isNamed = chain.namesValue(variable, value) || chain.namesValue('username', username);
      if (isNamed || standIns.isTaken(value) || linked.get(variable)?.values.includes(value)) return value;
      return labelOf(
        joinNamed([slice.named(variable), slice.named('username'), linked.get(variable), RESERVED]).patterns,
        value,
      );
    };
    if (username === ANONYMOUS) return subject;
    if (subject.kind === 'ServiceAccount') {
      const namespace = label('principal.namespace', subject.namespace);
      const name = label('principal.name', subject.name);
      if (name !== '*') return { ...subject, namespace, name };
      return {
        kind: 'Group',
        name: `system:serviceaccounts${namespace === '*' ? '' : `:${namespace}`}`,
        namespace: '',
      };
    }
    const prefix = username.startsWith(NODE_PREFIX) ? NODE_PREFIX : '';
    return { ...subject, name: prefix + label('principal.name', username.slice(prefix.length)) };
  }

  /** One name for each way in which the rules of the slice could treat these people, in the group if one is given. */
  list(people: People, group: string | undefined, slice: Slice, request: Attributes): readonly string[] {
    if (people.name !== undefined) return [people.name];
    const namespaces = accountNamespacesOf([group ?? '']);
    const make = (): string[] =>
      [...new Set(this.listAll(people, namespaces, slice, request))].filter((name) => membershipOf(people, name));
    const compared = slice.hasLinks ? linkedValuesOf(this.space, request.resource ?? request.nonResource ?? {}) : [];
    return remember(
      remember(this.tried, slice, () => new Map<string, string[]>()),
      `${people.key} ${namespaces.join()} ${JSON.stringify(compared)}`,
      make,
    );
  }

  /**
   * The names that stand for all service accounts of a namespace. `more` is what else tells them apart, and `usernames`
   * are those that cannot stand for others.
   */
  listAccounts(namespace: string, slice: Slice, more: Named | undefined, usernames?: ReadonlySet<string>): string[] {
    const concerns = slice.concerns.filter(
      ({ named, accountNamespaces }) => named['principal.name'] && (accountNamespaces?.includes(namespace) ?? true),
    );
    const named = joinNamed([more, ...concerns.map((concern) => concern.named['principal.name'])]);
    this.space.work.spend(slice.concerns.length + named.values.length);
    let avoided = named;
    for (;;) {
      const standIns = this.space.standIns.find(avoided, 'default');
      const clashes = standIns.filter((name) => this.isSingledOut(accountName(namespace, name), usernames));
      if (clashes.length === 0) return [...standIns, ...named.values];
      avoided = joinNamed([avoided, exactly(clashes)]);
    }
  }

  /** The username of an account that has nothing but what all of its namespace have. */
  plainAccountIn(namespace: string): string {
    const { chain } = this.space;
    const usual = accountName(namespace, 'default');
    if (!this.isSingledOut(usual) && !chain.namesValue('principal.name', 'default')) return usual;
    return accountName(namespace, this.listAccounts(namespace, chain, undefined)[0] ?? '');
  }

  private isSingledOut(username: string, usernames?: ReadonlySet<string>): boolean {
    const { chain, standIns } = this.space;
    return standIns.isTaken(username) || chain.namesValue('username', username) || usernames?.has(username) === true;
  }

  private withStandIns(named: Named, usual: string): string[] {
    return [...this.space.standIns.find(named, usual), ...named.values];
  }

  private listAll(people: People, namespaces: readonly string[], slice: Slice, request: Attributes): string[] {
    const inRequest = linkedValuesOf(this.space, request.resource ?? request.nonResource ?? {});
    const shared = (variable: Variable): Named | undefined => {
      const linked = slice.hasLinks ? this.space.linked.get(variable) : undefined;
      return linked && joinNamed([linked, exactly(inRequest)]);
    };
    const named = (variable: Variable): Named =>
      joinNamed([slice.named(variable), people.named[variable], shared(variable)]);
    const short = named('principal.name');
    const usernames = joinNamed([named('username'), short, within([NODE_PREFIX], short)]);
    // The first that can hold a right has to be one that no rule names, since `diff` takes it for all its holders.
    const [someone = SOMEONE, ...others] = this.withStandIns(usernames, SOMEONE);
    const names = [someone];
    // A policy may ask whether an account is in the group that the request names.
    const homes = joinNamed([
      named('principal.namespace'),
      exactly(slice.hasLinks ? accountNamespacesOf(inRequest) : []),
    ]);
    const everywhere = people.hasAccounts ? this.withStandIns(homes, 'other-namespace') : [];
    const ofGroup = people.hasAccounts ? namespaces : [];
    const places = new Set(ofGroup.length > 0 && !people.borrowsGroups ? ofGroup : [...ofGroup, ...everywhere]);
    const listed = new Set(people.named.username?.values);
    for (const namespace of places) {
      const more = joinNamed([
        people.named['principal.name'],
        shared('principal.name'),
        shared('principal.name') && shared('principal.namespace') && exactly([namespace]),
      ]);
      for (const name of this.listAccounts(namespace, slice, more, listed)) names.push(accountName(namespace, name));
    }
    return [...names, ANONYMOUS, ...others, ANY_NODE];
  }
}

/** The identities that a route can lead to. */
import type { UserInfo } from '../../../../gen/kubeauth/plugin/v1/user.js';
import { MASTERS } from '../../../kubernetes/model/cluster-request.js';
import {
  AUTHENTICATED,
  constrainedChecks,
  constraintsFor,
  impersonationChecks,
  NODE_PREFIX,
  parseServiceAccount,
  UNAUTHENTICATED,
} from '../../../kubernetes/model/impersonation.js';
import { usernameOf } from '../../../kubernetes/model/rbac.js';
import type { Attributes } from '../../../kubernetes/model/target.js';
import { groupBy } from '../../../support/groups.js';
import { remember } from '../../../support/remember.js';
import { questionOf } from '../model/chain-model.js';
import { type Concern, concernOfTargets, exactly, Slice } from '../model/concerns.js';
import type { Example, Model } from '../model/model.js';
import { accountName, ANY_NODE } from '../model/names.js';
import { type Acting, ANONYMOUS, ANYONE, evidentGroupsOf, NODES, onePerson, type People } from '../model/people.js';
import { personalValuesOf } from '../model/search.js';
import { listBoundAccounts, type Source } from '../model/sources.js';
import { joinNamed, type Named, within } from '../model/values.js';

const BOOTSTRAPPERS = 'system:bootstrappers';
const AS_ACCOUNT = { apiGroup: '', resource: 'serviceaccounts', subresource: '', verb: 'impersonate' };

/** A client certificate can hold any name and groups, but for the one that the apiserver refuses to sign. */
export const CERTIFIED: People = {
  ...ANYONE,
  key: 'certified',
  groupsOf: (name) => (group) =>
    group === MASTERS ? false : (group === AUTHENTICATED && name !== ANONYMOUS) || undefined,
  borrowsGroups: true,
  logsInDirectly: () => true,
};

export const BOOTSTRAPPING: People = {
  ...ANYONE,
  key: 'bootstrapping',
  groupsOf(name) {
    if (!/^system:bootstrap:[a-z0-9]{6}$/.test(name)) return undefined;
    return (group) =>
      group === AUTHENTICATED || group === BOOTSTRAPPERS || (group.startsWith(`${BOOTSTRAPPERS}:`) && undefined);
  },
  named: { username: exactly(['system:bootstrap:abcdef']) },
  groups: [BOOTSTRAPPERS],
  hasAccounts: false,
  logsInDirectly: () => true,
};

export const ANY_KUBELET: People = {
  ...ANYONE,
  key: 'kubelet',
  groupsOf: (name) =>
    name.startsWith(NODE_PREFIX) ? (group) => group === NODES || group === AUTHENTICATED : undefined,
  named: { username: exactly([ANY_NODE]) },
  groups: [NODES],
  hasAccounts: false,
  logsInDirectly: () => true,
};

export const userNamed = (name: string, groups: string[] = []): UserInfo => questionOf(name, {}, groups).user;

/** What a caller must be allowed in order to act as `target`, whatever the request. Undefined if that verb cannot name them. */
export function identityChecks(target: UserInfo, constraint: string | undefined): Attributes[] | undefined {
  if (!constraint) return impersonationChecks(target);
  const fitting = constraintsFor(target).flatMap((verb) =>
    verb.endsWith('-node') ? [verb, 'impersonate:associated-node'] : verb,
  );
  return fitting.includes(constraint) ? constrainedChecks(constraint, target, {}).slice(1) : undefined;
}

/** A caller who may impersonate, by one verb. */
export interface Impersonator {
  people: People;
  constraint: string | undefined;
  isSure: boolean;
  logsInDirectly: boolean;
  /** What routes have given the caller so far. */
  gained: readonly Source[];
}

function keyOfMeans({ isSure, gained }: Impersonator): string {
  return `${isSure} ${gained.map(({ namespace, rights }) => `${namespace} ${rights.id}`).join()}`;
}

export class Identities {
  private readonly persons = new Map<string, People>();
  private readonly listed: Map<string, string[]>;
  private readonly accounts = new Map<string, string[]>();
  private readonly aboutAccounts: Slice;
  private readonly ofImpersonated = new WeakMap<People, Map<string, People>>();
  private readonly abilities = new WeakMap<People, Map<string, (request: Attributes) => boolean>>();
  private count = 0;

  /** `comparable` are the names in requests that a policy could compare with an account's own. */
  constructor(
    private readonly model: Model,
    private readonly comparable: readonly string[],
  ) {
    const { cluster, space } = model;
    const known = [
      ...listBoundAccounts(cluster),
      ...space.chain.named('username').values.flatMap((name) => parseServiceAccount(name) ?? []),
    ];
    this.listed = new Map(
      [...groupBy(known, ({ namespace }) => namespace)].map(([namespace, own]) => [
        namespace,
        own.map(({ name }) => name),
      ]),
    );
    this.aboutAccounts = new Slice(
      space.chain.concerns.filter(({ named }) => named['principal.name']),
      space.work,
    );
  }

  /** Someone with this name, in no group but those that come with it. */
  named(name: string): People {
    return remember(this.persons, name, () => {
      const { space, names } = this.model;
      const groups = evidentGroupsOf(name);
      const named = groups.filter((group) => space.chain.namesGroup(group));
      return onePerson(name, `one ${names.classOfUsername(name)} ${named.join()}`, groups);
    });
  }

  account(namespace: string, name: string): People {
    return this.named(accountName(namespace, name));
  }

  /** The short names of a namespace's accounts that anything tells apart, and those that stand for the rest. */
  accountsIn(namespace: string): string[] {
    return remember(this.accounts, namespace, () => {
      const { names, space } = this.model;
      const ofRequests = space.chain.named('name');
      const tellsByName = this.aboutAccounts.concerns.length > 0;
      const more = joinNamed([
        tellsByName ? { values: [], patterns: ofRequests.patterns } : undefined,
        space.linked.get('principal.name'),
        space.linked.has('principal.name') ? exactly(this.comparable) : undefined,
        space.linked.has('principal.name') && space.linked.has('principal.namespace')
          ? exactly([namespace])
          : undefined,
      ]);
      return [
        ...new Set([
          ...(this.listed.get(namespace) ?? []),
          ...names.listAccounts(namespace, this.aboutAccounts, more),
          'default',
        ]),
      ];
    });
  }

  /** A service account, as a caller who impersonates it. */
  impersonatedAccount(caller: Impersonator, namespace: string, name: string): People {
    const { people, constraint, isSure, logsInDirectly } = caller;
    const account = this.account(namespace, name);
    const known = remember(this.ofImpersonated, people, () => new Map<string, People>());
    return remember(
      known,
      `${constraint ? keyOfMeans(caller) + constraint : isSure} ${logsInDirectly} ${account.name}`,
      () => {
        const acting = this.actingFor(caller);
        const key = acting.admits ? `acting ${this.count++}` : `${account.key} ${logsInDirectly}`;
        return { ...account, key, acting, logsInDirectly: () => logsInDirectly };
      },
    );
  }

  /** All whom the caller may impersonate: by name alone, or `withGroups` too. */
  impersonated(caller: Impersonator, withGroups: boolean): People {
    const { constraint } = caller;
    const may = this.abilityOf(caller);
    const mayJoin = (group: string): boolean => {
      const checks = identityChecks(userNamed('someone', [group]), constraint)?.slice(1);
      // From four groups on, the apiserver first asks about the name "*".
      const ofAll =
        constraint && group !== MASTERS ? identityChecks(userNamed('someone', ['*']), constraint)?.slice(1) : undefined;
      return withGroups && ((checks?.every(may) ?? false) || (ofAll?.every(may) ?? false));
    };
    const groupsOf: People['groupsOf'] = (name) => {
      if (!identityChecks(userNamed(name), constraint)?.every(may)) return undefined;
      const evident = [...evidentGroupsOf(name), ...(constraint && name.startsWith(NODE_PREFIX) ? [NODES] : [])];
      return (group) => {
        if (!evident.includes(group)) return mayJoin(group) && undefined;
        // Naming a group takes a service account out of its own, and one group takes anyone out of system:authenticated.
        const canLeave =
          group === AUTHENTICATED ? mayJoin(UNAUTHENTICATED) : withGroups && !constraint && group !== UNAUTHENTICATED;
        return !canLeave || undefined;
      };
    };
    const sources = this.sourcesOf(caller);
    const own = this.listOwnNames(caller, sources);
    const asked = joinNamed([
      own,
      exactly([...new Set(sources.map(({ rights }) => rights))].flatMap(({ names }) => [...names])),
      this.model.space.chain.named('name'),
    ]);
    return {
      ...ANYONE,
      key: `acting ${this.count++}`,
      groupsOf,
      tellsApart: () => true,
      named: {
        username: joinNamed([asked, within([NODE_PREFIX], asked)]),
        'principal.name': asked,
        'principal.namespace': joinNamed([
          own,
          exactly(sources.map(({ namespace }) => namespace).filter(Boolean)),
          this.model.space.chain.narrow(AS_ACCOUNT).named('namespace'),
        ]),
      },
      hasAccounts: withGroups && !constraint,
      borrowsGroups: true,
      logsInDirectly: () => caller.logsInDirectly,
      acting: this.actingFor(caller),
    };
  }

  /** A policy may let people impersonate whoever shares a part of their own name. */
  private listOwnNames({ people }: Impersonator, sources: readonly Source[]): Named | undefined {
    const { model } = this;
    const shared = model.space.linked.get('name') ?? model.space.linked.get('namespace');
    if (!shared) return undefined;
    const users = [undefined, ...sources.map(({ holder }) => holder).filter((holder) => usernameOf(holder))];
    const oneOfEachKind = new Map(users.map((holder) => [model.keyOf(people, holder), holder]));
    const own = exactly([...oneOfEachKind.values()].flatMap((holder) => personalValuesOf(people, { holder })));
    // Where their name is open, it may be any that the policy asks for.
    return people.name === undefined ? joinNamed([own, shared]) : own;
  }

  private sourcesOf({ people, gained }: Impersonator): Source[] {
    return [...this.model.sourcesOf(people), ...gained];
  }

  private abilityOf(caller: Impersonator): (request: Attributes) => boolean {
    const known = remember(this.abilities, caller.people, () => new Map<string, (request: Attributes) => boolean>());
    return remember(known, keyOfMeans(caller), () => this.createAbility(caller));
  }

  private createAbility(caller: Impersonator): (request: Attributes) => boolean {
    const { model } = this;
    const { people, isSure } = caller;
    const sources = this.sourcesOf(caller).filter(({ doubt }) => !doubt || !isSure);
    const byNamespace = groupBy(sources, ({ namespace }) => namespace);
    const known = new Map<string, boolean>();
    return (request) =>
      remember(known, JSON.stringify(request), () => {
        const places = new Set(['', request.resource?.namespace ?? '']);
        const own = [...places].flatMap((place) => byNamespace.get(place) ?? []);
        model.work.spend(own.length);
        return own.some((source) => counts(model.tryBy(people, source, request), isSure));
      });
  }

  private actingFor(caller: Impersonator): Acting {
    const { model } = this;
    const { people, constraint, isSure } = caller;
    const isBound = model.front.bindsImpersonators && !caller.logsInDirectly;
    if (!constraint && !isBound) return { caller: people, constraint, concerns: [] };
    const admits = (request: Attributes): boolean =>
      (!constraint ||
        constrainedChecks(constraint, userNamed(''), request).slice(0, 1).every(this.abilityOf(caller))) &&
      (!isBound || counts(model.tryPassing(people, request), isSure));
    return { caller: people, constraint, admits, concerns: constraint ? this.concernsOfCaller(caller) : [] };
  }

  /** What decides whether the caller may make a request as someone else, under the verb of that request. */
  private concernsOfCaller(caller: Impersonator): Concern[] {
    const mayBeAboutActing = ({ set: { verbs } }: Concern): boolean =>
      verbs?.some((verb) => /^(\*|impersonate(-on:.*)?)$/.test(verb)) ?? false;
    const sources = this.sourcesOf(caller);
    const ofRoles = [...new Set(sources.flatMap(({ rights }) => rights.sets))].map(concernOfTargets);
    const namespaces = concernOfTargets({ namespaces: sources.map(({ namespace }) => namespace).filter(Boolean) });
    return [
      { set: {}, named: namespaces.named },
      ...[...ofRoles, ...this.model.space.chain.concerns]
        .filter(mayBeAboutActing)
        .map(({ set, named }) => ({ set: { ...set, verbs: undefined }, named: { ...named, verb: undefined } })),
    ];
  }
}

export function counts(example: Example | undefined, isSure: boolean): boolean {
  return example !== undefined && (!isSure || example.doubts.length === 0);
}

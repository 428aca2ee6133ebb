/** Sets of people. RBAC does not say who is in a group, so most of a person is left open. */
import { findReservedName, isReserved } from '../../../engine/identity-guard.js';
import { MASTERS } from '../../../kubernetes/model/cluster-request.js';
import { KUBELET_CLIENT, matchConditions, readExemptions } from '../../../kubernetes/model/exemptions.js';
import {
  AUTHENTICATED,
  isEvidentGroup,
  NODE_PREFIX,
  parseServiceAccount,
  withImplicitGroups,
} from '../../../kubernetes/model/impersonation.js';
import type { People as Listed } from '../../../kubernetes/model/request-set.js';
import type { Attributes } from '../../../kubernetes/model/target.js';
import { remember } from '../../../support/remember.js';
import { isAmong, questionOf } from './chain-model.js';
import { accountNamespacesOf, type Concern, exactly } from './concerns.js';
import { and, type Formula, not } from './formula.js';
import { joinNamed, namedByPrefixes } from './values.js';

export const ANONYMOUS = 'system:anonymous';
export const NODES = 'system:nodes';

/** Undefined where the person may or may not be in the group. */
export type Membership = (group: string) => boolean | undefined;

export interface People {
  /** The chain treats people with equal keys alike. */
  key: string;
  /** Set if it is one person. */
  name?: string;
  /** Undefined if none of them has this name. */
  groupsOf(name: string): Membership | undefined;
  /** What else must hold of one with this name. */
  given(name: string): Formula;
  /** Whether the bindings to this username count. */
  hasBindingsOf(name: string): boolean;
  /** Whether this name or group makes a difference to the three functions above. */
  tellsApart(text: string): boolean;
  /** The names that it tells apart. */
  named: Concern['named'];
  groups: readonly string[];
  /** The only others that they may be in, where those are few. */
  alsoIn?: readonly string[] | undefined;
  /** Whether a service account could be one of them. */
  hasAccounts: boolean;
  /** Whether such an account could be in the group of another namespace's accounts. */
  borrowsGroups?: boolean;
  /** Whether such a one has a credential that works at the apiserver. */
  logsInDirectly(name: string): boolean;
  /** For people who are impersonated: what their caller must be allowed too. */
  acting?: Acting;
  /** For people who have groups by a grant: who they were before, and those groups. */
  granted?: { before: People; groups: readonly string[] };
}

export interface Acting {
  caller: People;
  constraint: string | undefined;
  admits?: ((request: Attributes) => boolean) | undefined;
  /** What `admits` tells apart. */
  concerns: readonly Concern[];
}

const memberships = new WeakMap<People, Map<string, Membership | false>>();

/** As `groupsOf`, which is slow for a name that is asked about many times. */
export function membershipOf(people: People, name: string): Membership | false {
  if (people.name !== undefined) return people.groupsOf(name) ?? false;
  return remember(
    remember(memberships, people, () => new Map<string, Membership | false>()),
    name,
    () => people.groupsOf(name) ?? false,
  );
}

/** The groups that the apiserver gives to whoever has this name. */
export function evidentGroupsOf(name: string): string[] {
  return withImplicitGroups(questionOf(name, {}).user).groups;
}

const isBuiltInLogin = (name: string): boolean => name === ANONYMOUS || parseServiceAccount(name) !== undefined;

/** For building other sets on. */
export const ANYONE: People = {
  key: 'anyone',
  groupsOf(name) {
    const evident = evidentGroupsOf(name);
    if (isBuiltInLogin(name)) return (group) => evident.includes(group);
    return (group) => (isEvidentGroup(group) && group !== NODES ? evident.includes(group) : undefined);
  },
  given: () => true,
  hasBindingsOf: () => true,
  tellsApart: (text) => isReserved(text) && !parseServiceAccount(text),
  named: { username: namedByPrefixes(['system:*']) },
  groups: [],
  hasAccounts: true,
  logsInDirectly: isBuiltInLogin,
};

/** `key` is shared by all whom the chain cannot tell from this person. */
export function onePerson(name: string, key: string, groups: readonly string[] = evidentGroupsOf(name)): People {
  const membership: Membership = (group) => groups.includes(group);
  const groupsOf: People['groupsOf'] = (other) => (other === name ? membership : undefined);
  // On Node 20, an object that starts with a spread and then gains a key takes several times the memory.
  return { name, ...ANYONE, key, groups, groupsOf };
}

/** As a guarantee writes it. */
export interface Who {
  who?: Listed | undefined;
  except?: Listed | undefined;
  alsoIn?: readonly string[] | undefined;
}

const CONTROL_PLANE = readExemptions(matchConditions({ namespaces: [], users: [] })).exempt;
const CONTROL_PLANE_GROUPS = [MASTERS, NODES, 'kubeadm:cluster-admins'];

/** The reserved group that such a name is given together with. */
function usualGroupsOf(name: string): string[] {
  if (name.startsWith(NODE_PREFIX)) return [NODES];
  return name.startsWith('system:bootstrap:') ? ['system:bootstrappers'] : [];
}

function isOfControlPlane(name: string): boolean {
  if (name === KUBELET_CLIENT || name.startsWith(NODE_PREFIX) || CONTROL_PLANE.users.includes(name)) return true;
  return CONTROL_PLANE.namespaces.includes(parseServiceAccount(name)?.namespace ?? '');
}

/** The people with whom a guarantee starts. `allowReserved` has the reserved names that some login may give out. */
export function peopleOf({ who, except = {}, alsoIn }: Who, allowReserved: readonly string[]): People {
  const { users = [], groups = [] } = who ?? {};
  const isGivenOut = (text: string): boolean => findReservedName([text], allowReserved) === undefined;
  const hasAccounts = !who || groups.some((group) => group.startsWith('system:serviceaccounts'));
  const isAdmitted = (name: string): boolean => {
    if (!who) return isGivenOut(name) || !isOfControlPlane(name);
    if (users.includes(name) || isGivenOut(name)) return true;
    if (name.startsWith(NODE_PREFIX)) return groups.includes(NODES);
    if (isBuiltInLogin(name))
      return evidentGroupsOf(name).some((group) => group !== AUTHENTICATED && groups.includes(group));
    // Whoever is in a reserved group, such as system:bootstrappers, usually has a reserved name too.
    return groups.some((group) => isReserved(group) && !isEvidentGroup(group));
  };
  const mayJoin = (group: string): boolean => {
    if (alsoIn?.includes(group)) return true;
    if (groups.includes(group)) return !isEvidentGroup(group) || group === NODES || isGivenOut(group);
    if (alsoIn) return false;
    return who
      ? isGivenOut(group)
      : !CONTROL_PLANE_GROUPS.includes(group) && (!isEvidentGroup(group) || isGivenOut(group));
  };
  const listedUsers = [...users, ...(except.users ?? [])];
  const listedGroups = [...groups, ...(alsoIn ?? []), ...(except.groups ?? [])];
  const listed = new Set([...listedUsers, ...listedGroups]);
  const listedNamespaces = accountNamespacesOf(listedGroups);
  return {
    key: JSON.stringify([who, except, alsoIn]),
    groupsOf(name) {
      if (!isAdmitted(name) || except.users?.includes(name)) return undefined;
      const evident = [...evidentGroupsOf(name), ...(users.includes(name) ? usualGroupsOf(name) : [])];
      const isFixed = isBuiltInLogin(name) && !isGivenOut(name);
      return (group) =>
        evident.includes(group) || ((isFixed ? alsoIn?.includes(group) : mayJoin(group)) ? undefined : false);
    },
    given: (name) => and(!who || isAmong(who, name), not(isAmong(except, name))),
    hasBindingsOf: (name) => !alsoIn || users.includes(name) || !who || (isBuiltInLogin(name) && isAdmitted(name)),
    tellsApart(text) {
      if (listed.has(text)) return true;
      if (!isReserved(text)) return false;
      const account = parseServiceAccount(text);
      if (!account || listedNamespaces.includes(account.namespace)) return true;
      return isOfControlPlane(text) || isGivenOut(text) || groups.length > 0;
    },
    named: {
      username: joinNamed([exactly(listedUsers), namedByPrefixes([...allowReserved, 'system:*', 'kubeadm:*'])]),
      'principal.namespace': exactly([...listedNamespaces, ...CONTROL_PLANE.namespaces]),
    },
    groups: [...groups, ...users.flatMap(usualGroupsOf)],
    alsoIn,
    hasAccounts: hasAccounts || allowReserved.length > 0,
    borrowsGroups: allowReserved.length > 0 || accountNamespacesOf(alsoIn ?? []).length > 0,
    logsInDirectly: isBuiltInLogin,
  };
}

/** A set of requests, as a `static` rule or an entry's `match` writes one: who asks, and for what. */
import type { AuthorizeRequest, ResourceAttributes } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import { type Action, type ActionPart, partsOfAction, READ_VERBS } from './actions.js';
import { asOldImpersonation } from './impersonation.js';
import { coversTarget, type List, reachesTarget, type TargetSet } from './target-set.js';
import type { Attributes } from './target.js';

/** Either list may fit. */
export interface People {
  users?: List;
  groups?: List;
}

/** With neither `users` nor `groups`, it is for everyone. */
export interface RequestSet extends People, TargetSet {
  except?: People | undefined;
  /** In place of `verbs`. */
  actions?: readonly Action[] | undefined;
}

type Person = Pick<UserInfo, 'username' | 'groups'>;

const partsBySet = new WeakMap<RequestSet, readonly ActionPart[]>();
const groupSets = new WeakMap<readonly string[], Set<string>>();

/** The set's targets, with its actions looked up in their table. */
export function partsOf(set: RequestSet): readonly ActionPart[] {
  if (!set.actions) return [set];
  const parts = partsBySet.get(set) ?? set.actions.flatMap((action) => partsOfAction(action, set));
  partsBySet.set(set, parts);
  return parts;
}

function isLeftOut({ leavesOut }: ActionPart, { resource }: Attributes): boolean {
  return resource !== undefined && leavesOut?.(resource) === true;
}

/** Whether all that the request could touch is within the set, whoever asks. An allow needs this. */
export function covers(set: RequestSet, request: Attributes): boolean {
  if (!set.actions) return coversTarget(set, request);
  const { resource } = request;
  const isWider = (part: ActionPart): boolean => resource !== undefined && part.isWider?.(resource) === true;
  return partsOf(set).some((part) => coversTarget(part, request) && !isLeftOut(part, request) && !isWider(part));
}

function reachesAsAsked(set: RequestSet, request: Attributes): boolean {
  if (!set.actions) return reachesTarget(set, request);
  return partsOf(set).some((part) => reachesTarget(part, request) && !isLeftOut(part, request));
}

/** Whether any of what the request could touch is within the set, whoever asks. That is enough for a deny. */
export function reaches(set: RequestSet, request: Attributes): boolean {
  if (reachesAsAsked(set, request)) return true;
  const { resource, nonResource } = request;
  if (!/^impersonate(-on)?:/.test((resource ?? nonResource)?.verb ?? '')) return false;
  // A set that stops the old verb stops the constrained ones too.
  const withOldVerb = {
    resource: resource && { ...resource, verb: 'impersonate' },
    nonResource: nonResource && { ...nonResource, verb: 'impersonate' },
  };
  return [withOldVerb, ...asOldImpersonation(request)].some((form) => reachesAsAsked(set, form));
}

/** Whether a set can reach this request though it lists other namespaces or names. An index must then try every deny. */
export function isReachedFromElsewhere({ verb, resource, subresource }: ResourceAttributes): boolean {
  if (resource === 'namespaces') return !READ_VERBS.includes(verb);
  return subresource === 'proxy' || resource === '*' || verb === '*' || verb.startsWith('impersonate');
}

function isAmong({ users, groups }: People, user: Person): boolean {
  if (users?.includes(user.username)) return true;
  if (!groups) return false;
  // A user can have thousands of groups, and so can a set.
  const named = groupSets.get(groups) ?? new Set(groups);
  groupSets.set(groups, named);
  return user.groups.some((group) => named.has(group));
}

export function exceptsUser({ except }: RequestSet, user: Person): boolean {
  return except !== undefined && isAmong(except, user);
}

export function namesUser(set: RequestSet, user: Person | undefined): boolean {
  const isForEveryone = !set.users && !set.groups;
  return user ? (isForEveryone || isAmong(set, user)) && !exceptsUser(set, user) : isForEveryone;
}

/** Whether the request fits any of the sets, by `covers` or by `reaches`. */
export function fitsAny(sets: readonly RequestSet[], request: AuthorizeRequest, fits: typeof covers): boolean {
  return sets.some((set) => fits(set, request) && namesUser(set, request.user));
}

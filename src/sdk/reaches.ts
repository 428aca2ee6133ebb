import { ACTIONS } from '../kubernetes/model/actions.js';
import { namesUser, reaches as reachesTarget } from '../kubernetes/model/request-set.js';
import { textsOf } from './fields.js';
import { findMisspelling } from './misspellings.js';
import type { AuthorizeRequest } from './plugin.js';

/** Who asks and for what, as a `static` deny writes it. A list that is left out stands for all. */
export interface RequestSet {
  users?: readonly string[];
  groups?: readonly string[];
  except?: { users?: readonly string[]; groups?: readonly string[] };
  /** In place of `verbs`: every request that could do this. */
  actions?: readonly ('read' | 'write' | 'exec' | 'impersonate')[];
  verbs?: readonly string[];
  apiGroups?: readonly string[];
  resources?: readonly string[];
  namespaces?: readonly string[];
  resourceNames?: readonly string[];
  nonResourceURLs?: readonly string[];
}

const PEOPLE = ['users', 'groups'];
const KEYS = [
  ...PEOPLE,
  'namespaces',
  'resourceNames',
  'actions',
  'verbs',
  'apiGroups',
  'resources',
  'nonResourceURLs',
];

/** A copy, since the plugin may change its lists in place, and the matching remembers what it works out from them. */
function copyLists(given: object, known: readonly string[]): Record<string, string[]> {
  const entries = Object.entries(given).filter(([, value]) => value !== undefined);
  const lists = Object.fromEntries(
    entries.map(([key, value]) => {
      if (!known.includes(key)) throw new TypeError(`reaches: "${key}" is no key of a set; write ${known.join(', ')}`);
      return [key, textsOf(key, value)];
    }),
  );
  const misspelling = findMisspelling(lists);
  if (misspelling) throw new TypeError(`reaches: ${misspelling}`);
  return lists;
}

/**
 * Whether the request could touch anything in the set, as a `static` deny decides. A list of all namespaces reaches a
 * set of one. So use it to deny, and never to allow. It throws for a set that would miss in silence.
 *
 * @example
 * if (reaches({ groups: ['contractors'], actions: ['exec'], namespaces: ['prod'] }, request)) return deny('not in prod');
 */
export function reaches(set: RequestSet, request: AuthorizeRequest): boolean {
  if ('verb' in request) throw new TypeError('reaches: give it the whole request, and not only its attributes');
  const { except, ...rest } = set;
  const { actions: named, ...lists } = copyLists(rest, KEYS);
  const actions = named && ACTIONS.filter((action) => named.includes(action));
  if (named && (new Set(named).size !== actions?.length || lists.verbs))
    throw new TypeError(`reaches: actions takes the place of verbs, and lists some of ${ACTIONS.join(', ')}`);
  const own = { ...lists, actions, except: except && copyLists(except, PEOPLE) };
  return namesUser(own, request.user) && reachesTarget(own, request);
}

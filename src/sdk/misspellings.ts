/** Spellings in a set that no request has, so that a deny would miss in silence. */
import { AUTHENTICATION } from '../kubernetes/model/impersonation.js';
import { BUILT_IN_GROUPS, KNOWN } from '../kubernetes/model/known-resources.js';

type Lists = Partial<Record<string, readonly string[]>>;

const WORDS = ['verbs', 'apiGroups', 'resources'];
const NAMES = ['users', 'groups', 'namespaces', 'resourceNames'];
const REFUSED: [keys: string[], spelling: RegExp, advice: string][] = [
  [NAMES, /\*/, 'has "*", which is no wildcard there; list each, or leave the key out to mean all'],
  [['namespaces'], /^$|[^a-z0-9-]/, 'is no namespace name; list each, or leave the key out to mean all'],
  [WORDS, /[\s,]/, 'is read as one value; write each as an item of the list'],
  [WORDS, /^[^/]*[A-Z]/, 'never matches with capital letters; write it in lower case'],
  [WORDS, /.\*|^\*[^/]/, 'has "*", which works only alone or as in "*/scale"; list each value'],
  [['verbs'], /^(read|write|exec)$/, 'is no verb; write it under actions'],
  [['apiGroups'], /^(core|v\d+)$|\//, 'is no API group; write "" for the core group, and leave the version out'],
  [['resources'], /^[^/]*\./, 'has an API group; write that under apiGroups'],
  [['nonResourceURLs'], /^(?!\*$|\/[^*]*\*?$)/, 'must start with "/", and may have "*" only at the end'],
];

/** A group of an extension may have any resource, and constrained impersonation asks about some of the core group's. */
function findMisnamed(listed: string, apiGroups: readonly string[] = ['*']): string | undefined {
  if (apiGroups.some((group) => group === AUTHENTICATION || (group !== '*' && !BUILT_IN_GROUPS.has(group))))
    return undefined;
  const [name = ''] = listed.split('/');
  const known = KNOWN.filter(({ names }) => names.includes(name));
  const [first] = known;
  if (!first) return undefined;
  if (first.resource !== name) return `is not the name in a request; write "${first.resource}"`;
  const isServed = apiGroups.includes('*') || known.some(({ apiGroup }) => apiGroups.includes(apiGroup));
  return isServed ? undefined : `is in none of the apiGroups; add "${first.apiGroup}"`;
}

/** A list of names may be empty, since it often comes from data, such as the users who are locked out. */
export function findMisspelling(lists: Lists): string | undefined {
  for (const [key, list = []] of Object.entries(lists)) {
    if (list.length === 0 && !NAMES.includes(key)) return `${key} is empty; leave the key out to mean all`;
    for (const [keys, spelling, advice] of REFUSED) {
      const value = keys.includes(key) ? list.find((each) => spelling.test(each)) : undefined;
      if (value !== undefined) return `"${value}" in ${key} ${advice}`;
    }
  }
  for (const listed of lists.resources ?? []) {
    const advice = findMisnamed(listed, lists.apiGroups);
    if (advice) return `"${listed}" in resources ${advice}`;
  }
  return lists.actions && lists.nonResourceURLs
    ? 'actions are about resources; for nonResourceURLs write verbs'
    : undefined;
}

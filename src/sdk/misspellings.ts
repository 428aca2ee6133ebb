/** Spellings in a set that no request has, so that a deny would miss in silence. */
import { AUTHENTICATION } from '../kubernetes/model/impersonation.js';
import { BUILT_IN_GROUPS, KNOWN } from '../kubernetes/model/known-resources.js';
import { API_GROUP, NAMESPACE, NON_RESOURCE_URL, type Spelling, WORD } from '../kubernetes/model/spellings.js';

type Lists = Partial<Record<string, readonly string[]>>;

const NAMES = ['users', 'groups', 'namespaces', 'resourceNames'];
const EXACT: Spelling = {
  pattern: /^[^*]*$/,
  advice: 'has "*", which is no wildcard there; list each, or leave the key out to mean all',
};
const SPELLINGS: Partial<Record<string, Spelling[]>> = {
  users: [EXACT],
  groups: [EXACT],
  resourceNames: [EXACT],
  namespaces: [EXACT, NAMESPACE],
  verbs: [...WORD, { pattern: /^(?!(read|write|exec)$)/, advice: 'is no verb; write it under actions' }],
  apiGroups: [...WORD, API_GROUP],
  resources: [...WORD, { pattern: /^(?![^/]*\.)/, advice: 'has an API group; write that under apiGroups' }],
  nonResourceURLs: [NON_RESOURCE_URL],
};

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
    for (const { pattern, advice } of SPELLINGS[key] ?? []) {
      const value = list.find((each) => !pattern.test(each));
      if (value !== undefined) return `"${value}" in ${key}: ${advice}`;
    }
  }
  for (const listed of lists.resources ?? []) {
    const advice = findMisnamed(listed, lists.apiGroups);
    if (advice) return `"${listed}" in resources: ${advice}`;
  }
  return lists.actions && lists.nonResourceURLs
    ? 'actions are about resources; for nonResourceURLs write verbs'
    : undefined;
}

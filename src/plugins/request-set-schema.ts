import * as z from 'zod';
import { nonEmpty, strictObject } from '../files/schema.js';
import { ACTIONS, isAboutObjects } from '../kubernetes/model/actions.js';
import type { RequestSet } from '../kubernetes/model/request-set.js';
import { API_GROUP, NAMESPACE, NON_RESOURCE_URL, type Spelling, WORD } from '../kubernetes/model/spellings.js';

const list = (item: z.ZodString): z.ZodArray<z.ZodString> => z.array(item).min(1, 'must list at least one value');
const exact = (advice: string): z.ZodOptional<z.ZodArray<z.ZodString>> =>
  list(nonEmpty.refine((name) => !name.includes('*'), `"*" is no wildcard here; ${advice}`)).optional();
const spelt = (spellings: Spelling[]): z.ZodString =>
  spellings.reduce((schema, { pattern, advice }) => schema.refine((text) => pattern.test(text), advice), z.string());
const word = spelt(WORD);
const apiGroup = spelt([...WORD, API_GROUP]);
const url = z.string().regex(NON_RESOURCE_URL.pattern, NON_RESOURCE_URL.advice);

const people = {
  users: exact('for everyone who is logged in, write groups: [system:authenticated]'),
  groups: exact('for everyone who is logged in, write system:authenticated'),
};

/** The keys that a `static` rule and an entry's `match` have in common. */
export const requestSetKeys = {
  ...people,
  except: strictObject(people, 'write it as { groups: [...] } or { users: [...] }')
    .refine(({ users, groups }) => users ?? groups, 'names nobody; add users or groups, or remove it')
    .optional()
    .describe('People whom this leaves out'),
  actions: z
    .array(
      z.enum(ACTIONS, `is no action; write ${ACTIONS.join(', ')}, or list RBAC's verbs under "verbs"`),
      'must be a list, as in [read]',
    )
    .min(1, 'must list at least one value')
    .optional()
    .describe('In place of verbs: every request that could do this'),
  verbs: list(word.min(1)).optional(),
  apiGroups: list(apiGroup).optional(),
  resources: list(word.min(1)).optional(),
  nonResourceURLs: list(url).optional(),
  namespaces: list(z.string().regex(NAMESPACE.pattern, NAMESPACE.advice)).optional(),
};

export const resourceNames = exact('leave the key out to mean all');

/** For `superRefine`. */
export function checkActions({ actions, verbs, nonResourceURLs }: RequestSet, context: z.RefinementCtx): void {
  if (actions && verbs) context.addIssue('has both actions and verbs; keep one, or write one entry for each');
  if (actions && nonResourceURLs)
    context.addIssue('has actions, which are about resources; for nonResourceURLs write verbs');
}

/** For `superRefine`, where a set has to say what it is about. `plural` is what the file calls its entries. */
export function checkTargets(set: RequestSet, context: z.RefinementCtx, plural: string): void {
  if (!set.nonResourceURLs) {
    const needsResources = !set.actions || set.actions.some(isAboutObjects);
    if (needsResources && (!set.apiGroups || !set.resources))
      context.addIssue('needs apiGroups ("" is the core group) with resources, or nonResourceURLs');
  } else if (set.apiGroups ?? set.resources ?? set.namespaces ?? set.resourceNames) {
    context.addIssue(`mixes nonResourceURLs with keys for resources; write two ${plural}`);
  }
}

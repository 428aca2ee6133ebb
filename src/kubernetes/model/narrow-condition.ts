/**
 * `reachesTarget` for a list of sets, as CEL that can be read back. Files on control planes hold this text, and it is
 * recognised by writing it again. So never change a form: add another.
 */
import * as z from 'zod';
import { parseJson } from '../../support/json.js';
import type { RequestSet } from './request-set.js';
import { COLLECTION_VERBS, hasResources, hasUrls, type List } from './target-set.js';

/** The apiserver's CEL parser refuses a longer expression, and the apiserver then keeps its old file or does not start. */
export const MAX_CONDITION_CHARACTERS = 100_000;

const R = 'request.resourceAttributes';
const N = 'request.nonResourceAttributes';

const quote = (text: string): string => JSON.stringify(text);

function join(operator: string, ofNone: string, tests: readonly string[]): string {
  const needed = tests.filter((test) => test !== ofNone);
  return needed.length > 1 ? `(${needed.join(operator)})` : (needed[0] ?? ofNone);
}

const all = (...tests: string[]): string => join(' && ', 'true', tests);
const any = (...tests: string[]): string => join(' || ', 'false', tests);

function isOneOf(field: string, values: readonly string[]): string {
  return values.length > 0 ? `${field} in ${JSON.stringify([...new Set(values)])}` : 'false';
}

function isAdmitted(field: string, values: List): string {
  return !values || values.includes('*') ? 'true' : isOneOf(field, [...values, '*']);
}

function isAskedBy({ users, groups }: RequestSet): string {
  if (!users && !groups) return 'true';
  const inGroups = (groups ?? []).map((group) => `${quote(group)} in request.groups`);
  return any(isOneOf('request.user', users ?? []), ...inGroups);
}

/** What a request that reaches the set can have as its resource. Undefined if it can have any. */
function listParents({ resources, subresourcesOf = [] }: RequestSet): List {
  if (!resources || resources.some((listed) => listed.startsWith('*'))) return undefined;
  const upToEachSlash = (listed: string): string[] =>
    listed.split('/').map((_, index, parts) => parts.slice(0, index + 1).join('/'));
  return [...resources.flatMap(upToEachSlash), ...subresourcesOf];
}

function reachesResources({ resources, subresourcesOf = [] }: RequestSet): string {
  if (!resources || resources.includes('*')) return 'true';
  const withSubresource = resources.filter((listed) => listed.includes('/'));
  const ofAnyParent = withSubresource.filter((listed) => listed.startsWith('*/')).map((listed) => listed.slice(2));
  const namesAnExtra = resources.some((listed) => /^(userextras|\*)\//.test(listed));
  const bySubresource = any(
    isOneOf(`${R}.resource + "/" + ${R}.subresource`, withSubresource),
    isOneOf(`${R}.subresource`, ofAnyParent),
    isOneOf(`${R}.resource`, [...subresourcesOf, '*']),
    namesAnExtra ? `${R}.resource == "userextras" && ${R}.subresource == "*"` : 'false',
  );
  return `(${R}.subresource == "" ? ${isAdmitted(`${R}.resource`, resources)} : ${bySubresource})`;
}

function reachesNamespaces({ namespaces }: RequestSet): string {
  if (!namespaces) return 'true';
  const spansAll = `${R}.namespace == "" && ${isOneOf(`${R}.verb`, COLLECTION_VERBS)}`;
  return any(isOneOf(`${R}.namespace`, [...namespaces, '*']), spansAll);
}

/** The tests that most requests fail come first. */
function testResource(set: RequestSet): string {
  return all(
    isAdmitted(`${R}.resource`, listParents(set)),
    reachesResources(set),
    reachesNamespaces(set),
    isAdmitted(`${R}.verb`, set.verbs),
    isAdmitted(`${R}.group`, set.apiGroups),
    isAskedBy(set),
  );
}

function testUrl(set: RequestSet): string {
  const paths = set.nonResourceURLs?.map((url) =>
    url.endsWith('*') ? `${N}.path.startsWith(${quote(url.slice(0, -1))})` : `${N}.path == ${quote(url)}`,
  );
  const reachesPaths = paths ? any(...paths, `${N}.path.endsWith("*")`) : 'true';
  return all(reachesPaths, isAdmitted(`${N}.verb`, set.verbs), isAskedBy(set));
}

/** The fast form: plain comparisons, after a comment that holds the sets. */
function renderComparisons(sets: readonly RequestSet[]): string {
  const ofResources = sets.filter(hasResources);
  const named = ofResources.filter(listParents);
  const unnamed = ofResources.filter((set) => !listParents(set));
  // One look-up turns away a request for a resource that none of these sets names.
  const parents = named.length > 1 ? named.flatMap((set) => listParents(set) ?? []) : undefined;
  const byName = all(isAdmitted(`${R}.resource`, parents), any(...named.map(testResource)));
  const byResource = any(byName, ...unnamed.map(testResource));
  const byUrl = any(...sets.filter(hasUrls).map(testUrl));
  return `// ${JSON.stringify(sets)}\nhas(${R}) ? ${byResource} : ${byUrl}`;
}

const NAMES_RESOURCES = '(has(m.apiGroups) || has(m.resources) || has(m.namespaces))';
const admits = (key: string, value: string): string =>
  `(!has(m.${key}) || ${value} == "*" || m.${key}.exists(v, v == "*" || v == ${value}))`;

const SUBRESOURCES_OF = ` || has(m.subresourcesOf) && ${R}.resource in m.subresourcesOf`;

const loopOverSets = (furtherResources: string): string =>
  `.exists(m, ${[
    '(!has(m.users) && !has(m.groups) || has(m.users) && request.user in m.users || has(m.groups) && m.groups.exists(g, g in request.groups))',
    `(has(${R}) ? ${[
      `(${NAMES_RESOURCES} || !has(m.nonResourceURLs))`,
      admits('verbs', `${R}.verb`),
      admits('apiGroups', `${R}.group`),
      `(!has(m.resources) || ${R}.resource == "*"${furtherResources} || m.resources.exists(v, v == "*" || (${R}.subresource == "" ? v == ${R}.resource : v in [${R}.resource + "/" + ${R}.subresource, "*/" + ${R}.subresource])))`,
      `(!has(m.namespaces) || ${R}.namespace == "*" || ${R}.namespace in m.namespaces || ${R}.namespace == "" && ${R}.verb in ${JSON.stringify(COLLECTION_VERBS)})`,
    ].join(' && ')} : ${[
      admits('verbs', `${N}.verb`),
      `(has(m.nonResourceURLs) ? ${N}.path.endsWith("*") || m.nonResourceURLs.exists(u, u.endsWith("*") ? ${N}.path.startsWith(u.substring(0, size(u) - 1)) : ${N}.path == u) : !${NAMES_RESOURCES})`,
    ].join(' && ')})`,
  ].join(' && ')})`;

/** The clause for `subresourcesOf` is written only where a set needs it. */
const LOOP = loopOverSets('');
const LOOP_WITH_SUBRESOURCES = loopOverSets(SUBRESOURCES_OF);

/** The short form: the sets as a list, and a loop over it. It is slower, and is all that release 0.2.0 wrote. */
function renderLoop(sets: readonly RequestSet[]): string {
  return JSON.stringify(sets) + (sets.some(({ subresourcesOf }) => subresourcesOf) ? LOOP_WITH_SUBRESOURCES : LOOP);
}

export function countCharacters(condition: string): number {
  return [...condition].length;
}

/** For sets with no actions, exceptions or names. It is the fast form if the apiserver takes that. */
export function renderNarrowCondition(sets: readonly RequestSet[]): string {
  const fast = renderComparisons(sets);
  return countCharacters(fast) <= MAX_CONDITION_CHARACTERS ? fast : renderLoop(sets);
}

const setsSchema = z.array(z.record(z.string(), z.array(z.string())));

/** The sets that a condition of `renderNarrowCondition` lets through. Undefined for any other expression. */
export function readNarrowCondition(expression: string): RequestSet[] | undefined {
  const loop = [LOOP, LOOP_WITH_SUBRESOURCES].find((known) => expression.endsWith(known));
  if (loop) return setsSchema.safeParse(parseJson(expression.slice(0, -loop.length))).data;
  const [, comment = ''] = /^\/\/ ([^\n]*)/.exec(expression) ?? [];
  const sets = setsSchema.safeParse(parseJson(comment)).data;
  // After an edit by hand, the comment no longer says what the condition does.
  return sets && renderComparisons(sets) === expression ? sets : undefined;
}

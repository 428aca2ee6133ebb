import { coversTarget } from './target-set.js';
/** The matchCondition of `init --narrow`, which keeps from the bridge every request that no entry's `match` fits. */
import * as z from 'zod';
import { UserError } from '../../support/errors.js';
import { parseJson } from '../../support/json.js';
import { CONSTRAINED_VERBS } from './impersonation.js';
import { partsOf, type RequestSet } from './request-set.js';
import { containment } from './set-samples.js';
import { COLLECTION_VERBS, reachesTarget } from './target-set.js';
import { resourceAttributes } from './target.js';

/** The apiserver's CEL parser refuses a longer expression, and the apiserver then keeps its old file or does not start. */
export const MAX_CONDITION_CHARACTERS = 100_000;

/** What narrowing needs to know of an authorization entry. */
interface MatchingEntry {
  plugin: string;
  mode: 'enforce' | 'shadow';
  match?: readonly RequestSet[] | undefined;
}

const R = 'request.resourceAttributes';
const N = 'request.nonResourceAttributes';
const NAMES_RESOURCES = '(has(m.apiGroups) || has(m.resources) || has(m.namespaces))';
const admits = (key: string, value: string): string =>
  `(!has(m.${key}) || ${value} == "*" || m.${key}.exists(v, v == "*" || v == ${value}))`;

const SUBRESOURCES_OF = ` || has(m.subresourcesOf) && ${R}.resource in m.subresourcesOf`;

/** `reachesTarget` in CEL. The sets stand before it as JSON, so that they can be read back. */
const renderTest = (furtherResources: string): string =>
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
const PLAIN_TEST = renderTest('');
const FULL_TEST = renderTest(SUBRESOURCES_OF);

const OLD_IDENTITY_CHECKS = [
  ...['users', 'groups', 'serviceaccounts'].map((resource) => ({ apiGroup: '', resource })),
  ...['users', 'groups', 'serviceaccounts', 'nodes', 'uids'].map((resource) => ({
    apiGroup: 'authentication.k8s.io',
    resource,
  })),
  { apiGroup: 'authentication.k8s.io', resource: 'userextras', subresource: '*' },
].map((what) => ({ resource: resourceAttributes({ verb: 'impersonate', namespace: '*', name: '*', ...what }) }));

const ANY_CONSTRAINED_CHECK = { verb: '*', apiGroup: 'authentication.k8s.io', resource: '*' };

/**
 * The constrained verbs, for a set that stops the old one and does not name them anyway. Every constrained impersonation
 * checks an identity, so its impersonate-on checks need not reach the bridge.
 */
function constrainedFormsOf(set: RequestSet): RequestSet[] {
  const { users, groups, namespaces } = set;
  if (!OLD_IDENTITY_CHECKS.some((check) => reachesTarget(set, check))) return [];
  const resource = resourceAttributes({ ...ANY_CONSTRAINED_CHECK, namespace: namespaces?.[0] });
  if (coversTarget(set, { resource })) return [];
  return [{ users, groups, verbs: CONSTRAINED_VERBS, apiGroups: [resource.apiGroup], namespaces }];
}

/** Sets that the condition can state, in place of the match's own. They have no actions or exceptions. */
function widen(match: readonly RequestSet[]): RequestSet[] {
  return match.flatMap((set) =>
    partsOf(set).map(({ verbs, apiGroups, resources, nonResourceURLs, namespaces, subresourcesOf }) => {
      const { users, groups } = set;
      return { users, groups, verbs, apiGroups, resources, nonResourceURLs, namespaces, subresourcesOf };
    }),
  );
}

const setsSchema = z.array(z.record(z.string(), z.array(z.string())));

/** Throws a UserError for entries that cannot be narrowed to. */
export function narrowCondition(entries: readonly MatchingEntry[]): string {
  const unmatched = entries.find(({ match }) => !match);
  if (unmatched || entries.length === 0) {
    const why = unmatched
      ? `the entry of "${unmatched.plugin}" has no match, so it needs every request`
      : 'there is no entry';
    throw new UserError(`cannot narrow to the authorization section: ${why}; add a match, or pass --no-narrow`);
  }
  const widened = entries.flatMap(({ match = [] }) => widen(match)).flatMap((set) => [set, ...constrainedFormsOf(set)]);
  const sets = new Set(widened.map((set) => JSON.stringify(set)));
  const test = widened.some(({ subresourcesOf }) => subresourcesOf) ? FULL_TEST : PLAIN_TEST;
  const condition = `[${[...sets].join(',')}]${test}`;
  const { length } = [...condition];
  if (length <= MAX_CONDITION_CHARACTERS) return condition;
  throw new UserError(
    `cannot narrow: the condition would have ${length} characters, and the apiserver takes ${MAX_CONDITION_CHARACTERS}; write shorter and wider matches`,
  );
}

/** The sets that a condition of `narrowCondition` lets through. Undefined for any other expression. */
export function readNarrowCondition(expression: string): RequestSet[] | undefined {
  const test = [PLAIN_TEST, FULL_TEST].find((known) => expression.endsWith(known));
  return test ? setsSchema.safeParse(parseJson(expression.slice(0, -test.length))).data : undefined;
}

/** Finds the enforcing entries that match requests which the apiserver would keep from them. */
export function findNarrowedOut(
  file: string,
  narrowedTo: readonly RequestSet[],
  entries: readonly MatchingEntry[],
): { problems: string[]; warnings: string[] } {
  const problems: string[] = [];
  const warnings: string[] = [];
  const isKeptAway = (set: RequestSet): boolean => containment(set, narrowedTo, reachesTarget) !== 'all';
  for (const { plugin, match = [{}] } of entries.filter(({ mode }) => mode === 'enforce')) {
    const sets = widen(match);
    const rest = `that the entry of "${plugin}" matches, so its denies do not bind them; run init --update`;
    if (sets.some(isKeptAway)) problems.push(`${file}: the apiserver keeps away requests ${rest}`);
    // Only a warning, since such a file is right for every earlier Kubernetes.
    else if (sets.flatMap(constrainedFormsOf).some(isKeptAway))
      warnings.push(
        `${file}: from Kubernetes 1.36, the apiserver keeps away checks of constrained impersonation ${rest}`,
      );
  }
  return { problems, warnings };
}

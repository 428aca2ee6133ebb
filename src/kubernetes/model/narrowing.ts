/** The matchCondition of `init --narrow`, which keeps from the bridge every request that no entry's `match` fits. */
import * as z from 'zod';
import { UserError } from '../../support/errors.js';
import { parseJson } from '../../support/json.js';
import { COLLECTION_VERBS, reaches, type RequestSet } from './request-set.js';
import { containment } from './set-samples.js';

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

/** `reaches` of request-set.ts, in CEL. The sets stand before it as JSON, so that they can be read back. */
const TEST = `.exists(m, ${[
  '(!has(m.users) && !has(m.groups) || has(m.users) && request.user in m.users || has(m.groups) && m.groups.exists(g, g in request.groups))',
  `(has(${R}) ? ${[
    `(${NAMES_RESOURCES} || !has(m.nonResourceURLs))`,
    admits('verbs', `${R}.verb`),
    admits('apiGroups', `${R}.group`),
    `(!has(m.resources) || ${R}.resource == "*" || m.resources.exists(v, v == "*" || (${R}.subresource == "" ? v == ${R}.resource : v in [${R}.resource + "/" + ${R}.subresource, "*/" + ${R}.subresource])))`,
    `(!has(m.namespaces) || ${R}.namespace == "*" || ${R}.namespace in m.namespaces || ${R}.namespace == "" && ${R}.verb in ${JSON.stringify(COLLECTION_VERBS)})`,
  ].join(' && ')} : ${[
    admits('verbs', `${N}.verb`),
    `(has(m.nonResourceURLs) ? ${N}.path.endsWith("*") || m.nonResourceURLs.exists(u, u.endsWith("*") ? ${N}.path.startsWith(u.substring(0, size(u) - 1)) : ${N}.path == u) : !${NAMES_RESOURCES})`,
  ].join(' && ')})`,
].join(' && ')})`;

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
  const sets = new Set(entries.flatMap(({ match = [] }) => match.map((set) => JSON.stringify(set))));
  const condition = `[${[...sets].join(',')}]${TEST}`;
  const { length } = [...condition];
  if (length <= MAX_CONDITION_CHARACTERS) return condition;
  throw new UserError(
    `cannot narrow: the condition would have ${length} characters, and the apiserver takes ${MAX_CONDITION_CHARACTERS}; write shorter and wider matches`,
  );
}

/** The sets that a condition of `narrowCondition` lets through. Undefined for any other expression. */
export function readNarrowCondition(expression: string): RequestSet[] | undefined {
  return expression.endsWith(TEST)
    ? setsSchema.safeParse(parseJson(expression.slice(0, -TEST.length))).data
    : undefined;
}

/** A problem for each enforcing entry that matches requests which the apiserver would keep from it. */
export function findNarrowedOut(
  file: string,
  narrowedTo: readonly RequestSet[],
  entries: readonly MatchingEntry[],
): string[] {
  return entries
    .filter(
      ({ mode, match = [{}] }) =>
        mode === 'enforce' && match.some((set) => containment(set, narrowedTo, reaches) !== 'all'),
    )
    .map(
      ({ plugin }) =>
        `${file}: the apiserver keeps away requests that the entry of "${plugin}" matches, so its denies do not bind them; run init --update`,
    );
}

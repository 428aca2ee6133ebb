/** The matchCondition of `init --narrow`, which keeps from the bridge every request that no entry's `match` fits. */
import { UserError } from '../../support/errors.js';
import { CONSTRAINED_VERBS } from './impersonation.js';
import { countCharacters, MAX_CONDITION_CHARACTERS, renderNarrowCondition } from './narrow-condition.js';
import { partsOf, type RequestSet } from './request-set.js';
import { containment } from './set-samples.js';
import { coversTarget, reachesTarget } from './target-set.js';
import { resourceAttributes } from './target.js';

/** What narrowing needs to know of an authorization entry. */
interface MatchingEntry {
  plugin: string;
  mode: 'enforce' | 'shadow';
  match?: readonly RequestSet[] | undefined;
}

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
  const distinct = new Map(widened.map((set) => [JSON.stringify(set), set]));
  const condition = renderNarrowCondition([...distinct.values()]);
  const length = countCharacters(condition);
  if (length <= MAX_CONDITION_CHARACTERS) return condition;
  throw new UserError(
    `cannot narrow: the condition would have ${length} characters, and the apiserver takes ${MAX_CONDITION_CHARACTERS}; write shorter and wider matches`,
  );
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

/** What kube-controller-manager makes of a ClusterRole's `aggregationRule`. */
import type { LabelSelector, PolicyRule, RbacRole } from './rbac-objects.js';

function selects({ matchLabels, matchExpressions }: LabelSelector, role: RbacRole): boolean {
  const labels = new Map(Object.entries(role.metadata.labels ?? {}));
  return (
    Object.entries(matchLabels ?? {}).every(([key, value]) => labels.get(key) === value) &&
    matchExpressions.every(({ key, operator, values }) => {
      const value = labels.get(key);
      const holds = value !== undefined && (operator.endsWith('In') ? values.includes(value) : true);
      return holds === (operator === 'In' || operator === 'Exists');
    })
  );
}

/** The parts of each role that aggregates, and their parts in turn. A role in a circle is among its own. */
export function findParts(roles: readonly RbacRole[]): Map<RbacRole, Set<RbacRole>> {
  const clusterRoles = roles.filter(({ kind }) => kind === 'ClusterRole');
  const givers = clusterRoles.filter(({ rules, aggregationRule }) => rules.length > 0 || aggregationRule);
  const direct = new Map<RbacRole, RbacRole[]>();
  for (const role of clusterRoles) {
    const selectors = role.aggregationRule?.clusterRoleSelectors;
    const isPart = (other: RbacRole): boolean => other !== role && (selectors ?? []).some((one) => selects(one, other));
    if (selectors) direct.set(role, givers.filter(isPart));
  }
  const partsByRole = new Map<RbacRole, Set<RbacRole>>();
  for (const [role, parts] of direct) {
    // A set visits what is added to it on the way, and each role once, so a circle of roles ends.
    const reached = new Set(parts);
    for (const part of reached) for (const further of direct.get(part) ?? []) reached.add(further);
    partsByRole.set(role, reached);
  }
  return partsByRole;
}

/**
 * The rules of each role that aggregates. They are worked out from the parts even where a cluster has filled them in,
 * since the files may add, change or remove a part. A role whose parts give nothing keeps the rules that it was written with.
 */
export function aggregate(partsByRole: ReadonlyMap<RbacRole, ReadonlySet<RbacRole>>): Map<RbacRole, PolicyRule[]> {
  const rulesByRole = new Map<RbacRole, PolicyRule[]>();
  for (const [role, parts] of partsByRole) {
    const rules = [...parts].flatMap((part) => (partsByRole.get(part)?.size ? [] : part.rules));
    rulesByRole.set(role, rules.length > 0 ? rules : role.rules);
  }
  return rulesByRole;
}

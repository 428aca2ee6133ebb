/** What a role that aggregates may hold in a cluster, beyond what its parts in the files give. */
import type { PolicyRule, RbacRole } from '../../../kubernetes/model/rbac-objects.js';
import type { Rbac } from '../../../kubernetes/model/rbac.js';

export interface Gap {
  /** Undefined if it may hold anything. */
  rules: readonly PolicyRule[] | undefined;
  cause: string;
  /** Whether accepting the code `missing-role` sets it aside. */
  isMissing: boolean;
}

export const HOW_TO_ADD = 'add it with --rbac, or accept the code missing-role';

/** The rules that a role which aggregates holds for certain: those of its parts that do not aggregate themselves. */
export function listSureRules(rbac: Rbac, role: RbacRole): PolicyRule[] {
  return [...(rbac.parts.get(role) ?? [])].flatMap((part) => (rbac.parts.has(part) ? [] : part.rules));
}

function findOwnGaps(rbac: Rbac, role: RbacRole): Gap[] {
  const name = `ClusterRole ${role.metadata.name}`;
  const gaps: Gap[] = [];
  if (rbac.parts.get(role)?.has(role) && role.rules.length > 0) {
    const cause = `${name} is in a circle of roles that aggregate each other, so it can keep rules that no part gives; break the circle`;
    gaps.push({ rules: role.rules, cause, isMissing: false });
  }
  // It keeps rules that a person wrote, and loses those that the controller filled in. The files do not say which these are.
  if (role.rules.length > 0 && listSureRules(rbac, role).length === 0) {
    const cause = `no part of ${name} in the files has a rule, so it may keep or lose those that it lists; add its parts with --rbac`;
    gaps.push({ rules: role.rules, cause, isMissing: false });
  }
  if (rbac.rulesOf(role).length === 0)
    gaps.push({ rules: undefined, cause: `the files lack any part of ${name}; ${HOW_TO_ADD}`, isMissing: true });
  // A role that a cluster has filled in shows what its parts give. If those in the files give none of it, others are missing.
  const given = new Set(rbac.rulesOf(role).map((rule) => JSON.stringify(rule)));
  if (role.rules.length > 0 && !role.rules.some((rule) => given.has(JSON.stringify(rule)))) {
    const cause = `the parts of ${name} in the files give none of the rules that it lists; add the other parts with --rbac, or accept the code missing-role`;
    gaps.push({ rules: role.rules, cause, isMissing: true });
  }
  return gaps;
}

/** A role has the gaps of its parts too. */
export function findGaps(rbac: Rbac): Map<RbacRole, Gap[]> {
  const own = new Map([...rbac.parts.keys()].map((role) => [role, findOwnGaps(rbac, role)]));
  const gaps = new Map<RbacRole, Gap[]>();
  for (const [role, parts] of rbac.parts) {
    const found = [...new Set([role, ...parts])].flatMap((one) => own.get(one) ?? []);
    if (found.length > 0) gaps.set(role, found);
  }
  return gaps;
}

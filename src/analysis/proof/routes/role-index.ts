/** The roles that someone could bind. */
import type { RbacRole } from '../../../kubernetes/model/rbac-objects.js';
import { remember } from '../../../support/remember.js';
import type { Model } from '../model/model.js';
import type { Rights } from '../model/sources.js';

export class RoleIndex {
  private readonly byNamespace = new Map<string, [RbacRole, Rights][]>();

  constructor({ cluster, sources }: Model) {
    for (const role of cluster.objects.roles.values()) {
      const { name, namespace } = role.metadata;
      const own = remember(this.byNamespace, namespace, () => []);
      const rights = sources.table.ofRules(cluster.rbac.rulesOf(role));
      if (name === 'cluster-admin') own.unshift([role, rights]);
      else own.push([role, rights]);
    }
  }

  /** Each role that a binding there can name, with the rights that it gives. The widest is first. */
  listFor(namespace: string): [RbacRole, Rights][] {
    return [...new Set(['', namespace])].flatMap((place) => this.byNamespace.get(place) ?? []);
  }
}

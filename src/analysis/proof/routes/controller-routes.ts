/** The writes that Kubernetes' own controllers make for whoever changes a workload. */
import { reaches, type RequestSet } from '../../../kubernetes/model/request-set.js';
import type { Doubt } from '../model/formula.js';
import { definitionOf, listRequests, listWorkloadSets, set, type Workload, WRITE } from './table.js';

/** Requests that make a controller do something in the goal. That turns on the objects there, so it stays in doubt. */
export interface Cause {
  set: RequestSet;
  doubt: Doubt;
}

const DELETE = 'delete deletecollection';
const CHANGE = `${WRITE} ${DELETE}`;

function listEffects(workloads: readonly Workload[]): { of: RequestSet[]; effect: RequestSet }[] {
  const written = listWorkloadSets(WRITE, workloads);
  const scaled = written.map((own) => ({ ...own, resources: own.resources?.map((resource) => `${resource}/scale`) }));
  // Deleting a definition deletes its objects in every namespace.
  const undefining = workloads.map((workload) => ({ ...definitionOf(DELETE, workload), namespaces: undefined }));
  return [
    { of: scaled, effect: set('create delete', '', 'pods') },
    {
      of: [...listWorkloadSets(CHANGE, workloads), set('create', '', 'pods/eviction'), ...undefining],
      effect: set('delete', '', 'pods'),
    },
    { of: [set(CHANGE, 'apps', 'deployments deployments/scale')], effect: set(CHANGE, 'apps', 'replicasets') },
    { of: [set(CHANGE, 'batch', 'cronjobs')], effect: set(CHANGE, 'batch', 'jobs') },
    { of: written, effect: set('create', '', 'serviceaccounts/token persistentvolumeclaims') },
  ];
}

/** The requests that set a controller to work, whatever the goal. */
export function listTriggers(workloads: readonly Workload[]): RequestSet[] {
  return listEffects(workloads).flatMap(({ of }) => of);
}

export function listCauses(goal: RequestSet, workloads: readonly Workload[]): Cause[] {
  // The action `read` has the verbs that write only for their replies, and those go to the controller.
  const writes = { ...goal, actions: goal.actions?.filter((action) => action === 'write') };
  return listEffects(workloads).flatMap(({ of, effect }) => {
    const made = listRequests(effect).find((request) => reaches(writes, request))?.resource;
    if (!made) return [];
    const what = `${made.verb} ${[made.resource, made.subresource].filter(Boolean).join('/')}`;
    const doubt = {
      cause: `a controller may ${what} for someone who can change a workload; take that right away, or accept the route workload`,
    };
    return of.map((own) => ({ set: { namespaces: goal.namespaces, ...own }, doubt }));
  });
}

/** Who can get round a deny by becoming someone whom it does not bind. */
import type { ResourceAttributes } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import { describeSubject, findAmong, type Rbac, type Subject, userOf } from '../../kubernetes/model/rbac.js';
import { namesUser } from '../../kubernetes/model/request-set.js';
import { resourceAttributes } from '../../kubernetes/model/target.js';
import type { EntryRules } from '../chain-rules.js';
import type { Simulation } from '../simulation.js';
import { isExempt } from './rule-lint.js';

const RBAC = 'rbac.authorization.k8s.io';
const AUTHENTICATION = 'authentication.k8s.io';
const CERTIFICATES = 'certificates.k8s.io';
/** Tried beside the names that a subject's own rules list. */
const ANY_NAME = 'someone';

interface Route {
  name: string;
  /** Which of the front's words for what no deny binds follows the name. */
  leadsTo?: 'identity' | 'place';
  /** Where it is tried: with no namespace, in any, or in those whose service accounts no deny binds. */
  scope: 'cluster' | 'any' | 'unbound';
  /** Any of these opens it: verbs, an API group, and resources. */
  rights: [verbs: string, apiGroup: string, resources: string][];
  names?: string[];
}

const ROUTES: Route[] = [
  {
    name: 'impersonation',
    scope: 'cluster',
    rights: [
      ['impersonate', '', 'users'],
      ['impersonate:user-info', AUTHENTICATION, 'users'],
      ['impersonate:arbitrary-node', AUTHENTICATION, 'nodes'],
    ],
  },
  {
    name: 'impersonation',
    scope: 'any',
    rights: [
      ['impersonate', '', 'serviceaccounts'],
      ['impersonate:serviceaccount', AUTHENTICATION, 'serviceaccounts'],
    ],
  },
  {
    name: 'a token',
    leadsTo: 'identity',
    scope: 'unbound',
    rights: [
      ['create', '', 'serviceaccounts/token'],
      ['get list watch', '', 'secrets'],
    ],
  },
  {
    name: 'a certificate',
    leadsTo: 'identity',
    scope: 'cluster',
    rights: [['approve', CERTIFICATES, 'signers']],
    names: ['kubernetes.io/kube-apiserver-client', 'kubernetes.io/kube-apiserver-client-kubelet', 'kubernetes.io/*'],
  },
  {
    name: 'a pod in',
    leadsTo: 'place',
    scope: 'unbound',
    rights: [
      ['create patch update', '', 'pods replicationcontrollers pods/ephemeralcontainers'],
      ['create get', '', 'pods/exec'],
      ['create patch update', 'apps', 'deployments daemonsets statefulsets replicasets'],
      ['create patch update', 'batch', 'jobs cronjobs'],
    ],
  },
  { name: 'a pod in', leadsTo: 'place', scope: 'cluster', rights: [['create get', '', 'nodes/proxy']] },
  { name: 'bind', scope: 'any', rights: [['bind', RBAC, 'clusterroles roles']] },
  { name: 'escalate', scope: 'any', rights: [['escalate', RBAC, 'clusterroles roles']] },
];

function* probesOf(
  route: Route,
  namespaces: readonly string[],
  listedNames: readonly string[],
): Generator<ResourceAttributes> {
  for (const [verbs, apiGroup, resources] of route.rights) {
    for (const [resource, subresource] of resources.split(' ').map((name) => name.split('/'))) {
      for (const verb of verbs.split(' ')) {
        const hasName = verb !== 'list' && verb !== 'watch' && (verb !== 'create' || subresource !== undefined);
        for (const namespace of namespaces) {
          for (const name of hasName ? (route.names ?? [ANY_NAME, ...listedNames]) : ['']) {
            yield resourceAttributes({ verb, apiGroup, resource, subresource, namespace, name });
          }
        }
      }
    }
  }
}

async function findRoutes(simulation: Simulation, rbac: Rbac, subject: Subject): Promise<string[]> {
  const { front } = simulation;
  const grants = rbac.grantsOf(subject);
  const listedNames = [...new Set(grants.flatMap(({ rules }) => rules.flatMap(({ resourceNames }) => resourceNames)))];
  const unbound = front.unboundNamespaces === 'all' ? undefined : front.unboundNamespaces;
  const any = [...new Set(['default', ...(unbound ?? []), ...grants.map(({ namespace }) => namespace)])].filter(
    Boolean,
  );
  const namespaces = { cluster: [''], any, unbound: unbound ?? any };
  const routes = new Map<string, string>();
  for (const route of ROUTES) {
    if (routes.has(route.name) || (route.name === 'impersonation' && front.bindsImpersonators)) continue;
    for (const resource of probesOf(route, namespaces[route.scope], listedNames)) {
      const binding = findAmong(grants, { resource });
      if (
        !binding ||
        (await simulation.decide({ requestId: 'check', user: userOf(subject), resource })).result !== 'allow'
      )
        continue;
      const { verb, subresource, namespace } = resource;
      const right = `${verb} ${resource.resource}${subresource && `/${subresource}`}${namespace && ` in ${namespace}`}`;
      const name = route.leadsTo ? `${route.name} ${front.unboundWords[route.leadsTo]}` : route.name;
      routes.set(route.name, `${name} (${right}, by ${binding})`);
      break;
    }
  }
  return [...routes.values()];
}

/** A warning for each subject whom a deny may bind, and to whom RBAC gives a way round it that no deny closes. */
export async function findEscapes(simulation: Simulation, rbac: Rbac, chain: readonly EntryRules[]): Promise<string[]> {
  const enforcing = chain.filter(({ entry }) => entry.mode === 'enforce' && entry.may.includes('deny'));
  const denies = enforcing.flatMap(({ entry, rules, isComplete }) => [
    ...rules.filter(({ effect }) => effect === 'deny'),
    ...(isComplete ? [] : (entry.match ?? [{}])),
  ]);
  const deniesGroups = denies.some(({ groups }) => groups?.some((group) => !group.startsWith('system:')));
  const warnings: string[] = [];
  const possible: string[] = [];
  for (const subject of denies.length > 0 ? rbac.subjects : []) {
    if (isExempt(simulation.front, subject)) continue;
    const user = userOf(subject);
    const isBound = denies.some((deny) => namesUser(deny, user));
    // RBAC does not say who is in a group, so a person may be in a denied one. The control plane's own names are not.
    if (!isBound && (!deniesGroups || subject.kind === 'ServiceAccount' || subject.name.startsWith('system:')))
      continue;
    const routes = await findRoutes(simulation, rbac, subject);
    if (routes.length === 0) continue;
    if (isBound) warnings.push(`${describeSubject(subject)} can get round a deny by ${routes.join('; by ')}`);
    else
      possible.push(
        `${describeSubject(subject)}, if also in a denied group, can get round that deny by ${routes.join('; by ')}`,
      );
  }
  return [...warnings, ...possible];
}

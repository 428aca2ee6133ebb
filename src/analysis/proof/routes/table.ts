/** The rights that open a route, each as a set of requests. The files beside this one say where each leads. */
import type { GrantUse } from '../../../config/access-plugins.js';
import { ACCESS_GROUP, APPROVALS, LOCKS, REQUESTS, ROLES } from '../../../kubernetes/model/access-objects.js';
import { BRIDGE_NAMESPACE } from '../../../kubernetes/model/exemptions.js';
import { CONSTRAINED_VERBS } from '../../../kubernetes/model/impersonation.js';
import { RBAC_GROUP } from '../../../kubernetes/model/rbac-objects.js';
import type { RequestSet } from '../../../kubernetes/model/request-set.js';
import { type Attributes, resourceAttributes } from '../../../kubernetes/model/target.js';
import type { Doubt } from '../model/formula.js';

export const ROUTES = [
  'anonymous',
  'impersonate',
  'token',
  'workload',
  'exec',
  'binding',
  'escalate',
  'certificate',
  'node',
  'admission',
  'grant',
  'bridge',
] as const;
export type Route = (typeof ROUTES)[number];

export const DEFAULT_ROLES = ['cluster-admin', 'admin', 'edit', 'view'];
export const CLIENT_SIGNER = 'kubernetes.io/kube-apiserver-client';
export const KUBELET_SIGNER = `${CLIENT_SIGNER}-kubelet`;

export interface Workload {
  apiGroup: string;
  resource: string;
}

export interface Opening {
  route: Route;
  sets: RequestSet[];
  /** Where it is asked. */
  scope: 'namespace' | 'cluster' | 'both';
  /** Set if it matters which names it holds for. Otherwise any one request is enough. */
  goesByName?: true;
  /** Set if it works only for some objects, which the files do not show. */
  doubt?: Doubt;
  /** Set if a right to only some names may work too. A `create` has a name when an apply makes the object. */
  doubtIfNamed?: Doubt;
}

/** What the bridge reads from the cluster. */
export interface Setup {
  workloads: readonly Workload[];
  hasBridge: boolean;
  readsPolicies: boolean;
  readsAwsAuth: boolean;
  readsLocks: boolean;
  grants: readonly GrantUse[];
}

export const WRITE = 'create patch update';
const CERTIFICATES = 'certificates.k8s.io';
const ADMISSION = 'admissionregistration.k8s.io';

export function set(verbs: string, apiGroup: string, resources: string, more: RequestSet = {}): RequestSet {
  return { verbs: verbs.split(' '), apiGroups: [apiGroup], resources: resources.split(' '), ...more };
}

/** One request for each verb and resource of the set, about every name, and every namespace unless it lists one. */
export function listRequests({
  verbs = [],
  apiGroups = [],
  resources = [],
  namespaces = [],
}: RequestSet): Attributes[] {
  const [apiGroup] = apiGroups;
  const [namespace = '*'] = namespaces;
  return resources.flatMap((text) => {
    const [resource, subresource] = text.split('/');
    return verbs.map((verb) => ({
      resource: resourceAttributes({ verb, apiGroup, resource, subresource, namespace, name: '*' }),
    }));
  });
}

const OF_CLUSTER = { namespaces: [''] };

/** What a kubelet's API does to its pods, and what the authorizer `Node` allows a kubelet with no binding. */
export const BY_NODE = [
  set('create get', '', 'pods/exec pods/attach pods/portforward'),
  set('get', '', 'pods/log endpoints persistentvolumeclaims persistentvolumeclaims/status serviceaccounts'),
  set('get list watch', '', 'pods services'),
  set('create delete', '', 'pods'),
  set('create', '', 'pods/eviction serviceaccounts/token'),
  set('update patch', '', 'pods/status persistentvolumeclaims/status'),
  ...['', 'events.k8s.io'].map((apiGroup) => set(WRITE, apiGroup, 'events')),
  set('get', 'resource.k8s.io', 'resourceclaims'),
  set(`get ${WRITE} delete`, 'coordination.k8s.io', 'leases', { namespaces: ['kube-node-lease'] }),
  set(`get list watch ${WRITE}`, '', 'nodes', OF_CLUSTER),
  set('update patch', '', 'nodes/status', OF_CLUSTER),
  set('get', '', 'persistentvolumes', OF_CLUSTER),
  set('create get list watch', CERTIFICATES, 'certificatesigningrequests', OF_CLUSTER),
  set('get list watch', CERTIFICATES, 'clustertrustbundles', OF_CLUSTER),
  set('create get list watch', CERTIFICATES, 'podcertificaterequests'),
  set('create', 'authorization.k8s.io', 'localsubjectaccessreviews'),
  set('create', 'authentication.k8s.io', 'tokenreviews', OF_CLUSTER),
  set('create', 'authorization.k8s.io', 'subjectaccessreviews', OF_CLUSTER),
  set('get', 'storage.k8s.io', 'volumeattachments', OF_CLUSTER),
  set('get list watch', 'storage.k8s.io', 'csidrivers', OF_CLUSTER),
  set(`get ${WRITE} delete`, 'storage.k8s.io', 'csinodes', OF_CLUSTER),
  set('get list watch', 'node.k8s.io', 'runtimeclasses', OF_CLUSTER),
  set(`get list watch ${WRITE} delete deletecollection`, 'resource.k8s.io', 'resourceslices', OF_CLUSTER),
].flatMap(listRequests);

export function listWorkloadSets(verbs: string, workloads: readonly Workload[]): RequestSet[] {
  return [
    set(verbs, '', 'pods replicationcontrollers'),
    set(verbs, 'apps', 'deployments daemonsets replicasets statefulsets'),
    set(verbs, 'batch', 'jobs cronjobs'),
    ...workloads.map(({ apiGroup, resource }) => set(verbs, apiGroup, resource)),
  ];
}

function definition(verbs: string, name: string): RequestSet {
  return set(verbs, 'apiextensions.k8s.io', 'customresourcedefinitions', { resourceNames: [name] });
}

export function definitionOf(verbs: string, { apiGroup, resource }: Workload): RequestSet {
  return definition(verbs, `${resource}.${apiGroup}`);
}

function opening(route: Route, scope: Opening['scope'], ...sets: RequestSet[]): Opening {
  return { route, scope, sets };
}

const byName = (own: Opening): Opening => ({ ...own, goesByName: true });
const inDoubt = (own: Opening, cause: string): Opening => ({ ...own, doubt: { cause } });

const evenIfNamed = (own: Opening, cause: string): Opening => ({ ...own, doubtIfNamed: { cause } });

/** For an object that is of use only if someone makes it. */
function creating(route: Route, scope: Opening['scope'], ...sets: RequestSet[]): Opening {
  const what = sets.flatMap(({ resources = [] }) => resources).join(', ');
  const cause = `someone may create one of the ${what} by name, with a server-side apply; take that right away, or accept the route ${route}`;
  return evenIfNamed(opening(route, scope, ...sets), cause);
}

function bridgeSets({ hasBridge, readsPolicies, readsAwsAuth, readsLocks, grants }: Setup): RequestSet[] {
  const change = `${WRITE} delete deletecollection`;
  const definitions = (name: string): RequestSet => definition('patch update delete deletecollection', name);
  // A new lock only denies, and a new request or approval is the route `grant`.
  const ofAccess = [...(readsLocks ? [LOCKS] : []), ...(grants.length > 0 ? [REQUESTS, APPROVALS] : [])];
  return [
    ...ofAccess.flatMap(({ plural }) => [
      set('patch update delete deletecollection', ACCESS_GROUP, plural),
      definitions(`${plural}.${ACCESS_GROUP}`),
    ]),
    ...(hasBridge
      ? [{ actions: ['write', 'exec'], apiGroups: ['*'], resources: ['*'], namespaces: [BRIDGE_NAMESPACE] } as const]
      : []),
    ...(readsPolicies
      ? [set(change, 'cedar.k8s.aws', 'policies policies/status'), definitions('policies.cedar.k8s.aws')]
      : []),
    ...(readsAwsAuth
      ? [
          set(WRITE, '', 'configmaps', { namespaces: ['kube-system'], resourceNames: ['aws-auth'] }),
          set(WRITE, 'iamauthenticator.k8s.aws', 'iamidentitymappings'),
          definitions('iamidentitymappings.iamauthenticator.k8s.aws'),
        ]
      : []),
  ];
}

export type OpeningName =
  | 'mintToken'
  | 'readSecret'
  | 'writeSecret'
  | 'writeBootstrapToken'
  | 'impersonate'
  | 'writePod'
  | 'writeRevision'
  | 'enterPod'
  | 'relabel'
  | 'deleteNamespace'
  | 'writeVolume'
  | 'useKubelet'
  | 'writeBinding'
  | 'bind'
  | 'writeRole'
  | 'deleteRole'
  | 'escalate'
  | 'requestCertificate'
  | 'writeApproval'
  | 'approve'
  | 'haveKubeletApproved'
  | 'watchWrites'
  | 'quoteWrites'
  | 'changeWrites'
  | 'convert'
  | 'requestRole'
  | 'writeRequest'
  | 'changeBridge';

export function listOpenings(setup: Setup): Map<OpeningName, Opening> {
  const approvals = {
    resourceNames: [CLIENT_SIGNER, KUBELET_SIGNER, 'kubernetes.io/legacy-unknown', 'kubernetes.io/*'],
  };
  const constrained = set(CONSTRAINED_VERBS.join(' '), 'authentication.k8s.io', 'users groups serviceaccounts nodes');
  const roles = setup.grants.flatMap((use) => [...use.roles.keys()]);
  const ifGrants = (own: RequestSet): RequestSet[] => (roles.length > 0 ? [own] : []);
  return new Map<OpeningName, Opening>([
    ['mintToken', byName(opening('token', 'namespace', set('create', '', 'serviceaccounts/token')))],
    [
      'impersonate',
      byName(opening('impersonate', 'both', set('impersonate', '', 'users groups serviceaccounts'), constrained)),
    ],
    [
      'readSecret',
      byName(opening('token', 'both', set('list get watch patch delete deletecollection', '', 'secrets'))),
    ],
    ['writeSecret', opening('token', 'namespace', set(WRITE, '', 'secrets'))],
    [
      'writeBootstrapToken',
      evenIfNamed(
        opening('certificate', 'namespace', set(WRITE, '', 'secrets', { namespaces: ['kube-system'] })),
        'someone may write a Secret that has the name of a bootstrap token; take that right away',
      ),
    ],
    ['writePod', opening('workload', 'namespace', ...listWorkloadSets(WRITE, setup.workloads))],
    [
      'writeRevision',
      inDoubt(
        creating('workload', 'namespace', set('create', 'apps', 'controllerrevisions')),
        'a StatefulSet may make a pod from a ControllerRevision that someone can create; take that right away, or accept the route workload',
      ),
    ],
    [
      'enterPod',
      opening(
        'exec',
        'namespace',
        set('create get', '', 'pods/exec pods/attach pods/portforward'),
        set('patch update', '', 'pods/ephemeralcontainers'),
        set(`get ${WRITE} delete`, '', 'pods/proxy'),
      ),
    ],
    ['writeBinding', opening('binding', 'both', set(WRITE, RBAC_GROUP, 'rolebindings clusterrolebindings'))],
    ['bind', byName(opening('escalate', 'both', set('bind', RBAC_GROUP, 'clusterroles roles')))],
    ['writeRole', byName(opening('escalate', 'both', set(WRITE, RBAC_GROUP, 'roles clusterroles')))],
    ['deleteRole', opening('escalate', 'both', set('delete deletecollection', RBAC_GROUP, 'roles clusterroles'))],
    ['escalate', opening('escalate', 'both', set('escalate', RBAC_GROUP, 'roles clusterroles'))],
    [
      'requestCertificate',
      creating('certificate', 'cluster', set('create', CERTIFICATES, 'certificatesigningrequests')),
    ],
    [
      'writeApproval',
      opening('certificate', 'cluster', set('update patch', CERTIFICATES, 'certificatesigningrequests/approval')),
    ],
    ['approve', byName(opening('certificate', 'cluster', set('approve', CERTIFICATES, 'signers', approvals)))],
    [
      'haveKubeletApproved',
      opening('certificate', 'cluster', set('create', CERTIFICATES, 'certificatesigningrequests/nodeclient')),
    ],
    [
      'relabel',
      opening(
        'node',
        'both',
        set('patch update', '', 'namespaces namespaces/status namespaces/finalize'),
        set('create', '', 'namespaces'),
      ),
    ],
    ['deleteNamespace', opening('node', 'namespace', set('delete', '', 'namespaces'))],
    ['writeVolume', creating('node', 'cluster', set('create', '', 'persistentvolumes'))],
    ['useKubelet', opening('node', 'cluster', set('get create', '', 'nodes/proxy'))],
    ['watchWrites', opening('admission', 'cluster', set(WRITE, ADMISSION, 'validatingwebhookconfigurations'))],
    [
      'quoteWrites',
      inDoubt(
        opening(
          'admission',
          'cluster',
          set(WRITE, ADMISSION, 'validatingadmissionpolicies validatingadmissionpolicybindings'),
        ),
        'a validating admission policy can quote an object in its message, and someone may write one or its binding; take that right away, or accept the route admission',
      ),
    ],
    [
      'changeWrites',
      opening(
        'admission',
        'cluster',
        set(
          WRITE,
          ADMISSION,
          'mutatingwebhookconfigurations mutatingadmissionpolicies mutatingadmissionpolicybindings',
        ),
        set(WRITE, 'apiregistration.k8s.io', 'apiservices'),
        // A default or a conversion webhook in a workload's definition changes the pods that it makes.
        ...setup.workloads.map((workload) => definitionOf('patch update', workload)),
      ),
    ],
    [
      'convert',
      byName(
        opening(
          'admission',
          'cluster',
          set('patch update delete deletecollection', 'apiextensions.k8s.io', 'customresourcedefinitions'),
        ),
      ),
    ],
    [
      'requestRole',
      byName(opening('grant', 'cluster', ...ifGrants(set('request', ACCESS_GROUP, ROLES, { resourceNames: roles })))),
    ],
    ['writeRequest', creating('grant', 'cluster', ...ifGrants(set('create', ACCESS_GROUP, REQUESTS.plural)))],
    ['changeBridge', opening('bridge', 'both', ...bridgeSets(setup))],
  ]);
}

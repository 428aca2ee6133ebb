/** The rights whose use an audit log cannot show. */
import { ACCESS_GROUP, ROLES } from '../../kubernetes/model/access-objects.js';
import { REQUEST_VERBS, subresourcesOf } from '../../kubernetes/model/known-resources.js';
import { RBAC_GROUP } from '../../kubernetes/model/rbac-objects.js';
import { READ_VERBS } from '../../kubernetes/model/actions.js';

/** One verb on one resource, in RBAC's words. Each part may be a wildcard. */
export interface Right {
  verb: string;
  apiGroup: string;
  /** With its subresource. */
  resource: string;
  /** Undefined for every object. */
  name?: string | undefined;
}

/** What these logs leave out, beyond what every log does. */
export interface Blindness {
  reads: boolean;
  events: boolean;
  leases: boolean;
  impersonation: boolean;
}

function expand(verbs: string, apiGroup: string, resources: string): Right[] {
  return verbs.split(' ').flatMap((verb) => resources.split(' ').map((resource) => ({ verb, apiGroup, resource })));
}

/** The kubelet asks about these for callers who never pass the apiserver. */
const KUBELET_PARTS = ['checkpoint', 'configz', 'healthz', 'log', 'metrics', 'pods', 'proxy', 'spec', 'stats'];

const UNSEEN_ANYWHERE = [
  ...expand('bind escalate', RBAC_GROUP, 'roles clusterroles'),
  ...expand('use', 'security.openshift.io', 'securitycontextconstraints'),
  ...expand('approve', 'cert-manager.io', 'signers'),
  ...expand('update', '*', '*/finalizers'),
];
const UNSEEN_IN_CLUSTER = [
  ...expand('request approve clean-up', ACCESS_GROUP, ROLES),
  ...expand('approve sign attest', 'certificates.k8s.io', 'signers'),
  ...expand(
    'create',
    'certificates.k8s.io',
    'certificatesigningrequests/nodeclient certificatesigningrequests/selfnodeclient',
  ),
  ...expand('*', '', KUBELET_PARTS.map((part) => `nodes/${part}`).join(' ')),
];
const EVENTS = [...expand('*', '', 'events'), ...expand('*', 'events.k8s.io', 'events')];

/** The unseen rights that a wildcard may hold without naming them. */
export function listUnseen(blindness: Blindness, isClusterWide: boolean): Right[] {
  return [
    ...UNSEEN_ANYWHERE,
    ...(isClusterWide ? UNSEEN_IN_CLUSTER : []),
    ...(blindness.events ? EVENTS : []),
    ...(blindness.leases ? expand('*', 'coordination.k8s.io', 'leases') : []),
    ...(blindness.impersonation ? expand('impersonate', '*', '*') : []),
  ];
}

function isServed(resource: string, subresource: string): boolean {
  if (resource === 'nodes' && KUBELET_PARTS.includes(subresource)) return false;
  return subresourcesOf(resource).includes(subresource);
}

/** Whether a right that a rule names can be used with no trace in the logs. */
export function isUnseen({ verb, resource: listed }: Right, blindness: Blindness): boolean {
  const [resource = '', subresource] = listed.split('/');
  if (subresource !== undefined && !isServed(resource, subresource)) return true;
  if ((resource === 'events' || resource === 'leases') && blindness[resource]) return true;
  if (verb === 'impersonate') return blindness.impersonation;
  if (READ_VERBS.includes(verb)) return blindness.reads;
  return verb !== '*' && !REQUEST_VERBS.includes(verb);
}

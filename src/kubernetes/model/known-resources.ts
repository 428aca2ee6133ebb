/** What kubectl learns from discovery, for Kubernetes' own resources and the bridge's. "!" marks those without a namespace; short names follow ":". */
const BY_GROUP: Record<string, string> = {
  '': 'bindings !componentstatuses:cs configmaps:cm endpoints:ep events:ev limitranges:limits !namespaces:ns !nodes:no persistentvolumeclaims:pvc !persistentvolumes:pv pods:po podtemplates replicationcontrollers:rc resourcequotas:quota secrets serviceaccounts:sa services:svc !users !groups',
  apps: 'controllerrevisions daemonsets:ds deployments:deploy replicasets:rs statefulsets:sts',
  autoscaling: 'horizontalpodautoscalers:hpa',
  batch: 'cronjobs:cj jobs',
  policy: 'poddisruptionbudgets:pdb',
  'admissionregistration.k8s.io':
    '!mutatingadmissionpolicies !mutatingadmissionpolicybindings !mutatingwebhookconfigurations !validatingadmissionpolicies !validatingadmissionpolicybindings !validatingwebhookconfigurations',
  'apiextensions.k8s.io': '!customresourcedefinitions:crd:crds',
  'apiregistration.k8s.io': '!apiservices',
  'authentication.k8s.io': '!selfsubjectreviews !tokenreviews',
  'authorization.k8s.io':
    'localsubjectaccessreviews !selfsubjectaccessreviews !selfsubjectrulesreviews !subjectaccessreviews',
  'certificates.k8s.io': '!certificatesigningrequests:csr !clustertrustbundles podcertificaterequests',
  'coordination.k8s.io': 'leasecandidates leases',
  'discovery.k8s.io': 'endpointslices',
  'events.k8s.io': 'events:ev',
  'flowcontrol.apiserver.k8s.io': '!flowschemas !prioritylevelconfigurations',
  'internal.apiserver.k8s.io': '!storageversions',
  'kube-auth-bridge.io': '!accessapprovals !accesslocks !accessrequests !accessroles',
  'metrics.k8s.io': '!nodes pods',
  'networking.k8s.io': '!ingressclasses ingresses:ing !ipaddresses:ip networkpolicies:netpol !servicecidrs',
  'node.k8s.io': '!runtimeclasses',
  'rbac.authorization.k8s.io': '!clusterrolebindings !clusterroles rolebindings roles',
  'resource.k8s.io': '!deviceclasses !devicetaintrules resourceclaims resourceclaimtemplates !resourceslices',
  'scheduling.k8s.io': '!priorityclasses:pc',
  'storage.k8s.io':
    '!csidrivers !csinodes csistoragecapacities !storageclasses:sc !volumeattachments !volumeattributesclasses:vac',
  'storagemigration.k8s.io': '!storageversionmigrations',
};

export interface KnownResource {
  apiGroup: string;
  resource: string;
  namespaced: boolean;
}

/** A resource with all that kubectl takes for its name. */
export interface NamedResource extends KnownResource {
  names: readonly string[];
}

export function singularOf(plural: string): string {
  return plural.replace(/ies$/, 'y').replace(/(?<=ss|us|ch|sh|x)es$|s$/, '');
}

/** In the order in which kubectl prefers them. */
export const KNOWN: readonly NamedResource[] = Object.entries(BY_GROUP).flatMap(([apiGroup, list]) =>
  list.split(' ').map((item) => {
    const [resource = '', ...shortNames] = item.replace('!', '').split(':');
    const names = [resource, singularOf(resource), ...shortNames];
    return { apiGroup, resource, namespaced: !item.startsWith('!'), names };
  }),
);

export const BUILT_IN_GROUPS: ReadonlySet<string> = new Set(KNOWN.map(({ apiGroup }) => apiGroup));

/** Looks up a plural, singular or short name, in one group or in any. */
export function findKnownResource(name: string, apiGroup: string | undefined): KnownResource | undefined {
  return KNOWN.find((known) => known.names.includes(name) && (apiGroup ?? known.apiGroup) === known.apiGroup);
}

const CLUSTER_SCOPED = new Set(
  KNOWN.filter(({ namespaced }) => !namespaced).map(({ apiGroup, resource }) => `${apiGroup}/${resource}`),
);

/** Whether it is one of Kubernetes' own resources, and one whose objects are in no namespace. */
export function lacksNamespace({ apiGroup, resource }: Pick<KnownResource, 'apiGroup' | 'resource'>): boolean {
  return CLUSTER_SCOPED.has(`${apiGroup}/${resource}`);
}

/** The verbs that the apiserver derives from a request for a resource. It asks any other only inside a request. */
export const REQUEST_VERBS = ['get', 'list', 'watch', 'create', 'update', 'patch', 'delete', 'deletecollection'];
/** The verbs whose requests can carry a label or field selector. */
export const SELECTING_VERBS = ['list', 'watch', 'deletecollection'];

function listWith(subresources: string, resources: string): [string, string][] {
  return resources.split(' ').map((resource) => [resource, subresources]);
}

const OWN_SUBRESOURCES = new Map([
  ['pods', 'attach binding ephemeralcontainers eviction exec log portforward proxy resize status'],
  ['nodes', 'proxy status'],
  ['services', 'proxy status'],
  ['serviceaccounts', 'token'],
  ['namespaces', 'finalize status'],
  ['certificatesigningrequests', 'approval status'],
  // The default roles still name `rollback`, which no release has served since 1.15.
  ['deployments', 'rollback scale status'],
  ['resourceclaims', 'binding driver status'],
  ...listWith('scale status', 'replicasets replicationcontrollers statefulsets'),
  ...listWith('status', 'cronjobs customresourcedefinitions daemonsets horizontalpodautoscalers ingresses jobs'),
  ...listWith('status', 'networkpolicies persistentvolumeclaims persistentvolumes poddisruptionbudgets resourcequotas'),
  ...listWith('', 'secrets configmaps endpoints endpointslices events leases limitranges podtemplates storageclasses'),
  ...listWith('status', 'accesslocks accessrequests'),
  ...listWith('', 'accessapprovals accessroles'),
  ...listWith('', 'clusterrolebindings clusterroles rolebindings roles'),
  ...listWith('', 'mutatingwebhookconfigurations validatingwebhookconfigurations'),
]);

/** The subresources that the apiserver may serve for a resource. One that is not listed may have the two that a CRD can have. */
export function subresourcesOf(resource: string): string[] {
  return (OWN_SUBRESOURCES.get(resource) ?? 'scale status').split(' ').filter(Boolean);
}

/** What kubectl learns from discovery, for Kubernetes' own resources. "!" marks those without a namespace; short names follow ":". */
const BY_GROUP: Record<string, string> = {
  '': 'configmaps:cm endpoints:ep events:ev limitranges:limits !namespaces:ns !nodes:no persistentvolumeclaims:pvc !persistentvolumes:pv pods:po podtemplates replicationcontrollers:rc resourcequotas:quota secrets serviceaccounts:sa services:svc !users !groups',
  apps: 'controllerrevisions daemonsets:ds deployments:deploy replicasets:rs statefulsets:sts',
  autoscaling: 'horizontalpodautoscalers:hpa',
  batch: 'cronjobs:cj jobs',
  policy: 'poddisruptionbudgets:pdb',
  'admissionregistration.k8s.io':
    '!mutatingwebhookconfigurations !validatingadmissionpolicies !validatingadmissionpolicybindings !validatingwebhookconfigurations',
  'apiextensions.k8s.io': '!customresourcedefinitions:crd:crds',
  'apiregistration.k8s.io': '!apiservices',
  'authentication.k8s.io': '!selfsubjectreviews !tokenreviews',
  'authorization.k8s.io': '!selfsubjectaccessreviews !subjectaccessreviews',
  'certificates.k8s.io': '!certificatesigningrequests:csr',
  'coordination.k8s.io': 'leases',
  'discovery.k8s.io': 'endpointslices',
  'networking.k8s.io': '!ingressclasses ingresses:ing networkpolicies:netpol',
  'node.k8s.io': '!runtimeclasses',
  'rbac.authorization.k8s.io': '!clusterrolebindings !clusterroles rolebindings roles',
  'scheduling.k8s.io': '!priorityclasses:pc',
  'storage.k8s.io': '!csidrivers !csinodes !storageclasses:sc !volumeattachments',
};

export interface KnownResource {
  apiGroup: string;
  resource: string;
  namespaced: boolean;
}

const KNOWN = Object.entries(BY_GROUP).flatMap(([apiGroup, list]) =>
  list.split(' ').map((item) => {
    const [resource = '', ...shortNames] = item.replace('!', '').split(':');
    const singular = resource.replace(/ies$/, 'y').replace(/(?<=ss)es$|s$/, '');
    return { apiGroup, resource, namespaced: !item.startsWith('!'), names: [resource, singular, ...shortNames] };
  }),
);

/** Looks up a plural, singular or short name, in one group or in any. */
export function findKnownResource(name: string, apiGroup: string | undefined): KnownResource | undefined {
  return KNOWN.find((known) => known.names.includes(name) && (apiGroup ?? known.apiGroup) === known.apiGroup);
}

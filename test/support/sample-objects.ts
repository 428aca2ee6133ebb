/** The least that the apiserver accepts, for each kind of object that has a subresource, and a few more. */
const container = { name: 'main', image: 'none' };
const selector = { matchLabels: { app: 'a' } };
const template = { metadata: { labels: { app: 'a' } }, spec: { containers: [container] } };
const job = { template: { spec: { containers: [container], restartPolicy: 'Never' } } };
const workload = { spec: { selector, template } };
const storage = { storage: '1Gi' };
let ranges = 0;

export function customResourceDefinition(plural) {
  return {
    metadata: { name: `${plural}.example.com` },
    spec: {
      group: 'example.com',
      scope: 'Namespaced',
      names: { plural, kind: `K${plural}` },
      versions: [
        {
          name: 'v1',
          served: true,
          storage: true,
          schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
          subresources: {
            status: {},
            scale: { specReplicasPath: '.spec.replicas', statusReplicasPath: '.status.replicas' },
          },
        },
      ],
    },
  };
}

/** By resource. Each takes a new name, and a certificate request in base64. */
export const SAMPLES = {
  apiservices: (name) => ({
    metadata: { name: `v1.${name}.example.com` },
    spec: { group: `${name}.example.com`, version: 'v1', groupPriorityMinimum: 1, versionPriority: 1 },
  }),
  certificatesigningrequests: (_, request) => ({
    spec: { request, signerName: 'example.com/a', usages: ['client auth'] },
  }),
  configmaps: () => ({}),
  cronjobs: () => ({ spec: { schedule: '@daily', jobTemplate: { spec: job } } }),
  customresourcedefinitions: customResourceDefinition,
  daemonsets: () => workload,
  deployments: () => workload,
  events: () => ({ involvedObject: { namespace: 'default' } }),
  flowschemas: () => ({ spec: { priorityLevelConfiguration: { name: 'global-default' } } }),
  horizontalpodautoscalers: () => ({
    spec: { maxReplicas: 2, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'a' } },
  }),
  ingresses: () => ({ spec: { defaultBackend: { service: { name: 'a', port: { number: 80 } } } } }),
  jobs: () => ({ spec: job }),
  namespaces: () => ({}),
  nodes: () => ({}),
  persistentvolumeclaims: () => ({ spec: { accessModes: ['ReadWriteOnce'], resources: { requests: storage } } }),
  persistentvolumes: () => ({
    spec: { accessModes: ['ReadWriteOnce'], capacity: storage, hostPath: { path: '/none' } },
  }),
  poddisruptionbudgets: () => ({}),
  pods: () => ({ spec: template.spec }),
  prioritylevelconfigurations: () => ({ spec: { type: 'Limited', limited: { limitResponse: { type: 'Reject' } } } }),
  replicasets: () => workload,
  replicationcontrollers: () => ({ spec: { template } }),
  resourceclaims: () => ({ spec: { devices: {} } }),
  resourcequotas: () => ({}),
  secrets: () => ({}),
  serviceaccounts: () => ({}),
  servicecidrs: () => ({ spec: { cidrs: [`127.78.${++ranges}.0/24`] } }),
  services: () => ({ spec: { ports: [{ port: 80 }] } }),
  statefulsets: () => workload,
  validatingadmissionpolicies: () => ({
    spec: {
      matchConstraints: {
        resourceRules: [{ apiGroups: ['x'], apiVersions: ['v1'], operations: ['CREATE'], resources: ['y'] }],
      },
      validations: [{ expression: 'true' }],
    },
  }),
  volumeattachments: () => ({ spec: { attacher: 'a', nodeName: 'a', source: { persistentVolumeName: 'a' } } }),
  widgets: () => ({ spec: { replicas: 1 } }),
};

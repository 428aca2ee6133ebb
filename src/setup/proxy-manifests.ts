/** What `init --proxy` writes for the cluster. */
import { BRIDGE_NAMESPACE } from '../kubernetes/model/exemptions.js';
import { toYaml } from './kubeconfig.js';
import { container, NAME, POD_UID, podSecurity, probes, RUN_FOLDER } from './manifests.js';
import { PKI } from './pki-paths.js';
import type { Files } from './write-files.js';

export interface ProxyManifestOptions {
  port: number;
  probePort: number;
  image?: string | undefined;
}

const ACCOUNT = 'proxy';
const PROXY = `${NAME}-proxy`;
const MOUNT = '/etc/kube-auth-bridge';
/** The files that reach the pods. The CA's key is not among them. */
const MOUNTED = ['bridge.yaml', 'tokens.csv', 'rules.yaml', PKI.proxy.cert, PKI.proxy.key];

export const PROXY_RULES = [
  { apiGroups: [''], resources: ['users', 'groups', 'serviceaccounts'], verbs: ['impersonate'] },
  // RBAC has no wildcard for userextras/KEY, and any key may come with a login.
  { apiGroups: ['authentication.k8s.io'], resources: ['*'], verbs: ['impersonate'] },
  { apiGroups: ['authentication.k8s.io'], resources: ['tokenreviews'], verbs: ['create'] },
  { apiGroups: ['authorization.k8s.io'], resources: ['subjectaccessreviews'], verbs: ['create'] },
];

function documents(...objects: object[]): string {
  return objects.map(toYaml).join('---\n');
}

function renderRbac(): string {
  const apiGroup = 'rbac.authorization.k8s.io';
  const rbac = { apiVersion: `${apiGroup}/v1`, metadata: { name: PROXY } };
  const account = { name: ACCOUNT, namespace: BRIDGE_NAMESPACE };
  return `# Whoever can read this account's token or run a pod in its namespace can become anyone.\n${documents(
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: BRIDGE_NAMESPACE } },
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: account },
    { kind: 'ClusterRole', ...rbac, rules: PROXY_RULES },
    {
      kind: 'ClusterRoleBinding',
      ...rbac,
      roleRef: { apiGroup, kind: 'ClusterRole', name: PROXY },
      subjects: [{ kind: 'ServiceAccount', ...account }],
    },
  )}`;
}

function renderDeployment(options: ProxyManifestOptions): string {
  const metadata = { name: PROXY, namespace: BRIDGE_NAMESPACE };
  const labels = { 'app.kubernetes.io/name': PROXY };
  const selector = { matchLabels: labels };
  const items = MOUNTED.map((path) => ({ key: path.replace('pki/', ''), path }));
  const pod = {
    serviceAccountName: ACCOUNT,
    securityContext: { ...podSecurity(POD_UID), fsGroup: POD_UID },
    topologySpreadConstraints: [
      {
        maxSkew: 1,
        topologyKey: 'kubernetes.io/hostname',
        whenUnsatisfiable: 'ScheduleAnyway',
        labelSelector: selector,
      },
    ],
    containers: [
      {
        ...container(options, 'bridge', ['serve', '--config', `${MOUNT}/bridge.yaml`], '1Gi'),
        ...probes(options.probePort),
        ports: [{ name: 'https', containerPort: options.port }],
        volumeMounts: [
          { name: 'config', mountPath: MOUNT, readOnly: true },
          { name: 'run', mountPath: `${MOUNT}/${RUN_FOLDER}` },
        ],
      },
    ],
    volumes: [
      { name: 'config', secret: { secretName: PROXY, items, defaultMode: 0o440 } },
      { name: 'run', emptyDir: {} },
    ],
  };
  // With "Local" the proxy sees each client's own address, which its limits and the audit log rely on.
  const service = {
    type: 'LoadBalancer',
    externalTrafficPolicy: 'Local',
    selector: labels,
    ports: [{ port: 443, targetPort: 'https' }],
  };
  return documents(
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata,
      spec: { replicas: 2, selector, template: { metadata: { labels }, spec: pod } },
    },
    { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata, spec: { maxUnavailable: 1, selector } },
    { apiVersion: 'v1', kind: 'Service', metadata, spec: service },
  );
}

export function proxyManifests(options: ProxyManifestOptions): Files {
  return {
    'proxy-rbac.yaml': renderRbac(),
    'proxy-deployment.yaml': renderDeployment(options),
    'kustomization.yaml': `# A further file needs a line here, and one under "items" in proxy-deployment.yaml.\n${toYaml(
      {
        resources: ['proxy-rbac.yaml', 'proxy-deployment.yaml'],
        // With a fixed name, an edit reaches the running pods, which reload it and keep their open streams.
        secretGenerator: [
          { name: PROXY, namespace: BRIDGE_NAMESPACE, files: MOUNTED, options: { disableNameSuffixHash: true } },
        ],
      },
    )}`,
  };
}

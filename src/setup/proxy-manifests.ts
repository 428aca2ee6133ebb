/** What `init --proxy` writes for the cluster. */
import type { ProxySettings } from '../config/schema.js';
import { BRIDGE_NAMESPACE } from '../kubernetes/model/exemptions.js';
import type { ControllerOwner } from './controllers.js';
import { keepAddedItems } from './keep-additions.js';
import { toYaml } from './kubeconfig.js';
import { container, POD_UID, podSecurity, probes, RUN_FOLDER } from './manifests.js';
import { DEPLOYMENT_FILE, KUSTOMIZATION_FILE, type ProxyFolder } from './proxy-folder.js';
import { describeSecret, FIRST_FILES, isProxySecret, PROXY, type ProxySecret } from './proxy-secret.js';
import type { Files } from './write-files.js';

export interface ProxyManifestOptions {
  port: number;
  probePort: number;
  image?: string | undefined;
}

/** What the manifests take from bridge.yaml, and from their own earlier version. */
export interface ProxyContents {
  secret: ProxySecret;
  /** The CRDs and RBAC of the controllers that it runs. */
  controllers: readonly object[];
  graceSeconds: number;
  present?: ProxyFolder;
}

export const RBAC_FILE = 'proxy-rbac.yaml';
export const MOUNT = '/etc/kube-auth-bridge';

const ACCOUNT = { name: 'proxy', namespace: BRIDGE_NAMESPACE };
const LABELS = { 'app.kubernetes.io/name': PROXY };
const WRITTEN_BY_INIT =
  '# init --update writes this from bridge.yaml. It keeps what you add, and resets a value that you change: use a patch for that.\n';

/** After its delay, a proxy that is stopping gives ordinary requests this long. */
const REQUESTS_GRACE_MS = 20_000;
/** For writing out the logs. */
const EXIT_SECONDS = 5;

export const CONTROLLER_OWNER: ControllerOwner = { prefix: PROXY, account: ACCOUNT };

const FIRST_CONTENTS: ProxyContents = {
  secret: describeSecret(
    FIRST_FILES.map((path) => ({ source: path, path })),
    [],
  ),
  controllers: [],
  graceSeconds: fitGracePeriod({ shutdownDelay: 5000 }),
};

export const PROXY_RULES = [
  { apiGroups: [''], resources: ['users', 'groups', 'serviceaccounts'], verbs: ['impersonate'] },
  // RBAC has no wildcard for userextras/KEY, and any key may come with a login.
  { apiGroups: ['authentication.k8s.io'], resources: ['*'], verbs: ['impersonate'] },
  { apiGroups: ['authentication.k8s.io'], resources: ['tokenreviews'], verbs: ['create'] },
  { apiGroups: ['authorization.k8s.io'], resources: ['subjectaccessreviews'], verbs: ['create'] },
];

/** How long the kubelet must wait after SIGTERM, in seconds. */
export function fitGracePeriod({ shutdownDelay, drain = 0 }: Pick<ProxySettings, 'shutdownDelay' | 'drain'>): number {
  return Math.ceil(Math.max(shutdownDelay + REQUESTS_GRACE_MS, drain) / 1000) + EXIT_SECONDS;
}

function documents(...objects: unknown[]): string {
  return objects.map(toYaml).join('---\n');
}

function renderRbac({ controllers }: ProxyContents): string {
  const apiGroup = 'rbac.authorization.k8s.io';
  const rbac = { apiVersion: `${apiGroup}/v1`, metadata: { name: PROXY } };
  return `# Whoever can read this account's token or run a pod in its namespace can become anyone.\n${documents(
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: BRIDGE_NAMESPACE } },
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: ACCOUNT },
    { kind: 'ClusterRole', ...rbac, rules: PROXY_RULES },
    {
      kind: 'ClusterRoleBinding',
      ...rbac,
      roleRef: { apiGroup, kind: 'ClusterRole', name: PROXY },
      subjects: [{ kind: 'ServiceAccount', ...ACCOUNT }],
    },
    ...controllers,
  )}`;
}

function renderDeployment(options: ProxyManifestOptions, { secret, graceSeconds, present }: ProxyContents): string {
  const metadata = { name: PROXY, namespace: BRIDGE_NAMESPACE };
  const selector = { matchLabels: LABELS };
  const pod = {
    serviceAccountName: ACCOUNT.name,
    terminationGracePeriodSeconds: graceSeconds,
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
        ...probes(options.probePort, '/readyz/serving'),
        ports: [{ name: 'https', containerPort: options.port }],
        volumeMounts: [
          { name: 'config', mountPath: MOUNT, readOnly: true },
          { name: 'run', mountPath: `${MOUNT}/${RUN_FOLDER}` },
        ],
      },
    ],
    volumes: [
      { name: 'config', secret: { secretName: secret.name, items: secret.items, defaultMode: 0o440 } },
      { name: 'run', emptyDir: {} },
    ],
  };
  // With "Local" the proxy sees each client's own address, which its limits and the audit log rely on.
  const service = {
    type: 'LoadBalancer',
    externalTrafficPolicy: 'Local',
    selector: LABELS,
    ports: [{ port: 443, targetPort: 'https' }],
  };
  const objects = [
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata,
      spec: { replicas: 2, selector, template: { metadata: { labels: LABELS }, spec: pod } },
    },
    { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata, spec: { maxUnavailable: 1, selector } },
    { apiVersion: 'v1', kind: 'Service', metadata, spec: service },
  ];
  return WRITTEN_BY_INIT + documents(...keepAddedItems(objects, present?.objects ?? []));
}

function renderKustomization({ secret, present }: ProxyContents): string {
  const { resources = [], secretGenerator = [], ...added } = present?.kustomization ?? {};
  const generator = {
    name: secret.name,
    namespace: BRIDGE_NAMESPACE,
    files: secret.files,
    options: { disableNameSuffixHash: true, labels: LABELS },
  };
  return `${WRITTEN_BY_INIT}${toYaml({
    resources: [...new Set([RBAC_FILE, DEPLOYMENT_FILE, ...resources])],
    secretGenerator: [generator, ...secretGenerator.filter(({ name }) => !isProxySecret(name))],
    ...added,
  })}`;
}

export function proxyManifests(options: ProxyManifestOptions, contents: ProxyContents = FIRST_CONTENTS): Files {
  return {
    [RBAC_FILE]: renderRbac(contents),
    [DEPLOYMENT_FILE]: renderDeployment(options, contents),
    [KUSTOMIZATION_FILE]: renderKustomization(contents),
  };
}

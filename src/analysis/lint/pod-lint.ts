/** Whether a pod's ports, volumes, grace period and rights fit its bridge.yaml. */
import type { Config } from '../../config/load.js';
import { ACCESS_GROUP, LOCKS, REQUESTS } from '../../kubernetes/model/access-objects.js';
import { findAmong } from '../../kubernetes/model/rbac.js';
import { resourceAttributes } from '../../kubernetes/model/target.js';
import { type Address, formatAddress, isLoopback } from '../../net/address.js';
import type { ControllerName } from '../../plugins/builtin.js';
import { listPodControllers } from '../../setup/controllers.js';
import { fitGracePeriod } from '../../setup/proxy-manifests.js';
import { ExplainedError } from '../../support/errors.js';
import type { Findings } from '../../support/findings.js';
import { buildRbac } from '../cluster/cluster-model.js';
import { ClusterObjects } from '../cluster/cluster-objects.js';
import type { Manifest } from '../cluster/manifests.js';
import { findMount, type Mount } from './pod-mounts.js';
import type { BridgePod } from './pod-objects.js';

const DEFAULT_GRACE_SECONDS = 30;

/** What each controller has to list before its plugin is ready. */
const WATCHED: Record<ControllerName, Parameters<typeof resourceAttributes>[0]> = {
  'aws-auth': { resource: 'configmaps', namespace: 'kube-system', name: 'aws-auth' },
  cedar: { apiGroup: 'cedar.k8s.aws', resource: 'policies' },
  'csr-signer': { apiGroup: 'certificates.k8s.io', resource: 'certificatesigningrequests' },
  grants: { apiGroup: ACCESS_GROUP, resource: REQUESTS.plural },
  locks: { apiGroup: ACCESS_GROUP, resource: LOCKS.plural },
  'iam-identity-mapping': { apiGroup: 'iamauthenticator.k8s.aws', resource: 'iamidentitymappings' },
};

export interface DeployedPod {
  pod: BridgePod;
  mounts: readonly Mount[];
  /** The container's name for a path in the loaded configuration. */
  toPodPath: (path: string) => string;
}

function* findPortFaults({ title, spec, container }: BridgePod, { proxy, probes }: Config): Generator<string> {
  for (const [key, address] of Object.entries({ proxy: proxy?.listen, probes: probes?.listen })) {
    if (address && isLoopback(address.host) && !spec.hostNetwork) {
      const anywhere = formatAddress({ host: '::', port: address.port });
      yield `${key}.listen is on loopback, where nothing outside the pod can reach it; write "${anywhere}"`;
    }
  }
  const { ports, startupProbe, livenessProbe, readinessProbe } = container;
  if (proxy && ports.length > 0 && !ports.some(({ containerPort }) => containerPort === proxy.listen.port))
    yield `proxy.listen has the port ${proxy.listen.port}, which ${title} does not expose; make them agree, as with init --update --port`;
  const probed = [startupProbe, livenessProbe, readinessProbe]
    .flatMap((probe) => probe?.httpGet?.port ?? [])
    .map((port) => ports.find(({ name }) => name === port)?.containerPort ?? port)
    .find((port) => port !== probes?.listen.port);
  if (probed !== undefined)
    yield `${title} is probed on port ${probed}, which is not that of probes.listen; make them agree, as with init --update --probe-port`;
}

function* findUnwritable({ pod, mounts, toPodPath }: DeployedPod, config: Config): Generator<string> {
  const written = {
    'decisionLog.file': config.decisionLog?.file,
    'proxy.auditLog.file': config.proxy?.auditLog?.file,
    'admin.socket': config.admin?.socket.path,
  };
  for (const [key, file] of Object.entries(written)) {
    if (file === undefined || file === '-') continue;
    const path = toPodPath(file);
    if (findMount(mounts, path)?.isWritable ?? !pod.container.securityContext?.readOnlyRootFilesystem) continue;
    yield `${key}: ${pod.title} cannot write ${path}; put it in a writable volume, such as run/ in a folder of init`;
  }
}

/** Running pods would wait for such a plugin for ever, and keep the old policy meanwhile. */
function* findUnservedEndpoints({ pod, mounts, toPodPath }: DeployedPod, { plugins }: Config): Generator<string> {
  const { spec, title } = pod;
  const isAlone = !spec.hostNetwork && spec.containers.length + spec.initContainers.length === 1;
  const isUnserved = (address: Address): boolean =>
    'path' in address ? !findMount(mounts, toPodPath(address.path))?.isOpaque : isAlone && isLoopback(address.host);
  for (const [name, { endpoint }] of plugins) {
    const [first] = endpoint ?? [];
    if (!first || !endpoint?.every(isUnserved)) continue;
    const shown = 'path' in first ? toPodPath(first.path) : formatAddress(first);
    yield `plugin "${name}": no other container of ${title} could listen at ${shown}; add its sidecar, and put a socket in a volume that both mount`;
  }
}

/** Helm replaces a list whole, so a second file of values easily drops an entry. */
function* findUnaskedPlugins({ plugins, authentication = [], authorization = [], signing }: Config): Generator<string> {
  const entries = [...authentication, ...authentication.flatMap(({ enrich }) => enrich), ...authorization, ...signing];
  const asked = new Set(entries.map(({ plugin }) => plugin));
  for (const name of plugins.keys()) {
    if (!asked.has(name))
      yield `plugin "${name}" has no entry in any chain, so it is not in force; add one, or remove it`;
  }
}

export function lintPod(deployed: DeployedPod, config: Config, findings: Findings): void {
  const { pod } = deployed;
  findings.errors.push(
    ...findPortFaults(pod, config),
    ...findUnwritable(deployed, config),
    ...findUnservedEndpoints(deployed, config),
  );
  findings.warnings.push(...findUnaskedPlugins(config));
  const given = pod.spec.terminationGracePeriodSeconds ?? DEFAULT_GRACE_SECONDS;
  const needed = config.proxy ? fitGracePeriod(config.proxy) : 0;
  if (given < needed) {
    findings.warnings.push(
      `${pod.title} is killed ${given} s after SIGTERM, before the proxy has drained; set terminationGracePeriodSeconds to ${needed}, as init --update does`,
    );
  }
}

/** The controllers that the pod runs, and whose objects the manifests do not let it watch. */
export async function findControllersWithoutRights(
  { namespace, spec }: BridgePod,
  manifests: readonly Manifest[],
  config: Config,
): Promise<ControllerName[]> {
  const controllers = await listPodControllers(config).catch((error: unknown) => {
    // The plugin's own check reports a file that is absent or does not load.
    if (error instanceof ExplainedError) return [];
    throw error;
  });
  if (controllers.length === 0) return [];
  const objects = new ClusterObjects(namespace || 'default');
  for (const manifest of manifests) objects.apply(manifest);
  const name = spec.serviceAccountName ?? 'default';
  const grants = buildRbac(objects).grantsOf({ kind: 'ServiceAccount', name, namespace: objects.defaultNamespace });
  const may = (verb: string, controller: ControllerName): boolean =>
    findAmong(grants, { resource: resourceAttributes({ ...WATCHED[controller], verb }) }) !== undefined;
  return controllers.filter((controller) => !may('list', controller) || !may('watch', controller));
}

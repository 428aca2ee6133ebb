/** The static pod and the kubeadm pieces, for `init` and for deploy/ alike. */
import { join } from 'node:path';
import { OLDEST_MINOR } from '../kubernetes/model/versions.js';
import { packageVersion } from '../support/package-files.js';
import { apiserverArguments, type ApiserverOptions } from './apiserver-config.js';
import { toYaml } from './kubeconfig.js';
import type { Files } from './write-files.js';

export interface ManifestOptions extends ApiserverOptions {
  probePort: number;
  /** The user that the pod runs as. */
  uid: number;
  image?: string | undefined;
}

export const POD_UID = 65532;
/** Holds the CA's key, and is covered by an empty volume in every pod. */
export const PRIVATE_FOLDER = 'private';
/** The one folder that the bridge writes to. */
export const RUN_FOLDER = 'run';

export const NAME = 'kube-auth-bridge';
const SOCKETS = { name: 'plugin-sockets', mountPath: '/run/kube-auth-bridge' };
const MASK = { name: `${NAME}-no-ca-key`, emptyDir: {} };

/** Under the tag "latest" the kubelet would ask the registry at every start, and the control plane would wait for it. */
const NO_NEEDLESS_PULL = { imagePullPolicy: 'IfNotPresent' };

function maskMount(dir: string): object {
  return { name: MASK.name, mountPath: join(dir, PRIVATE_FOLDER), readOnly: true };
}

export function container(
  { image }: Pick<ManifestOptions, 'image'>,
  name: string,
  args: readonly string[],
  memory: string,
): object {
  return {
    name,
    image: image ?? `localhost/${NAME}:${packageVersion()}`,
    command: ['node', '/app/dist/src/cli/main.js', ...args],
    // No CPU limit: throttling would add its pauses to every request to the cluster.
    resources: { requests: { cpu: '100m', memory: '192Mi' }, limits: { memory } },
    securityContext: { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
  };
}

export function podSecurity(uid: number): object {
  return { runAsNonRoot: true, runAsUser: uid, runAsGroup: uid, seccompProfile: { type: 'RuntimeDefault' } };
}

/** `host` is for a pod on the host's network, whose probe port is on loopback. */
export function probes(port: number, readinessPath: string, host?: string): object {
  const probe = (path: string, periodSeconds: number, failureThreshold: number): object => ({
    httpGet: { host, port, path },
    periodSeconds,
    timeoutSeconds: 5,
    failureThreshold,
  });
  return {
    startupProbe: probe('/livez', 1, 120),
    livenessProbe: probe('/livez', 10, 6),
    readinessProbe: probe(readinessPath, 2, 2),
  };
}

/** With `examplePlugin`, a second container serves the static plugin on a shared socket. */
export function renderStaticPod(options: ManifestOptions, examplePlugin: boolean = false): string {
  const { dir, probePort, uid } = options;
  const bridge = {
    ...container(options, 'bridge', ['serve', '--config', join(dir, 'bridge.yaml')], '1Gi'),
    ...NO_NEEDLESS_PULL,
    ...probes(probePort, '/readyz', '127.0.0.1'),
    // Whole folders, because a mounted file would not follow an editor's rename.
    volumeMounts: [
      { name: 'config', mountPath: dir, readOnly: true },
      maskMount(dir),
      { name: 'run', mountPath: join(dir, RUN_FOLDER) },
      SOCKETS,
    ],
  };
  const serveExample = [
    'plugin',
    'serve',
    'static',
    '--config',
    '/etc/plugin/config.yaml',
    '--listen',
    `unix://${SOCKETS.mountPath}/example.sock`,
  ];
  const plugin = {
    ...container(options, 'example-plugin', serveExample, '256Mi'),
    ...NO_NEEDLESS_PULL,
    volumeMounts: [{ name: 'example-plugin', mountPath: '/etc/plugin', readOnly: true }, SOCKETS],
  };
  const hostFolder = (name: string, path: string): object => ({ name, hostPath: { path, type: 'Directory' } });
  return toYaml({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: NAME, namespace: 'kube-system', labels: { component: NAME, tier: 'control-plane' } },
    spec: {
      hostNetwork: true,
      priorityClassName: 'system-node-critical',
      // The kubelet reads this number itself; a class means nothing to it without an apiserver.
      priority: 2000001000,
      automountServiceAccountToken: false,
      securityContext: podSecurity(uid),
      containers: examplePlugin ? [bridge, plugin] : [bridge],
      volumes: [
        hostFolder('config', dir),
        MASK,
        hostFolder('run', join(dir, RUN_FOLDER)),
        { name: SOCKETS.name, emptyDir: {} },
        ...(examplePlugin ? [hostFolder('example-plugin', join(dir, 'example-plugin'))] : []),
      ],
    },
  });
}

export function kubeadmFiles(options: ApiserverOptions): Files {
  const { dir, kubernetesMinor = OLDEST_MINOR } = options;
  const args = apiserverArguments(options);
  const isBeta4 = kubernetesMinor >= 31;
  const configuration = {
    apiVersion: `kubeadm.k8s.io/${isBeta4 ? 'v1beta4' : 'v1beta3'}`,
    kind: 'ClusterConfiguration',
    apiServer: {
      extraArgs: isBeta4 ? args : Object.fromEntries(args.map(({ name, value }) => [name, value])),
      extraVolumes: [{ name: NAME, hostPath: dir, mountPath: dir, readOnly: true, pathType: 'Directory' }],
    },
  };
  const patch = { spec: { containers: [{ name: 'kube-apiserver', volumeMounts: [maskMount(dir)] }], volumes: [MASK] } };
  return {
    'kubeadm/cluster-configuration.yaml': `# Merge "apiServer" into your cluster's own ClusterConfiguration.\n${toYaml(configuration)}`,
    'kubeadm/patches/kube-apiserver+strategic.yaml': `# Hides the key of the bridge's CA from the apiserver.\n${toYaml(patch)}`,
  };
}

import { chmod, chown, mkdir, rm, stat, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { formatAddress, isLoopback } from '../net/address.js';
import { apiserverArguments, type ApiserverOptions, renderAuthorizationConfig } from './apiserver-config.js';
import { APISERVER_FILE, type ApiserverFile } from './apiserver-file.js';
import { renderKubeconfig } from './kubeconfig.js';
import { kubeadmFiles, POD_UID, PRIVATE_FOLDER, renderStaticPod, RUN_FOLDER } from './manifests.js';
import { pathsOfKeyPair, PKI } from './pki-paths.js';
import { createCa, issueLeaf, type KeyPair } from './pki.js';
import { type ProxyContents, proxyManifests } from './proxy-manifests.js';
import { type InitSettings, renderSettings, SETTINGS_FILE } from './settings.js';
import { type Files, refuseToOverwrite, writeFiles } from './write-files.js';

export interface InitOptions extends ApiserverOptions {
  /** The apiserver calls the first. */
  hosts: readonly [string, ...string[]];
  port: number;
  probePort: number;
  force: boolean;
  image?: string | undefined;
}

export type ProxyInitOptions = Pick<InitOptions, 'dir' | 'hosts' | 'port' | 'probePort' | 'force' | 'image'>;

export const SERVER_NAME = 'kube-auth-bridge';
export const APISERVER_NAME = 'kube-apiserver';

const FIRST_PLUGINS = `admin: { socket: ${RUN_FOLDER}/admin.sock }
decisionLog: { file: "-", include: refusals }
plugins:
  local: { builtin: static, config: { tokens: tokens.csv, rules: rules.yaml } }
authentication:
  - { plugin: local }
`;

function renderProxyConfig({ port, probePort }: ProxyInitOptions): string {
  return `version: 1
proxy:
  listen: "[::]:${port}"
  tls: { cert: ${PKI.proxy.cert}, key: ${PKI.proxy.key} }
  # Outside a pod, add: kubeconfig: upstream.kubeconfig
  shutdownDelay: 5s
  auditLog: { file: "-" }
probes: { listen: "[::]:${probePort}" }
${FIRST_PLUGINS}authorization:
  - { plugin: local, may: [deny] }
`;
}

function renderBridgeConfig({ hosts: [host], port, probePort }: InitOptions): string {
  const listenHost =
    host === 'localhost' ? '127.0.0.1' : isLoopback(host) ? host : host.includes(':') ? '::' : '0.0.0.0';
  return `version: 1
server:
  listen: ${JSON.stringify(formatAddress({ host: listenHost, port }))}
  tls: { cert: ${PKI.server.cert}, key: ${PKI.server.key}, clientCA: ${PKI.ca.cert} }
probes: { listen: "127.0.0.1:${probePort}" }
${FIRST_PLUGINS}authorization:
  - { plugin: local }
`;
}

const RULES = `# Rules of the static plugin. A deny beats every allow, RBAC's too. For example:
#
# rules:
#   - effect: deny
#     groups: [contractors]
#     actions: [read, write]
#     apiGroups: [""]
#     resources: [secrets]
#     reason: contractors may not touch secrets
rules: []
`;

export function keyPairFiles(name: string, { cert, key }: KeyPair): Files {
  const paths = pathsOfKeyPair(name);
  return { [paths.cert]: cert, [paths.key]: key };
}

/** Root hands the bridge's secrets to the pod's user. Anyone else keeps them, and the pod runs as that user. */
function podUid(): number {
  return process.getuid?.() || POD_UID;
}

/** Writes the files with those that every folder has. `serverKey` is among the files. */
async function createFolder(
  { dir, force }: ProxyInitOptions,
  ca: KeyPair,
  serverKey: string,
  own: Files,
): Promise<void> {
  const files = {
    'tokens.csv': '',
    'rules.yaml': RULES,
    [PKI.ca.cert]: ca.cert,
    [`${PRIVATE_FOLDER}/ca.key`]: ca.key,
    ...own,
  };
  const advice =
    'pass --update to change settings, --renew for new certificates, or --force to replace it all, the CA included';
  if (!force) refuseToOverwrite(dir, [...Object.keys(files), PKI.ca.key], advice);
  await writeFiles(dir, files);
  // The pod's user has to enter the folder. Each secret in it has a mode of its own.
  if (process.getuid?.() === 0) await chmod(dir, (await stat(dir)).mode | 0o011);
  await rm(join(dir, PKI.ca.key), { force: true });
  await symlink(`../${PRIVATE_FOLDER}/ca.key`, join(dir, PKI.ca.key));
  await mkdir(join(dir, RUN_FOLDER), { recursive: true, mode: 0o700 });
  for (const name of [serverKey, 'tokens.csv', RUN_FOLDER]) await chown(join(dir, name), podUid(), -1);
}

/** Writes all that the proxy needs to run in a cluster. */
export async function initProxy(options: ProxyInitOptions): Promise<void> {
  const ca = await createCa('kube-auth-bridge CA');
  await createFolder(options, ca, PKI.proxy.key, {
    'bridge.yaml': renderProxyConfig(options),
    ...keyPairFiles('proxy', await issueLeaf(ca, { commonName: SERVER_NAME, hosts: options.hosts })),
    ...derivedProxyFiles({
      ...options,
      host: options.hosts[0],
      uid: POD_UID,
      proxy: true,
      narrow: false,
      cacheTtlMs: 0,
      exempt: { namespaces: [], users: [] },
    }),
  });
}

/** The proxy's files that `init --update` writes again. */
export function derivedProxyFiles(settings: Omit<InitSettings, 'version'>, contents?: ProxyContents): Files {
  return { [SETTINGS_FILE]: renderSettings(settings), ...proxyManifests(settings, contents) };
}

/** The webhooks' files that follow from the settings alone, and that `init --update` therefore writes again. */
export function derivedFiles(
  dir: string,
  settings: Omit<InitSettings, 'version'>,
  narrowing?: string,
  kept?: ApiserverFile,
): Files {
  const options = { ...settings, dir };
  const webhookKubeconfig = (path: string): string =>
    renderKubeconfig({
      server: `https://${formatAddress(settings)}${path}`,
      caFile: join(dir, PKI.ca.cert),
      user: { certFile: join(dir, PKI.apiserver.cert), keyFile: join(dir, PKI.apiserver.key) },
    });
  return {
    [SETTINGS_FILE]: renderSettings(settings),
    'authn-webhook.kubeconfig': webhookKubeconfig('/authenticate'),
    'authz-webhook.kubeconfig': webhookKubeconfig('/authorize'),
    [APISERVER_FILE]: renderAuthorizationConfig(options, narrowing, kept),
    'static-pod.yaml': renderStaticPod(options),
    ...kubeadmFiles(options),
  };
}

export function apiserverFlags(options: ApiserverOptions): string[] {
  return apiserverArguments(options).map(({ name, value }) => `--${name}=${value}`);
}

/** Writes all that a first start needs, and returns the apiserver's flags. */
export async function init(options: InitOptions): Promise<string[]> {
  const { dir, hosts } = options;
  const ca = await createCa('kube-auth-bridge CA');
  await createFolder(options, ca, PKI.server.key, {
    'bridge.yaml': renderBridgeConfig(options),
    ...keyPairFiles('server', await issueLeaf(ca, { commonName: SERVER_NAME, hosts })),
    ...keyPairFiles('apiserver', await issueLeaf(ca, { commonName: APISERVER_NAME })),
    ...derivedFiles(dir, { ...options, host: hosts[0], uid: podUid(), proxy: false, narrow: false }),
  });
  return apiserverFlags(options);
}

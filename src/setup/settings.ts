/** What `init` was told, which it stores so that `init --update` and `check` know. */
import { join } from 'node:path';
import * as z from 'zod';
import { readOptionalText, readText } from '../files/read.js';
import { YamlFile } from '../files/yaml-file.js';
import { FIRST_WITH_CACHE_SWITCHES, FIRST_WITH_V1 } from '../kubernetes/model/versions.js';
import { hostOf, portOf } from '../net/address.js';
import { parseDurationMs } from '../support/duration.js';
import { APISERVER_FILE, readApiserverFile } from './apiserver-file.js';

export const SETTINGS_FILE = 'init-settings.json';

const settingsSchema = z.object({
  version: z.literal(1, 'must be 1; a newer release wrote this file'),
  proxy: z.boolean().default(false),
  /** The name by which the apiserver calls the bridge. */
  host: z.string(),
  port: z.int(),
  probePort: z.int(),
  cacheTtlMs: z.number().default(0),
  kubernetesMinor: z.int().optional(),
  exempt: z
    .object({ namespaces: z.array(z.string()).readonly(), users: z.array(z.string()).readonly() })
    .default({ namespaces: [], users: [] }),
  /** The user that the pod runs as. */
  uid: z.int(),
  image: z.string().optional(),
  narrow: z.boolean().default(false),
  /** The files that the proxy's bridge.yaml needed at the last update. */
  files: z.array(z.string()).optional(),
});

export type InitSettings = z.output<typeof settingsSchema>;

export function renderSettings(settings: Omit<z.input<typeof settingsSchema>, 'version'>): string {
  return `${JSON.stringify(settingsSchema.parse({ ...settings, version: 1 }), null, 2)}\n`;
}

/** Undefined for a folder of release 0.1.0, which stored none. */
export async function readSettings(dir: string): Promise<InitSettings | undefined> {
  const file = join(dir, SETTINGS_FILE);
  const text = await readOptionalText(file);
  return text === undefined ? undefined : new YamlFile(file, text).parse(settingsSchema);
}

const kubeconfigSchema = z.object({ clusters: z.tuple([z.object({ cluster: z.object({ server: z.url() }) })]) });
const bridgeContainer = z.object({
  image: z.string(),
  livenessProbe: z.object({ httpGet: z.object({ port: z.int() }) }),
});
const podSchema = z.object({
  spec: z.object({
    securityContext: z.object({ runAsUser: z.int() }),
    containers: z.tuple([bridgeContainer], z.unknown()),
  }),
});

/** Works the settings out from the files that `init` derived from them. The version is the oldest that reads those files. */
export async function recoverSettings(dir: string): Promise<InitSettings> {
  const { apiVersion, webhook, exempt } = await readApiserverFile(join(dir, APISERVER_FILE));
  const read = async <T>(name: string, schema: z.ZodType<T>): Promise<T> =>
    new YamlFile(join(dir, name), await readText(join(dir, name))).parse(schema);
  const server = new URL((await read('authn-webhook.kubeconfig', kubeconfigSchema)).clusters[0].cluster.server);
  const { securityContext, containers } = (await read('static-pod.yaml', podSchema)).spec;
  const kubeadm = await readOptionalText(join(dir, 'kubeadm/cluster-configuration.yaml'));
  const isUncached = webhook.cacheAuthorizedRequests === false;
  const withV1beta1 = kubeadm?.includes('kubeadm.k8s.io/v1beta4') ? 31 : 30;
  return {
    version: 1,
    proxy: false,
    host: hostOf(server),
    port: portOf(server),
    probePort: containers[0].livenessProbe.httpGet.port,
    // "1ms" is how a TTL of 0 is written for an apiserver that cannot turn its cache off.
    cacheTtlMs:
      isUncached || webhook.authorizedTTL === '1ms' ? 0 : (parseDurationMs(webhook.authorizedTTL ?? '5m') ?? 0),
    kubernetesMinor: isUncached ? FIRST_WITH_CACHE_SWITCHES : apiVersion.endsWith('/v1') ? FIRST_WITH_V1 : withV1beta1,
    exempt,
    uid: securityContext.runAsUser,
    // The default image follows the release.
    image: containers[0].image.startsWith('localhost/kube-auth-bridge:') ? undefined : containers[0].image,
    narrow: false,
  };
}

/** Finds the containers that run `serve` among a set of manifests. */
import { posix } from 'node:path';
import * as z from 'zod';
import { toDotPath } from 'zod/v4/core';
import { UserError } from '../../support/errors.js';
import { cleanText } from '../../support/text.js';
import type { Manifest } from '../cluster/manifests.js';
import { objectAt } from '../logs/entry.js';

/** Go reads null as an empty list, and Helm often renders one. */
function listOf<Item extends z.ZodType>(item: Item): z.ZodType<z.output<Item>[]> {
  return z
    .array(item)
    .nullish()
    .transform((items) => items ?? []);
}

const probe = z.object({ httpGet: z.object({ port: z.union([z.int(), z.string()]) }).nullish() }).nullish();
const containerSchema = z.object({
  name: z.string(),
  image: z.string().nullish(),
  command: listOf(z.string()),
  args: listOf(z.string()),
  workingDir: z.string().nullish(),
  ports: listOf(z.object({ name: z.string().nullish(), containerPort: z.int() })),
  volumeMounts: listOf(
    z.object({
      name: z.string(),
      mountPath: z.string(),
      subPath: z.string().nullish(),
      readOnly: z.boolean().nullish(),
    }),
  ),
  securityContext: z.object({ readOnlyRootFilesystem: z.boolean().nullish() }).nullish(),
  startupProbe: probe,
  livenessProbe: probe,
  readinessProbe: probe,
});

const projection = z.object({
  name: z.string().nullish(),
  secretName: z.string().nullish(),
  items: listOf(z.object({ key: z.string(), path: z.string() })),
  optional: z.boolean().nullish(),
});
const sourceSchema = z.object({ configMap: projection.nullish(), secret: projection.nullish() });
const volumeSchema = sourceSchema.extend({
  name: z.string(),
  emptyDir: z.object({}).nullish(),
  projected: z.object({ sources: listOf(sourceSchema) }).nullish(),
});

const specSchema = z.object({
  serviceAccountName: z.string().nullish(),
  hostNetwork: z.boolean().nullish(),
  terminationGracePeriodSeconds: z.int().nullish(),
  containers: listOf(containerSchema),
  initContainers: listOf(containerSchema),
  volumes: listOf(volumeSchema),
});

const WORKLOADS: readonly unknown[] = ['Deployment', 'StatefulSet', 'DaemonSet', 'ReplicaSet'];
/** The image's own working folder. */
const WORKING_FOLDER = '/app';

export type Container = z.output<typeof containerSchema>;
export type VolumeSource = z.output<typeof sourceSchema>;

export interface BridgePod {
  /** As in `Deployment "sso-proxy"`. */
  title: string;
  /** Empty if the manifests leave it to kubectl. */
  namespace: string;
  spec: z.output<typeof specSchema>;
  container: Container;
  /** Where the container finds bridge.yaml. */
  configPath: string;
}

export function describeManifest({ object }: Manifest): string {
  return cleanText(`${String(object.kind)} ${JSON.stringify(objectAt(object, 'metadata').name ?? '')}`);
}

export function namespaceOf({ object }: Manifest): string {
  const { namespace } = objectAt(object, 'metadata');
  return typeof namespace === 'string' ? namespace : '';
}

export function parsePart<Part>(schema: z.ZodType<Part>, part: unknown, manifest: Manifest): Part {
  const result = schema.safeParse(part);
  if (result.success) return result.data;
  const problems = result.error.issues.slice(0, 3).map(({ path, message }) => `${toDotPath(path)}: ${message}`);
  throw new UserError(`the apiserver would refuse ${describeManifest(manifest)}: ${cleanText(problems.join('; '))}`);
}

/** Other programs in the same manifests may have a `serve --config` too. */
function isBridge({ name, image, command }: Container): boolean {
  return name === 'bridge' || [image ?? '', ...command].some((text) => /kube-auth-bridge|\/cli\/main\.js$/.test(text));
}

function findConfigPath({ command, args, workingDir }: Container): string | undefined {
  const words = [...command, ...args].flatMap((word) => word.split(/(?<=^--config)=/));
  const serveAt = words.indexOf('serve');
  if (serveAt < 0 || words[serveAt - 1] === 'plugin') return undefined;
  const flagAt = words.findLastIndex((word) => word === '--config' || word === '-c');
  const path = flagAt > serveAt ? words[flagAt + 1] : undefined;
  return path && posix.resolve('/', workingDir || WORKING_FOLDER, path);
}

export function findBridgePods(manifests: readonly Manifest[]): BridgePod[] {
  return manifests.flatMap((manifest) => {
    const { object } = manifest;
    if (object.kind !== 'Pod' && !WORKLOADS.includes(object.kind)) return [];
    const pod = object.kind === 'Pod' ? object : objectAt(objectAt(object, 'spec'), 'template');
    const spec = parsePart(specSchema, objectAt(pod, 'spec'), manifest);
    return spec.containers.filter(isBridge).flatMap((container) => {
      const configPath = findConfigPath(container);
      const title = describeManifest(manifest);
      return configPath ? [{ title, namespace: namespaceOf(manifest), spec, container, configPath }] : [];
    });
  });
}

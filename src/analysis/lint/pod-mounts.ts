/** What a kubelet would put into a container, from the ConfigMaps and Secrets among the manifests. */
import { posix } from 'node:path';
import * as z from 'zod';
import { isWithin } from '../../setup/needed-files.js';
import { UserError } from '../../support/errors.js';
import type { Manifest } from '../cluster/manifests.js';
import { objectAt } from '../logs/entry.js';
import { type BridgePod, describeManifest, namespaceOf, parsePart, type VolumeSource } from './pod-objects.js';

/** The apiserver's limit for the data of one ConfigMap or Secret. */
const MAX_OBJECT_BYTES = 1024 * 1024;
/** What is in these comes from the image, or is added when the pod is admitted, so no manifest shows it. */
const PROVIDED_FOLDERS = ['/app', '/usr', '/opt', '/etc/ssl', '/etc/pki', '/var/run/secrets', '/vault/secrets'];

export interface Mount {
  path: string;
  /** By their paths in the container. */
  files: Map<string, Buffer>;
  /** Whether it can hold files that the manifests do not show. */
  isOpaque: boolean;
  isWritable: boolean;
  /** Whether another container mounts the same volume. */
  isShared: boolean;
  /** The kubelet never updates what is mounted with a subPath. */
  isFrozen: boolean;
}

export function assertFitsObject(what: string, bytes: number): void {
  if (bytes <= MAX_OBJECT_BYTES) return;
  throw new UserError(
    `${what} has ${bytes} bytes, and the apiserver takes ${MAX_OBJECT_BYTES}; move policy to a volume of its own, or to Cedar's Policy objects`,
  );
}

const entriesSchema = z.array(z.tuple([z.string(), z.string().nullable()]));

function readData(manifest: Manifest): Map<string, Buffer> {
  const { object } = manifest;
  const fields: [string, BufferEncoding][] =
    object.kind === 'Secret'
      ? [
          ['data', 'base64'],
          ['stringData', 'utf8'],
        ]
      : [
          ['data', 'utf8'],
          ['binaryData', 'base64'],
        ];
  const data = new Map<string, Buffer>();
  for (const [field, encoding] of fields) {
    for (const [key, text] of parsePart(entriesSchema, Object.entries(objectAt(object, field)), manifest))
      data.set(key, Buffer.from(text ?? '', encoding));
  }
  const bytes = [...data.values()].reduce((sum, content) => sum + content.length, 0);
  assertFitsObject(describeManifest(manifest), bytes);
  return data;
}

/** By their paths in the volume. Undefined if the manifests do not hold the source. */
function project(
  { configMap, secret }: VolumeSource,
  pod: BridgePod,
  manifests: readonly Manifest[],
): [string, Buffer][] | undefined {
  const source = configMap ?? secret;
  const found = manifests.findLast((manifest) => {
    const { object } = manifest;
    const namespace = namespaceOf(manifest);
    return (
      object.kind === (configMap ? 'ConfigMap' : 'Secret') &&
      objectAt(object, 'metadata').name === (source?.secretName ?? source?.name) &&
      (namespace === pod.namespace || namespace === '' || pod.namespace === '')
    );
  });
  if (!source || !found) return undefined;
  const data = readData(found);
  if (source.items.length === 0) return [...data];
  return source.items.flatMap(({ key, path }): [string, Buffer][] => {
    const content = data.get(key);
    if (content) return [[path, content]];
    if (source.optional) return [];
    throw new UserError(
      `${pod.title} mounts the key ${JSON.stringify(key)}, which ${describeManifest(found)} lacks, so its pods cannot start; add the key or remove the item`,
    );
  });
}

function readMount(
  { name, mountPath, subPath, readOnly }: BridgePod['container']['volumeMounts'][number],
  pod: BridgePod,
  manifests: readonly Manifest[],
): Mount {
  const { spec, container, title } = pod;
  const volume = spec.volumes.find((candidate) => candidate.name === name);
  if (!volume) throw new UserError(`${title} mounts the volume ${JSON.stringify(name)}, which it lacks; add it`);
  const isShared = [...spec.containers, ...spec.initContainers].some(
    (other) => other !== container && other.volumeMounts.some((mount) => mount.name === name),
  );
  const projected = (volume.projected?.sources ?? [volume]).map((source) => project(source, pod, manifests));
  const path = posix.resolve('/', mountPath);
  const files = new Map<string, Buffer>();
  for (const [inVolume, content] of projected.flatMap((entries) => entries ?? [])) {
    if (inVolume.startsWith('/') || inVolume.startsWith('..') || inVolume.split('/').includes('..'))
      throw new UserError(
        `${title}: a volume cannot have the path ${JSON.stringify(inVolume)}; write one with no ".."`,
      );
    if (isWithin(subPath || '.', inVolume))
      files.set(posix.join(path, posix.relative(subPath || '.', inVolume)), content);
  }
  const isFromObjects = Boolean(volume.configMap ?? volume.secret ?? volume.projected);
  return {
    path,
    files,
    isOpaque: volume.emptyDir ? isShared : projected.includes(undefined),
    isWritable: !readOnly && !isFromObjects,
    isShared,
    isFrozen: isFromObjects && Boolean(subPath),
  };
}

/** Outer mounts come before those within them. */
export function listMounts(pod: BridgePod, manifests: readonly Manifest[]): Mount[] {
  const provided = PROVIDED_FOLDERS.map((path): Mount => ({
    path,
    files: new Map(),
    isOpaque: true,
    isWritable: false,
    isShared: false,
    isFrozen: false,
  }));
  const own = pod.container.volumeMounts.map((mount) => readMount(mount, pod, manifests));
  return [...provided, ...own].sort((one, other) => one.path.length - other.path.length);
}

/** The innermost, which hides the others. */
export function findMount(mounts: readonly Mount[], path: string): Mount | undefined {
  return mounts.findLast((mount) => isWithin(mount.path, path));
}

/** The manifests in a proxy's folder as they are now, with whatever was changed by hand. */
import { basename, join, normalize } from 'node:path';
import * as z from 'zod';
import { readOptionalText } from '../files/read.js';
import { UserError } from '../support/errors.js';
import { fromYaml } from './kubeconfig.js';
import { isProxySecret, type MountedFile } from './proxy-secret.js';

export const KUSTOMIZATION_FILE = 'kustomization.yaml';
export const DEPLOYMENT_FILE = 'proxy-deployment.yaml';

const kustomizationSchema = z.looseObject({
  resources: z.array(z.string()).default([]),
  secretGenerator: z.array(z.looseObject({ name: z.string(), files: z.array(z.string()).default([]) })).default([]),
});

const secretVolume = z.object({
  secretName: z.string(),
  items: z.array(z.object({ key: z.string(), path: z.string() })).optional(),
});
const podSpec = z.object({ volumes: z.array(z.object({ name: z.string(), secret: secretVolume.optional() })) });
const deploymentSchema = z.object({ spec: z.object({ template: z.object({ spec: podSpec }) }) });

export interface ProxyFolder {
  kustomization: z.output<typeof kustomizationSchema>;
  /** The documents of proxy-deployment.yaml. */
  objects: unknown[];
  /** The files that kustomize puts into the Secret. */
  sources: string[];
  /** Those of them that the pods mount. */
  mounted: MountedFile[];
  /** Whether the pods mount a key or a Secret that kustomize does not write, and so cannot start. */
  hasDanglingMount: boolean;
}

async function readDocuments(file: string): Promise<unknown[]> {
  return fromYaml(file, (await readOptionalText(file)) ?? '');
}

/** kustomize takes `KEY=PATH`, or a path whose last part is the key. */
function splitEntry(entry: string): [key: string, source: string] {
  const [key = '', source] = entry.split('=');
  return source === undefined ? [basename(key), normalize(key)] : [key, normalize(source)];
}

export async function readProxyFolder(dir: string): Promise<ProxyFolder> {
  const [document = {}] = await readDocuments(join(dir, KUSTOMIZATION_FILE));
  const kustomization = kustomizationSchema.safeParse(document).data;
  if (!kustomization) {
    throw new UserError(
      `${join(dir, KUSTOMIZATION_FILE)}: its resources or secretGenerator are not as kustomize reads them; correct it, or delete it and run init --update`,
    );
  }
  const objects = await readDocuments(join(dir, DEPLOYMENT_FILE));
  const volume = objects
    .flatMap((object) => deploymentSchema.safeParse(object).data?.spec.template.spec.volumes ?? [])
    .find(({ name }) => name === 'config')?.secret;
  const generator = kustomization.secretGenerator.find(({ name }) =>
    volume ? name === volume.secretName : isProxySecret(name),
  );
  const sourceByKey = new Map(generator?.files.map(splitEntry));
  const items = volume?.items ?? [...sourceByKey.keys()].map((key) => ({ key, path: key }));
  return {
    kustomization,
    objects,
    sources: [...sourceByKey.values()],
    mounted: items.flatMap(({ key, path }) => {
      const source = sourceByKey.get(key);
      return source === undefined ? [] : [{ source, path: normalize(path) }];
    }),
    hasDanglingMount: !generator || items.some(({ key }) => !sourceByKey.has(key)),
  };
}

import * as z from 'zod';

/** A collection of the Kubernetes API. */
export interface Resource {
  /** `v1`, or `group/version`. */
  apiVersion: string;
  kind: string;
  plural: string;
  /** Absent for a cluster-scoped resource. */
  namespace?: string;
}

/** Only the metadata is checked, so that one odd object cannot stop a watch. Its owner judges the rest. */
export const kubeObject = z.looseObject({
  metadata: z.object({
    name: z.string(),
    uid: z.string(),
    resourceVersion: z.string(),
    generation: z.number().optional(),
    creationTimestamp: z.string().optional(),
    deletionTimestamp: z.string().optional(),
    labels: z.record(z.string(), z.string()).optional(),
  }),
});

export type KubeObject = z.output<typeof kubeObject>;

export function pathOf({ apiVersion, plural, namespace }: Resource, name?: string): string {
  const root = apiVersion.includes('/') ? '/apis' : '/api';
  const scope = namespace === undefined ? '' : `/namespaces/${namespace}`;
  return `${root}/${apiVersion}${scope}/${plural}${name === undefined ? '' : `/${encodeURIComponent(name)}`}`;
}

/** As Kubernetes writes a time. */
export function timestamp(ms: number = Date.now()): string {
  return new Date(ms).toISOString().replace(/\.\d+Z$/, 'Z');
}

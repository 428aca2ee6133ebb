import * as z from 'zod';
import { toDotPath } from 'zod/v4/core';
import { ACCESS_GROUP } from '../../kubernetes/model/access-objects.js';
import type { NamedResource } from '../../kubernetes/model/known-resources.js';
import {
  type Binding,
  bindingSchema,
  metadata,
  RBAC_GROUP,
  type RbacRole,
  roleSchema,
} from '../../kubernetes/model/rbac-objects.js';
import { UserError } from '../../support/errors.js';
import { cleanText } from '../../support/text.js';
import { type Json, objectAt } from '../logs/entry.js';
import { type Manifest, RENDER_FIRST } from './manifests.js';

const RBAC_KIND = /^(cluster)?role(binding)?$/i;
/** A CRD's group has a dot, and is not Kubernetes' own. So with any of these groups, a Role is a slip for RBAC's. */
const MEANT_AS_RBAC = /^([^./]*|[^/]*\.k8s?\.io|rbac\.authori[^/]*)(\/|$)/i;

const plainObject = z.object({ metadata });
const crdSchema = z.object({
  metadata,
  spec: z.object({
    group: z.string(),
    scope: z.enum(['Namespaced', 'Cluster']),
    names: z.object({
      plural: z.string(),
      kind: z.string(),
      singular: z.string().nullish(),
      shortNames: z.array(z.string()).nullish(),
    }),
  }),
});

export type Metadata = z.output<typeof metadata>;

function describeIssue(issue: z.core.$ZodIssue): string {
  const message = issue.code === 'unrecognized_keys' ? `unknown key "${issue.keys[0]}"; correct it` : issue.message;
  return issue.path.length > 0 ? `${toDotPath(issue.path)}: ${message}` : message;
}

/** YAML reads a template's `{{ .Name }}` as a mapping, whose key is another mapping. */
function hasTemplate(object: Json): boolean {
  return /\{\{|"\[object Object\]"/.test(JSON.stringify(object));
}

function check<T>(schema: z.ZodType<T>, { file, object }: Manifest): T {
  const result = schema.safeParse(object);
  if (result.success) return result.data;
  const what = `${typeof object.kind === 'string' ? object.kind : 'an object'} ${JSON.stringify(objectAt(object, 'metadata').name ?? '')}`;
  const problems = result.error.issues.slice(0, 3).map(describeIssue).join('; ');
  const hint = hasTemplate(object) ? `; ${RENDER_FIRST}` : '';
  throw new UserError(`${file}: kubectl apply would refuse ${cleanText(`${what}: ${problems}`)}${hint}`);
}

/** The objects that a cluster holds once the manifests are applied, each under its kind, namespace and name. */
export class ClusterObjects {
  readonly roles = new Map<string, RbacRole>();
  readonly bindings = new Map<string, Binding>();
  readonly namespaces = new Map<string, Metadata>();
  readonly serviceAccounts = new Map<string, Metadata>();
  readonly customResources = new Map<string, NamedResource>();
  /** Those that a built-in can decide by, such as Cedar's Policy objects and locks. */
  readonly ofBridge = new Map<string, unknown>();
  /** The roles and bindings that named no namespace. */
  readonly defaulted: string[] = [];
  /** The bindings that a later object gave another role. */
  readonly rebound: string[] = [];
  /** The kinds that are named like RBAC's, but are of another API group. */
  readonly foreignKinds = new Set<string>();

  constructor(readonly defaultNamespace: string) {}

  /** A cluster with the same roles and bindings, to which more can be applied. */
  copyRbac(): ClusterObjects {
    const copy = new ClusterObjects(this.defaultNamespace);
    for (const [key, role] of this.roles) copy.roles.set(key, role);
    for (const [key, binding] of this.bindings) copy.bindings.set(key, binding);
    return copy;
  }

  /** A later object replaces an earlier one. Objects of other kinds are passed over. */
  apply(manifest: Manifest): void {
    const { apiVersion = '', kind, roleRef } = manifest.object;
    const version = typeof apiVersion === 'string' ? apiVersion : '';
    const kindName = typeof kind === 'string' ? kind : '';
    const isRbac = version.startsWith(RBAC_GROUP) || (RBAC_KIND.test(kindName) && MEANT_AS_RBAC.test(version));
    const isBinding = kindName === '' ? roleRef !== undefined : isRbac && /bind/i.test(kindName);
    if (isBinding) {
      this.bind(check(bindingSchema, manifest));
    } else if (isRbac) {
      this.put(this.roles, check(roleSchema, manifest));
    } else if (RBAC_KIND.test(kindName)) {
      this.foreignKinds.add(`${kindName} of ${version}`);
    } else if (kind === 'Namespace' && version === 'v1') {
      const { metadata: own } = check(plainObject, manifest);
      this.namespaces.set(own.name, own);
    } else if (kind === 'ServiceAccount' && version === 'v1') {
      const { metadata: own } = check(plainObject, manifest);
      own.namespace ||= this.defaultNamespace;
      this.serviceAccounts.set(`${own.namespace}/${own.name}`, own);
    } else if (kind === 'CustomResourceDefinition') {
      this.define(check(crdSchema, manifest));
    } else if (version.startsWith('cedar.k8s.aws/') || version.startsWith(`${ACCESS_GROUP}/`)) {
      this.ofBridge.set(`${kindName} ${check(plainObject, manifest).metadata.name}`, manifest.object);
    }
  }

  private bind(binding: Binding): void {
    const { kind, name } = binding.roleRef;
    const earlier = this.put(this.bindings, binding)?.roleRef;
    if (earlier && (earlier.kind !== kind || earlier.name !== name))
      this.rebound.push(`${binding.kind} ${binding.metadata.name}`);
  }

  /** Returns the object that it replaces. */
  private put<T extends RbacRole | Binding>(objects: Map<string, T>, object: T): T | undefined {
    const { kind, metadata: own } = object;
    if (kind.startsWith('Cluster')) own.namespace = '';
    else if (own.namespace === '') {
      own.namespace = this.defaultNamespace;
      this.defaulted.push(`${kind} ${own.name}`);
    }
    const key = `${kind} ${own.namespace}/${own.name}`;
    const earlier = objects.get(key);
    objects.set(key, object);
    return earlier;
  }

  private define({ metadata: { name }, spec: { group, scope, names } }: z.output<typeof crdSchema>): void {
    const { plural, singular, kind, shortNames } = names;
    this.customResources.set(name, {
      apiGroup: group,
      resource: plural,
      namespaced: scope === 'Namespaced',
      names: [plural, singular ?? plural, kind.toLowerCase(), ...(shortNames ?? [])],
    });
  }
}

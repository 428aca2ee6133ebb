/** The controllers' CRDs and RBAC, from deploy/, for a proxy that runs them all under its pod's own account. */
import * as z from 'zod';
import type { Config } from '../config/load.js';
import { readText } from '../files/read.js';
import type { ControllerName } from '../plugins/builtin.js';
import { packageFile } from '../support/package-files.js';
import { fromYaml } from './kubeconfig.js';

/** The files of deploy/ that each controller needs. */
const FILES: Record<ControllerName, string[]> = {
  'aws-auth': ['base/aws-auth-rbac.yaml'],
  cedar: ['base/policy-crd.yaml', 'base/cedar-rbac.yaml'],
  'csr-signer': ['base/csr-signer-rbac.yaml'],
  grants: ['access/grant-crds.yaml', 'access/admission-policy.yaml', 'access/grants-rbac.yaml'],
  'iam-identity-mapping': ['base/iam-identity-mapping-crd.yaml', 'base/iam-identity-mapping-rbac.yaml'],
  locks: ['access/lock-crd.yaml', 'access/locks-rbac.yaml'],
};

export const CONTROLLER_NAMES = Object.keys(FILES).filter((name): name is ControllerName => name in FILES);

const objectSchema = z.looseObject({
  apiVersion: z.string(),
  kind: z.string(),
  metadata: z.looseObject({ name: z.string() }),
  roleRef: z.looseObject({ name: z.string() }).optional(),
});

export interface ControllerOwner {
  /** Starts the name of each role and binding, so that they stand beside those of deploy/base. */
  prefix: string;
  account: { name: string; namespace: string };
}

/** The controllers that act with the pod's service account. With a kubeconfig or accounts of their own, none does. */
export async function listPodControllers({ kubernetes, plugins, signing, limits }: Config): Promise<ControllerName[]> {
  if (kubernetes.kubeconfig ?? kubernetes.serviceAccountNamespace) return [];
  const names = new Set<ControllerName>(signing.length > 0 ? ['csr-signer'] : []);
  for (const { configured } of plugins.values()) {
    for (const name of (await configured?.listControllers?.(limits.file)) ?? []) names.add(name);
  }
  return [...names].sort();
}

export async function loadControllerObjects(name: ControllerName, owner: ControllerOwner): Promise<object[]> {
  const rename = (own: string): string => own.replace(/^kube-auth-bridge:/, `${owner.prefix}:`);
  const objects: object[] = [];
  for (const file of FILES[name].map((path) => packageFile('deploy', path))) {
    for (const object of z.array(objectSchema).parse(fromYaml(file, await readText(file)))) {
      const { metadata, roleRef } = object;
      // These let the base user get a token for the controller's own account, which a proxy does not use.
      if (metadata.name.endsWith(':token')) continue;
      metadata.name = rename(metadata.name);
      if (roleRef) {
        roleRef.name = rename(roleRef.name);
        object.subjects = [{ kind: 'ServiceAccount', ...owner.account }];
      }
      objects.push(object);
    }
  }
  return objects;
}

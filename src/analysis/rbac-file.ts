/** Reading the output of `kubectl get clusterroles,clusterrolebindings,roles,rolebindings -A -o yaml`. */
import * as z from 'zod';
import { readText } from '../files/read.js';
import { parseYamlDocuments } from '../files/yaml-document.js';
import { type Binding, bindingSchema, metadata, type RbacRole, roleSchema } from '../kubernetes/model/rbac-objects.js';
import { Rbac } from '../kubernetes/model/rbac.js';
import { UserError } from '../support/errors.js';

const MAX_FILE_BYTES = 256 * 1024 * 1024;
const RBAC_COMMAND = 'kubectl get clusterroles,clusterrolebindings,roles,rolebindings -A -o yaml';

const anyObject = z.looseObject({ kind: z.string().optional(), items: z.array(z.unknown()).nullish() });

/** It also takes JSON and several documents, and passes over objects of other kinds. */
export async function loadRbac(file: string): Promise<Rbac> {
  const roles: RbacRole[] = [];
  const bindings: Binding[] = [];
  const check = <T extends RbacRole | Binding>(schema: z.ZodType<T>, object: unknown, kind: string): T => {
    const result = schema.safeParse(object);
    const name = z.object({ metadata }).safeParse(object).data?.metadata.name ?? '';
    if (!result.success)
      throw new UserError(
        `${file}: ${kind} ${JSON.stringify(name)}: ${z.prettifyError(result.error).replace(/\s+/g, ' ')}`,
      );
    const { data } = result;
    // As kubectl does when it applies such a file.
    const namespace = kind.startsWith('Cluster') ? '' : data.metadata.namespace || 'default';
    return { ...data, metadata: { ...data.metadata, namespace } };
  };
  const objects = parseYamlDocuments(file, await readText(file, MAX_FILE_BYTES)).flatMap(
    (document) => anyObject.safeParse(document).data?.items ?? [document],
  );
  for (const object of objects) {
    const kind = anyObject.safeParse(object).data?.kind ?? '';
    if (/^(Cluster)?Role$/.test(kind)) roles.push(check(roleSchema, object, kind));
    else if (/^(Cluster)?RoleBinding$/.test(kind)) bindings.push(check(bindingSchema, object, kind));
  }
  if (roles.length + bindings.length === 0)
    throw new UserError(`${file}: holds no role or binding; write it with: ${RBAC_COMMAND}`);
  const rbac = new Rbac(roles, bindings);
  if (roles.length === 0 || bindings.length === 0) {
    const missing = roles.length === 0 ? 'role' : 'binding';
    rbac.warnings.push(`${file}: has no ${missing}, so RBAC allows nothing; write it with: ${RBAC_COMMAND}`);
  }
  return rbac;
}

/** Reading the output of `kubectl get clusterroles,clusterrolebindings,roles,rolebindings -A -o yaml`. */
import { CORE_SCHEMA, loadAll, YAMLException } from 'js-yaml';
import * as z from 'zod';
import { readText } from '../files/read.js';
import { describeSyntaxError } from '../files/yaml-document.js';
import { UserError } from '../support/errors.js';

const MAX_FILE_BYTES = 256 * 1024 * 1024;
export const RBAC_COMMAND = 'kubectl get clusterroles,clusterrolebindings,roles,rolebindings -A -o yaml';

const list = <T>(item: z.ZodType<T>): z.ZodType<T[]> =>
  z
    .array(item)
    .nullish()
    .transform((items) => items ?? []);
const texts = list(z.string());
const labels = z.record(z.string(), z.string()).nullish();

const metadata = z.object({ name: z.string(), namespace: z.string().default(''), uid: z.string().optional(), labels });
const ruleSchema = z.object({
  verbs: texts,
  apiGroups: texts,
  resources: texts,
  resourceNames: texts,
  nonResourceURLs: texts,
});
const selectorSchema = z.object({
  matchLabels: labels,
  matchExpressions: list(
    z.object({ key: z.string(), operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']), values: texts }),
  ),
});
const roleSchema = z.object({
  kind: z.enum(['Role', 'ClusterRole']),
  metadata,
  rules: list(ruleSchema),
  aggregationRule: z.object({ clusterRoleSelectors: list(selectorSchema) }).nullish(),
});
const bindingSchema = z.object({
  kind: z.enum(['RoleBinding', 'ClusterRoleBinding']),
  metadata,
  roleRef: z.object({ kind: z.enum(['Role', 'ClusterRole']), name: z.string() }),
  subjects: list(
    z.object({
      kind: z.enum(['User', 'Group', 'ServiceAccount']),
      name: z.string(),
      namespace: z.string().default(''),
    }),
  ),
});
const anyObject = z.looseObject({ kind: z.string().optional(), items: z.array(z.unknown()).nullish() });

export type PolicyRule = z.output<typeof ruleSchema>;
export type LabelSelector = z.output<typeof selectorSchema>;
export type Role = z.output<typeof roleSchema>;
export type Binding = z.output<typeof bindingSchema>;

function parseDocuments(file: string, text: string): unknown[] {
  try {
    return loadAll(text, null, { schema: CORE_SCHEMA });
  } catch (error) {
    throw error instanceof YAMLException ? new UserError(describeSyntaxError(file, text, error)) : error;
  }
}

/** It also takes JSON and several documents, and passes over objects of other kinds. */
export async function readRbacFile(file: string): Promise<{ roles: Role[]; bindings: Binding[] }> {
  const [roles, bindings] = [Array<Role>(), Array<Binding>()];
  const check = <T extends Role | Binding>(schema: z.ZodType<T>, object: unknown, kind: string): T => {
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
  const objects = parseDocuments(file, await readText(file, MAX_FILE_BYTES)).flatMap(
    (document) => anyObject.safeParse(document).data?.items ?? [document],
  );
  for (const object of objects) {
    const kind = anyObject.safeParse(object).data?.kind ?? '';
    if (/^(Cluster)?Role$/.test(kind)) roles.push(check(roleSchema, object, kind));
    else if (/^(Cluster)?RoleBinding$/.test(kind)) bindings.push(check(bindingSchema, object, kind));
  }
  if (roles.length + bindings.length === 0)
    throw new UserError(`${file}: holds no role or binding; write it with: ${RBAC_COMMAND}`);
  return { roles, bindings };
}

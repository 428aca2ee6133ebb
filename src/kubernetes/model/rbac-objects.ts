/** The parts of RBAC's objects that its authorizer reads. */
import * as z from 'zod';

const list = <T>(item: z.ZodType<T>): z.ZodType<T[]> =>
  z
    .array(item)
    .nullish()
    .transform((items) => items ?? []);
const texts = list(z.string());
const labels = z.record(z.string(), z.string()).nullish();

export const metadata = z.object({
  name: z.string(),
  namespace: z.string().default(''),
  uid: z.string().optional(),
  labels,
});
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
export const roleSchema = z.object({
  kind: z.enum(['Role', 'ClusterRole']),
  metadata,
  rules: list(ruleSchema),
  aggregationRule: z.object({ clusterRoleSelectors: list(selectorSchema) }).nullish(),
});
export const bindingSchema = z.object({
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

export type PolicyRule = z.output<typeof ruleSchema>;
export type LabelSelector = z.output<typeof selectorSchema>;
export type RbacRole = z.output<typeof roleSchema>;
export type Binding = z.output<typeof bindingSchema>;

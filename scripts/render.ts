/** Writes the files of deploy/ and schemas/ that come from the same source as `init` and the configuration's checks. */
import { z } from 'zod';
import { BUILTIN_NAMES, loadBuiltin } from '../src/config/builtins.js';
import { configSchema } from '../src/config/schema.js';
import { kubeadmFiles, POD_UID, renderStaticPod } from '../src/setup/manifests.js';
import { writeFiles } from '../src/setup/write-files.js';

function toJsonSchema(schema: z.ZodType): z.core.JSONSchema.BaseSchema {
  return z.toJSONSchema(schema, { io: 'input', target: 'draft-7', unrepresentable: 'any' });
}

async function configOf(name: (typeof BUILTIN_NAMES)[number]): Promise<object> {
  const config = { ...toJsonSchema((await loadBuiltin(name)).schema('/')), $schema: undefined };
  return { if: { properties: { builtin: { const: name } }, required: ['builtin'] }, then: { properties: { config } } };
}

const options = {
  dir: '/etc/kubernetes/kube-auth-bridge',
  probePort: 9444,
  uid: POD_UID,
  cacheTtlMs: 5000,
  kubernetesMinor: 34,
  exempt: { namespaces: [], users: [] },
};
await writeFiles('deploy', {
  'static-pod/kube-auth-bridge.yaml': renderStaticPod(options, true),
  ...kubeadmFiles(options),
});

const builtins = {
  properties: { plugins: { additionalProperties: { allOf: await Promise.all(BUILTIN_NAMES.map(configOf)) } } },
};
const schema = { title: 'bridge.yaml', ...toJsonSchema(configSchema('/')), allOf: [builtins] };
await writeFiles('schemas', { 'bridge.schema.json': `${JSON.stringify(schema, null, 2)}\n` });

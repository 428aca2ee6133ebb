import type { Builtin } from '../sdk/builtin.js';

export const BUILTIN_NAMES = ['static', 'oidc', 'aws-iam', 'cedar', 'local-ca', 'webhook'] as const;

export type BuiltinName = (typeof BUILTIN_NAMES)[number];

/** Each is loaded only when a configuration uses it. */
export async function loadBuiltin(name: BuiltinName): Promise<Builtin> {
  return ((await import(/* @vite-ignore */ `../plugins/${name}/index.js`)) as { builtin: Builtin }).builtin;
}

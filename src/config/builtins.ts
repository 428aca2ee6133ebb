import type { Builtin } from '../sdk/builtin.js';

export const BUILTIN_NAMES = ['static', 'oidc', 'aws-iam', 'cedar', 'local-ca', 'webhook'] as const;

export type BuiltinName = (typeof BUILTIN_NAMES)[number];

const LOADERS: Record<BuiltinName, () => Promise<{ builtin: Builtin }>> = {
  static: () => import('../plugins/static/index.js'),
  oidc: () => import('../plugins/oidc/index.js'),
  'aws-iam': () => import('../plugins/aws-iam/index.js'),
  cedar: () => import('../plugins/cedar/index.js'),
  'local-ca': () => import('../plugins/local-ca/index.js'),
  webhook: () => import('../plugins/webhook/index.js'),
};

/** Each is loaded only when a configuration uses it. */
export async function loadBuiltin(name: BuiltinName): Promise<Builtin> {
  return (await LOADERS[name]()).builtin;
}

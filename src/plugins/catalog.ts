import type { Builtin } from './builtin.js';

export const BUILTIN_NAMES = [
  'static',
  'oidc',
  'aws-iam',
  'cedar',
  'local-ca',
  'webhook',
  'ldap',
  'entra',
  'introspection',
  'github',
  'gitlab',
  'locks',
  'grants',
] as const;

export type BuiltinName = (typeof BUILTIN_NAMES)[number];

const LOADERS: Record<BuiltinName, () => Promise<{ builtin: Builtin }>> = {
  static: () => import('./static/index.js'),
  oidc: () => import('./oidc/index.js'),
  'aws-iam': () => import('./aws-iam/index.js'),
  cedar: () => import('./cedar/index.js'),
  'local-ca': () => import('./local-ca/index.js'),
  webhook: () => import('./webhook/index.js'),
  ldap: () => import('./ldap/index.js'),
  entra: () => import('./entra/index.js'),
  introspection: () => import('./introspection/index.js'),
  github: () => import('./github/index.js'),
  gitlab: () => import('./gitlab/index.js'),
  locks: () => import('./locks/index.js'),
  grants: () => import('./grants/index.js'),
};

/** Each is loaded only when a configuration uses it. */
export async function loadBuiltin(name: BuiltinName): Promise<Builtin> {
  return (await LOADERS[name]()).builtin;
}

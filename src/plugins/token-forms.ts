/** How the tokens of each well-known system start. */
export const TOKEN_PREFIXES = {
  'aws-iam': ['k8s-aws-v1.'],
  github: ['ghp_', 'github_pat_', 'gho_', 'ghu_', 'ghs_', 'ghr_'],
  gitlab: ['glpat-'],
  ldap: ['ldap.'],
  static: ['kab_'],
  JWT: ['eyJ'],
} as const;

export function hasPrefix(token: string, prefixes: readonly string[]): boolean {
  return prefixes.some((prefix) => token.startsWith(prefix));
}

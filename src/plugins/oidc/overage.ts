import type { Claims, RegisteredClaims } from './jwt.js';

/**
 * Whether Entra left the groups out because there are too many. It then points to Graph with no token to call it with,
 * which no standard distributed claim does, or in the implicit flow sets `hasgroups`.
 */
export function hasGroupOverage(
  claims: Claims,
  { _claim_names: names, _claim_sources: sources }: RegisteredClaims,
): boolean {
  if (claims.has('groups')) return false;
  const source = names?.groups ? sources?.[names.groups] : undefined;
  return source?.endpoint ? !source.access_token : String(claims.get('hasgroups')) === 'true';
}

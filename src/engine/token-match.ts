import type { AuthenticationEntry } from '../config/schema.js';
import { canonicalIssuer, decodeJwt } from '../wire/jwt.js';

/** The issuer is read unverified, which is safe because it only chooses the plugin that verifies the token. */
export function matchesToken(match: AuthenticationEntry['match'], token: string): boolean {
  if (!match || match.tokenPrefix?.some((prefix) => token.startsWith(prefix))) return true;
  if (!match.jwtIssuer) return false;
  const issuer = decodeJwt(token)?.issuer;
  return match.jwtIssuer.some((wanted) => canonicalIssuer(wanted) === issuer);
}

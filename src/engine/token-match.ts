import type { AuthenticationEntry } from '../config/schema.js';
import { canonicalIssuer, decodeJwt } from '../kubernetes/model/jwt.js';

/** So that a token is parsed once, however many entries match by issuer. */
const issuers = new WeakMap<object, string | undefined>();

/** The issuer is read unverified, which is safe because it only chooses the plugin that verifies the token. */
export function matchesToken(match: AuthenticationEntry['match'], request: { token: string }): boolean {
  const { token } = request;
  if (!match || match.tokenPrefix?.some((prefix) => token.startsWith(prefix))) return true;
  if (!match.jwtIssuer) return false;
  if (!issuers.has(request)) issuers.set(request, decodeJwt(token)?.issuer);
  const issuer = issuers.get(request);
  return match.jwtIssuer.some((wanted) => canonicalIssuer(wanted) === issuer);
}

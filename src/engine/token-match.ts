import type { AuthenticationEntry } from '../config/schema.js';
import { parseJson } from '../support/json.js';

/** The `iss` that a JWT claims, unverified: it only chooses who verifies it. */
function claimedIssuer(token: string): string | undefined {
  const [, payload, signature, more] = token.split('.', 4);
  if (!payload || signature === undefined || more !== undefined) return undefined;
  const claims = parseJson(Buffer.from(payload, 'base64url').toString());
  return claims instanceof Object && 'iss' in claims && typeof claims.iss === 'string' ? claims.iss : undefined;
}

export function matchesToken(match: AuthenticationEntry['match'], token: string): boolean {
  if (!match || match.tokenPrefix?.some((prefix) => token.startsWith(prefix))) return true;
  if (!match.jwtIssuer) return false;
  const issuer = claimedIssuer(token);
  // Google issues tokens under both spellings, and Kubernetes takes them as one.
  if (issuer === 'accounts.google.com' && match.jwtIssuer.includes('https://accounts.google.com')) return true;
  return issuer !== undefined && match.jwtIssuer.includes(issuer);
}

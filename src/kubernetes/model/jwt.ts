import { parseJson } from '../../support/json.js';

/** A JWT that has been read, and not verified. */
export interface Jwt {
  text: string;
  issuer: string;
  payload: object;
}

/** One part of a JWT as JSON, or undefined if it is not. */
export function decodeJwtPart(part: string = ''): unknown {
  return /^[\w-]+$/.test(part) ? parseJson(Buffer.from(part, 'base64url').toString()) : undefined;
}

/** Google issues tokens under two spellings of its issuer, and Kubernetes takes them as one. */
export function canonicalIssuer(issuer: string): string {
  return issuer === 'accounts.google.com' ? 'https://accounts.google.com' : issuer;
}

/** Undefined for a token that is no JWT, or that names no issuer. */
export function decodeJwt(text: string): Jwt | undefined {
  const parts = text.split('.', 4);
  if (parts.length !== 3 || text.trimStart().startsWith('{')) return undefined;
  const payload = decodeJwtPart(parts[1]);
  if (!(payload instanceof Object && 'iss' in payload && typeof payload.iss === 'string')) return undefined;
  return { text, issuer: canonicalIssuer(payload.iss), payload };
}

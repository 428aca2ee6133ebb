/** One issuer's settings, checked and compiled, from either a file or flags. */
import type { Expression } from './cel.js';

export const ALGORITHMS = ['RS256', 'RS384', 'RS512', 'ES256', 'ES384', 'ES512', 'PS256', 'PS384', 'PS512'] as const;

/** Where an issuer's keys come from. */
export interface KeySource {
  url: string;
  discoveryUrl?: string | undefined;
  /** PEM text that replaces the system's roots. */
  ca?: string | undefined;
}

export type Mapping = { claim: string; prefix: string } | { expression: Expression };

export interface Rule {
  expression: Expression;
  message: string;
}

export interface IssuerSettings {
  source: KeySource;
  audiences: readonly string[];
  algorithms: readonly string[];
  username: Mapping;
  groups?: Mapping | undefined;
  uid?: Mapping | undefined;
  extra: readonly { key: string; expression: Expression }[];
  requiredClaims: ReadonlyMap<string, string>;
  claimRules: readonly Rule[];
  userRules: readonly Rule[];
}

export interface OidcSettings {
  issuers: readonly IssuerSettings[];
  /** Changes whenever the settings do. */
  revision: string;
}

/** What is wrong with an issuer's or a discovery URL, if anything. */
export function urlProblem(text: string): string | undefined {
  if (!/^https:\/\/[^/]/i.test(text) || !URL.canParse(text) || text !== text.trim()) return 'must be an https:// URL';
  const url = new URL(text);
  if (/^https:\/\/[^/]*@/i.test(text)) return 'must not hold a username or password; remove them';
  if (url.search || url.hash) return 'must not hold a query or fragment; remove it';
  return undefined;
}

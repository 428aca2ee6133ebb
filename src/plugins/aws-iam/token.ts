import { isStsHost } from './partitions.js';
import { Rejection } from '../rejection.js';

export const TOKEN_PREFIX = 'k8s-aws-v1.';
export const CLUSTER_HEADER = 'x-k8s-aws-id';

const MAX_TOKEN_BYTES = 16 * 1024;
const LIFETIME_SECONDS = 900;
const PARAMETERS = new Set([
  'action',
  'version',
  'x-amz-algorithm',
  'x-amz-credential',
  'x-amz-date',
  'x-amz-expires',
  'x-amz-security-token',
  'x-amz-signature',
  'x-amz-signedheaders',
]);
/** Only characters that no URL parser rewrites, so that STS gets exactly what was checked. */
const QUERY = /^[\w.~%&=+/:,*!$()@?-]*$/;

export interface PresignedCall {
  host: string;
  /** Raw, and as secret as the token. */
  query: string;
  accessKeyId: string;
  /** As `Date.now()` counts. */
  expiresAt: number;
}

export interface HostRules {
  partition: string;
  extraStsHosts: readonly string[];
}

function decodeUrl(token: string): string {
  const bytes = Buffer.byteLength(token);
  if (bytes > MAX_TOKEN_BYTES)
    throw new Rejection(`the token has ${bytes} bytes, over the limit of ${MAX_TOKEN_BYTES}`);
  const encoded = token.slice(TOKEN_PREFIX.length);
  if (!/^[\w-]+$/.test(encoded) || encoded.length % 4 === 1) throw new Rejection('the token is not unpadded base64url');
  return Buffer.from(encoded, 'base64url').toString('latin1');
}

function unescape(text: string): string {
  try {
    return decodeURIComponent(text.replaceAll('+', ' '));
  } catch {
    throw new Rejection("the token's query has a bad percent escape");
  }
}

/** By lower-case name. Names that differ only in case would let us read one value and STS another. */
function parseQuery(query: string): Map<string, string> {
  if (!QUERY.test(query)) throw new Rejection("the token's query has a character that must be escaped");
  const parameters = new Map<string, string>();
  for (const pair of query.split('&').filter(Boolean)) {
    const [rawName = '', ...value] = pair.split('=');
    const name = unescape(rawName).replace(/[A-Z]/g, (letter) => letter.toLowerCase());
    if (!PARAMETERS.has(name)) throw new Rejection("the token's query has a parameter that is not allowed");
    if (parameters.has(name)) throw new Rejection(`the token's query repeats ${name}`);
    parameters.set(name, unescape(value.join('=')));
  }
  return parameters;
}

function parseSigningTime(text: string): number {
  const iso = text.replace(/^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z$/, '$1-$2-$3T$4:$5:$6.000Z');
  const time = new Date(iso);
  if (iso === text || time.toJSON() !== iso) throw new Rejection("the token's X-Amz-Date is missing or malformed");
  return time.getTime();
}

/**
 * Checks the raw text of a token that has the prefix, and throws a Rejection that quotes nothing secret. The signature
 * is not checked: only STS can do that.
 */
export function parseToken(token: string, { partition, extraStsHosts }: HostRules, now: number): PresignedCall {
  const [, host, query] = /^https:\/\/([\w.:-]{1,260})\/\?(.*)$/s.exec(decodeUrl(token)) ?? [];
  if (host === undefined || query === undefined) throw new Rejection("the token's URL is not https://HOST/?QUERY");
  if (!isStsHost(host, partition) && !extraStsHosts.includes(host)) {
    throw new Rejection(`${host} is no STS host of partition ${partition}; if it is one, add it to extraStsHosts`);
  }
  const parameters = parseQuery(query);
  const value = (name: string): string => parameters.get(name) ?? '';
  if (value('action') !== 'GetCallerIdentity') throw new Rejection("the token's action is not GetCallerIdentity");
  if (!/(^|;)x-k8s-aws-id(;|$)/i.test(value('x-amz-signedheaders'))) {
    throw new Rejection(`the token's signature does not cover ${CLUSTER_HEADER}`);
  }
  if (!/^\d+$/.test(value('x-amz-expires')) || Number(value('x-amz-expires')) > LIFETIME_SECONDS) {
    throw new Rejection(`the token's X-Amz-Expires is not from 0 to ${LIFETIME_SECONDS}`);
  }
  const expiresAt = parseSigningTime(value('x-amz-date')) + LIFETIME_SECONDS * 1000;
  if (now > expiresAt) throw new Rejection(`the token expired at ${new Date(expiresAt).toISOString()}`);
  return { host, query, accessKeyId: value('x-amz-credential').split('/')[0] ?? '', expiresAt };
}

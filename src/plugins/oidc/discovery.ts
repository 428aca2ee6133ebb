/** Fetching an issuer's discovery document and keys. */
import { createPublicKey, type KeyObject } from 'node:crypto';
import * as z from 'zod';
import { parseJson } from '../../support/json.js';
import { quote } from './jwt.js';
import type { ProviderClient } from './provider-client.js';
import type { KeySource } from './settings.js';

export interface PublicKey {
  kid: string;
  key: KeyObject;
  /** The same for the same key, however the provider orders or annotates it. */
  identity: string;
}

const MIN_RSA_BITS = 2048;
const MAX_KEYS = 1000;

const discoverySchema = z.object({ issuer: z.string(), jwks_uri: z.url() });
const keySetSchema = z.object({ keys: z.array(z.unknown()) });
const kid = z.string().nullish();
const keySchema = z.union([
  z.object({ kid, kty: z.literal('RSA'), n: z.string(), e: z.string() }),
  z.object({ kid, kty: z.literal('EC'), crv: z.enum(['P-256', 'P-384', 'P-521']), x: z.string(), y: z.string() }),
]);

export type Get = (url: string) => ReturnType<ProviderClient['get']>;

async function getJson<T>(get: Get, url: string, schema: z.ZodType<T>, what: string): Promise<T> {
  const { status, text } = await get(url);
  if (status !== 200) throw new Error(`${url} answered ${status}`);
  const { data } = schema.safeParse(parseJson(text));
  if (!data) throw new Error(`${url} is no ${what}`);
  return data;
}

/** The address of the issuer's keys. */
export async function discover(get: Get, { url, discoveryUrl }: KeySource): Promise<string> {
  const address = discoveryUrl ?? `${url.replace(/\/$/, '')}/.well-known/openid-configuration`;
  const document = await getJson(get, address, discoverySchema, 'discovery document with issuer and jwks_uri');
  if (document.issuer !== url) {
    throw new Error(`${address} names the issuer ${quote(document.issuer)}; the configured URL must be exactly that`);
  }
  return document.jwks_uri;
}

function importKey(candidate: unknown): PublicKey[] {
  try {
    const { kid, ...jwk } = keySchema.parse(candidate);
    const key = createPublicKey({ key: jwk, format: 'jwk' });
    if ((key.asymmetricKeyDetails?.modulusLength ?? Infinity) < MIN_RSA_BITS) return [];
    return [{ kid: kid ?? '', key, identity: JSON.stringify([kid, jwk]) }];
  } catch {
    // Providers publish keys of other kinds beside those that sign ID tokens.
    return [];
  }
}

/** The keys that can verify a token, which may be none. */
export async function fetchKeys(get: Get, url: string): Promise<PublicKey[]> {
  const { keys } = await getJson(get, url, keySetSchema, 'JSON Web Key Set');
  if (keys.length > MAX_KEYS) throw new Error(`${url} has over ${MAX_KEYS} keys`);
  return keys.flatMap(importKey);
}

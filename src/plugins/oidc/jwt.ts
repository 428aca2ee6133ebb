/** The checks of a JWT that need no key. Nothing here is verified. */
import * as z from 'zod';
import { decodeJwtPart, type Jwt } from '../../kubernetes/model/jwt.js';
import { Rejection } from '../rejection.js';
import type { IssuerSettings } from './settings.js';

export type Claims = Map<string, unknown>;

const NOT_BEFORE_LEEWAY_MS = 60_000;
const MAX_QUOTED_LENGTH = 200;

/** For a value that the token's sender chose. */
export function quote(value: unknown): string {
  return JSON.stringify(value ?? null).slice(0, MAX_QUOTED_LENGTH);
}

const headerSchema = z.object({ alg: z.string(), kid: z.string().nullish(), crit: z.never().optional() });

function readHeader({ text }: Jwt): z.output<typeof headerSchema> | undefined {
  return headerSchema.safeParse(decodeJwtPart(text.slice(0, text.indexOf('.')))).data;
}

export function findKeyId(jwt: Jwt): string | undefined {
  return readHeader(jwt)?.kid ?? undefined;
}

/** The header's algorithm and key ID, which is empty when it has none. */
export function checkHeader(jwt: Jwt, algorithms: readonly string[]): { alg: string; kid: string } {
  const data = readHeader(jwt);
  if (!data) throw new Rejection('the header is malformed, or names a critical extension');
  if (!algorithms.includes(data.alg)) {
    throw new Rejection(`the algorithm ${quote(data.alg)} is not among ${algorithms.join(', ')}`);
  }
  return { alg: data.alg, kid: data.kid ?? '' };
}

const optionalText = z.string('must be a string').nullish();
/** Kubernetes also takes a number in quotes. */
const timeMs = z
  .union([z.number(), z.string().regex(/^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/)], 'must be a number')
  .transform((seconds) => Math.trunc(Number(seconds)) * 1000)
  .refine((ms) => Math.abs(ms) < 9e21, 'is out of range');

const isText = (value: unknown): boolean => typeof value === 'string';
const isOptionalText = (value: unknown): boolean => value === undefined || value === null || isText(value);
const isRecord = (value: unknown): value is Record<string, unknown> => value instanceof Object && !Array.isArray(value);

// These stop at the first wrong item. Zod's own list and record build an error for each, which a junk token has thousands of.
const audienceClaim = z.custom<string | (string | null)[]>(
  (value) => isText(value) || (Array.isArray(value) && value.every(isOptionalText)),
  'must be a string or a list of strings',
);
const claimNames = z.custom<Record<string, string>>(
  (value) => isRecord(value) && Object.values(value).every(isText),
  'must map claims to the names of sources',
);
const claimSources = z.custom<Record<string, Partial<Record<'endpoint' | 'access_token', string | null>>>>(
  (value) =>
    isRecord(value) &&
    Object.values(value).every(
      (source) => isRecord(source) && isOptionalText(source.endpoint) && isOptionalText(source.access_token),
    ),
  'must map names to sources',
);

const registeredClaims = z.object({
  sub: optionalText,
  nonce: optionalText,
  at_hash: optionalText,
  aud: audienceClaim,
  exp: timeMs,
  iat: timeMs.optional(),
  nbf: timeMs.nullish(),
  _claim_names: claimNames.nullish(),
  _claim_sources: claimSources.nullish(),
});

export type RegisteredClaims = z.output<typeof registeredClaims>;

function formatTime(ms: number): string {
  return new Date(ms).toJSON() ?? `${ms / 1000}`;
}

/** Checks types, audience and times as Kubernetes does. The times come back in milliseconds. */
export function checkRegisteredClaims({ payload }: Jwt, { audiences }: IssuerSettings): RegisteredClaims {
  const { data, error } = registeredClaims.safeParse(payload);
  if (!data) {
    const name = String(error.issues[0]?.path[0]);
    throw new Rejection(`the claim ${name} ${name in payload ? error.issues[0]?.message : 'is missing'}`);
  }
  if (![data.aud].flat().some((audience) => audiences.includes(audience ?? ''))) {
    throw new Rejection(`the audience ${quote(data.aud)} is not among ${quote(audiences)}`);
  }
  const now = Date.now();
  if (data.exp < now) throw new Rejection(`the token expired at ${formatTime(data.exp)}`);
  if (data.nbf && data.nbf > now + NOT_BEFORE_LEEWAY_MS) {
    throw new Rejection(`the token is not valid before ${formatTime(data.nbf)}`);
  }
  for (const source of Object.values(data._claim_names ?? {})) {
    if (source === '' || !Object.hasOwn(data._claim_sources ?? {}, source)) {
      throw new Rejection(`distributed claims: the source ${quote(source)} is not in _claim_sources`);
    }
  }
  return data;
}

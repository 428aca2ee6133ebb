/** What the `config` of every built-in with a directory or an API behind it has in common. */
import * as z from 'zod';
import { type DeclaredFile, readText } from '../../files/read.js';
import { durationMs, pathIn } from '../../files/schema.js';
import { isSafeUrl } from '../../net/address.js';
import { UserError } from '../../support/errors.js';
import type { ConfiguredBuiltin, NameStarts } from '../builtin.js';
import { declareParsed } from '../declared-files.js';

const DEFAULT_CACHE_MS = 60_000;
const MAX_SECRET_BYTES = 64 * 1024;

export interface BackendSettings {
  ca?: string | undefined;
  cacheFor: number;
}

export function backendKeys(baseDir: string): {
  ca: z.ZodOptional<z.ZodType<string, string>>;
  cacheFor: z.ZodDefault<typeof durationMs>;
} {
  return {
    ca: pathIn(baseDir).optional().describe("A PEM file that replaces the system's roots"),
    cacheFor: durationMs.default(DEFAULT_CACHE_MS).describe('How long the bridge may reuse a login'),
  };
}

/** Declares the names that a built-in's back end can choose. */
export function withNameStarts(starts: NameStarts, configured: ConfiguredBuiltin): ConfiguredBuiltin {
  return { ...configured, logins: { ...configured.logins, listNameStarts: () => Promise.resolve(starts) } };
}

function isBackendUrl(text: string): boolean {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  return !!url && isSafeUrl(url) && !url.username && !url.password && !url.hash;
}

export const backendUrl = z
  .string()
  .refine(isBackendUrl, 'write an https:// URL with no password or fragment; http:// is allowed only on loopback');

/** A URL that paths are added to. */
export const baseUrl = backendUrl
  .refine((text) => !text.includes('?'), 'must not hold a query; remove it')
  .transform((text) => new URL(text).href.replace(/\/+$/, ''));

/** The one line of a file. Spaces may be part of a password, so only the line's end is dropped. */
export async function readSecret(path: string, warn: (message: string) => void): Promise<string> {
  const secret = (await readText(path, MAX_SECRET_BYTES)).replace(/^[\r\n]+/, '').split(/[\r\n]/);
  const [line, ...rest] = secret;
  if (!line?.trim()) throw new UserError(`${path}: is empty; write the secret into it`);
  if (rest.some((other) => other.trim()))
    throw new UserError(`${path}: has several lines; it should hold only the secret`);
  if (line !== line.trim())
    warn(`${path}: spaces around the secret are sent as part of it; remove them unless they are`);
  return line;
}

export function declareSecret(path: string | undefined): DeclaredFile[] {
  return declareParsed([path], (file) => readSecret(file, () => undefined));
}

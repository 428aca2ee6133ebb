import { resolve } from 'node:path';
import * as z from 'zod';
import { parseDurationMs } from '../support/duration.js';
import { nearest } from './nearest.js';

/** An object that refuses unknown keys, and names a known one that is near, or else all of them. */
export function strictObject<Shape extends z.core.$ZodLooseShape>(
  shape: Shape,
  adviceOnType?: string,
): z.ZodObject<z.core.util.Writeable<Shape>, z.core.$strict> {
  const known = Object.keys(shape);
  const advise = (key: string): string => {
    const near = nearest(key, known);
    const hint = near ? `the nearest known key is "${near}"` : `the known keys are ${known.join(', ') || 'none'}`;
    return `unknown key ${JSON.stringify(key)}; ${hint}`;
  };
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys' ? issue.keys.slice(0, 5).map(advise).join('; ') : adviceOnType,
  });
}

export const nonEmpty = z.string().min(1, 'must not be empty');

/** A path, made absolute against the folder of the file that names it. */
export function pathIn(baseDir: string): z.ZodType<string, string> {
  return nonEmpty.transform((path) => resolve(baseDir, path));
}

const DURATION_ADVICE = 'write a duration with a unit, such as 500ms, 2s or 5m';

/** A Go duration, in milliseconds. */
export const durationMs = z.union([z.string(), z.literal(0)], DURATION_ADVICE).transform((text, context) => {
  const ms = parseDurationMs(String(text));
  if (ms === undefined) context.addIssue(DURATION_ADVICE);
  return ms ?? z.NEVER;
});

const SIZE_ADVICE = 'write a size as bytes, or with KiB, MiB or GiB';

/** A size such as 2MiB, in bytes. */
export const sizeBytes = z.union([z.int(), z.string()], SIZE_ADVICE).transform((size, context) => {
  const match = /^([1-9]\d{0,11}) ?(?:([kmg])ib?)?$/i.exec(String(size));
  if (!match) context.addIssue(SIZE_ADVICE);
  return match ? Number(match[1]) * 1024 ** ' kmg'.indexOf(match[2]?.toLowerCase() ?? ' ') : z.NEVER;
});

const TIME_ADVICE = 'write a time in RFC 3339 with its zone, such as 2027-01-31T17:00:00Z or 2027-01-31T18:00:00+01:00';

/** A moment, as `Date.now()` counts. Without a zone it would mean another moment on each machine. */
export const timeMs = z
  .string(TIME_ADVICE)
  .toUpperCase()
  .pipe(z.iso.datetime({ offset: true, error: TIME_ADVICE }))
  .transform((text) => Date.parse(text));

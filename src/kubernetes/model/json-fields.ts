/**
 * Reads a review as Go does: null is absent, unknown keys are ignored, a wrong type is an error. These run for every
 * field of every review, where a schema library's copying shows in the profile.
 */
import { CodedError } from '../../support/errors.js';

/** The message names a field and never quotes a value, which could be a token. */
export class MalformedReview extends CodedError {
  readonly code = 'MALFORMED_REVIEW';
}

export type JsonObject = Readonly<Record<string, unknown>>;

const EMPTY: JsonObject = {};

function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

function isString(value: unknown): value is string {
  return typeof value === 'string';
}

export function optionalObject(value: unknown, field: string): JsonObject | undefined {
  if (value === undefined || value === null) return undefined;
  if (!isObject(value)) throw new MalformedReview(`${field} must be an object`);
  return value;
}

export function object(value: unknown, field: string): JsonObject {
  return optionalObject(value, field) ?? EMPTY;
}

export function text(value: unknown, field: string): string {
  if (value === undefined || value === null) return '';
  if (!isString(value)) throw new MalformedReview(`${field} must be a string`);
  return value;
}

export function list(value: unknown, field: string): unknown[] {
  if (value === undefined || value === null) return [];
  if (!Array.isArray(value)) throw new MalformedReview(`${field} must be a list`);
  return value;
}

export function texts(value: unknown, field: string): string[] {
  const items = list(value, field);
  if (!items.every(isString)) throw new MalformedReview(`${field} must be a list of strings`);
  return items;
}

export function flag(value: unknown, field: string): boolean {
  if (value === undefined || value === null) return false;
  if (typeof value !== 'boolean') throw new MalformedReview(`${field} must be true or false`);
  return value;
}

/** Undefined if `read` finds the JSON malformed. */
export function unlessMalformed<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof MalformedReview) return undefined;
    throw error;
  }
}

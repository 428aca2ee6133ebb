/**
 * Reads a review as Go does: null is absent, unknown keys are ignored, a wrong type is an error. These run for every
 * field of every review, where a schema library's copying shows in the profile.
 */
import { CodedError } from '../../support/errors.js';
import { countKeysOfWidest, parseJson } from '../../support/json.js';

/** The message names a field and never quotes a value, which could be a token. */
export class MalformedReview extends CodedError {
  readonly code = 'MALFORMED_REVIEW';
}

export type JsonObject = Readonly<Record<string, unknown>>;

const EMPTY: JsonObject = {};
/** A key costs many times what a value does, in parsing and in every later step of a review. */
const MAX_KEYS = 50_000;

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

/** Checks a review's envelope. `versions` starts with v1. */
export function openReview(
  body: string,
  kind: string,
  versions: readonly string[],
): { apiVersion: string; spec: JsonObject } {
  if (body.length > MAX_KEYS && countKeysOfWidest(body) > MAX_KEYS)
    throw new MalformedReview(`an object, such as spec.extra, has over ${MAX_KEYS} keys`);
  const json = parseJson(body);
  if (json === undefined) throw new MalformedReview('the body is not valid JSON');
  const review = object(json, 'the body');
  const apiVersion = versions.find((version) => version === review.apiVersion);
  if (!apiVersion) throw new MalformedReview(`apiVersion must be ${versions.join(' or ')}`);
  if (review.kind !== kind) throw new MalformedReview(`kind must be ${kind}`);
  return { apiVersion, spec: object(review.spec, 'spec') };
}

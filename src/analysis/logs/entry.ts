export type Json = Record<string, unknown>;

export function isObject(value: unknown): value is Json {
  return typeof value === 'object' && value !== null;
}

/** The object under a key, or an empty one. */
export function objectAt(parent: Json, key: string): Json {
  const value = parent[key];
  return isObject(value) ? value : {};
}

/**
 * Where an audit event comes from. "proxy" is the proxy's own log, in an envelope or not. "enveloped" is the apiserver's
 * whole event in a cloud's log, and the last two leave parts of it out.
 */
export type Origin = 'apiserver' | 'proxy' | 'enveloped' | 'aks table' | 'gke';

export function isPartialOrigin(origin: Origin): boolean {
  return origin === 'aks table' || origin === 'gke';
}

/** One thing that a log holds, out of its envelopes. */
export type LogEntry =
  | { kind: 'audit'; json: Json; origin: Origin }
  | { kind: 'decision'; json: Json }
  /** "otherLog" is a record of another of a cloud's logs. "morePages" is a reply that says it is not whole. */
  | { kind: 'login' | 'otherLog' | 'morePages' | 'unreadable' };

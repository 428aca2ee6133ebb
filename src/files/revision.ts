import { hash } from 'node:crypto';

/** A short name for some content, the same on every replica. */
export function revisionOf(...parts: readonly string[]): string {
  return hash('sha256', JSON.stringify(parts), 'hex').slice(0, 16);
}

import { createHash } from 'node:crypto';

/** A short name for some content, the same on every replica. */
export function revisionOf(...parts: readonly string[]): string {
  const hash = createHash('sha256');
  for (const part of parts) hash.update(`${part.length}:`).update(part);
  return hash.digest('hex').slice(0, 16);
}

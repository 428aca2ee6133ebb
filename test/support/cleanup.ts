import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const pending = [];

/** Runs after the current test or, when called from beforeAll, after the file. */
export function onCleanup(action) {
  pending.push(action);
}

export const cleanupMark = () => pending.length;

export async function cleanUpTo(mark) {
  while (pending.length > mark) await pending.pop()();
}

export function tempDir() {
  const dir = mkdtempSync(join(tmpdir(), 'kab-'));
  onCleanup(() => rmSync(dir, { recursive: true, force: true, maxRetries: 5 }));
  return dir;
}

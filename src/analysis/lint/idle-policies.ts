/** Files that look like policy, and that nothing reads. */
import { readdir, realpath } from 'node:fs/promises';
import { basename, join } from 'node:path';

const POLICY_NAME = /\.(cedar|ya?ml)\b/i;
/** An editor may add the ".txt". Any other ending is taken for a backup, or for a file that was set aside. */
const CEDAR_NAME = /\.cedar(\.txt)?\s*$/i;
const MAX_FOLDERS = 1000;

export const SUBFOLDER_ADVICE = 'a Cedar store reads only the *.cedar files directly in its directory';

export function looksLikePolicy(path: string): boolean {
  return POLICY_NAME.test(basename(path));
}

export function looksLikeCedar(path: string): boolean {
  return CEDAR_NAME.test(path);
}

/** A folder with a bridge.yaml of its own belongs to another bridge. */
async function listCedarFiles(dir: string): Promise<string[]> {
  const files: string[] = [];
  const folders = [dir];
  for (const folder of folders) {
    const entries = await readdir(folder, { withFileTypes: true }).catch(() => []);
    if (folder !== dir && entries.some(({ name }) => name === 'bridge.yaml')) continue;
    for (const entry of entries) {
      if (entry.name.startsWith('.') || entry.name === 'node_modules') continue;
      if (entry.isDirectory() && folders.length < MAX_FOLDERS) folders.push(join(folder, entry.name));
      else if (looksLikeCedar(entry.name)) files.push(join(folder, entry.name));
    }
  }
  return files.sort();
}

function followLinks(paths: readonly string[]): Promise<string[]> {
  return Promise.all(paths.map((path) => realpath(path).catch(() => path)));
}

/** The Cedar files under `dir` that are none of `used`, and that no link among those leads to. */
export async function findStrayCedarFiles(dir: string, used: readonly string[]): Promise<string[]> {
  const reached = new Set(await followLinks(used));
  const files = await listCedarFiles(dir);
  const real = await followLinks(files);
  return files.filter((file, index) => !reached.has(real[index] ?? file));
}

import { existsSync } from 'node:fs';
import { chown, mkdir, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { messageOf, UserError } from '../support/errors.js';

/** Content by relative path. */
export type Files = Record<string, string>;

const SECRET_NAME = /\.key$|tokens\.csv$/;
const KUBECONFIG_SECRET = /^ +token:/m;

function isSecret(path: string, text: string): boolean {
  return SECRET_NAME.test(path) || (path.endsWith('.kubeconfig') && KUBECONFIG_SECRET.test(text));
}

/** Throws if any of the files is there already. */
export function refuseToOverwrite(dir: string, names: readonly string[], advice: string): void {
  const existing = names.filter((name) => existsSync(join(dir, name)));
  if (existing.length > 0) throw new UserError(`${dir} already has ${existing.join(', ')}; ${advice}`);
}

/** Writes beside each file and then renames them all, so that no reader sees half of one. Secrets get mode 0600. */
export async function writeFiles(dir: string, files: Files): Promise<void> {
  const entries = Object.entries(files).map(([name, text]) => ({
    path: join(dir, name),
    draft: join(dir, `${name}.new`),
    text,
  }));
  try {
    for (const { path, draft, text } of entries) {
      await mkdir(dirname(path), { recursive: true });
      await rm(draft, { force: true });
      await writeFile(draft, text, { mode: isSecret(path, text) ? 0o600 : 0o644, flag: 'wx' });
      // Root must not take a file away from the user that the bridge runs as.
      const old = process.getuid?.() === 0 ? await stat(path).catch(() => undefined) : undefined;
      if (old) await chown(draft, old.uid, old.gid);
    }
    await Promise.all(entries.map(({ path, draft }) => rename(draft, path)));
  } catch (error) {
    throw new UserError(`cannot write to ${dir}: ${messageOf(error)}; choose a folder that this user may write to`);
  }
}

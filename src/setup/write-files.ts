import { existsSync, type Stats, statSync } from 'node:fs';
import { chmod, chown, mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { messageOf, UserError } from '../support/errors.js';

/** Content by relative path. */
export type Files = Record<string, string>;

const SECRET_MODE = 0o600;
const GROUP_READ = 0o040;
const OTHERS_READ = 0o004;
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

/** Gives a file's replacement its mode and owners, so that the same users can read it, and no others. */
async function keepAccess(draft: string, { mode, uid, gid }: Stats, holdsSecret: boolean): Promise<void> {
  const isPublic = (mode & OTHERS_READ) !== 0;
  await chown(draft, uid, gid).catch(() => {
    // With another owner, or another group that counts, the bridge might no longer be able to read the file.
    if (!isPublic && (uid !== process.getuid?.() || (mode & GROUP_READ) !== 0))
      throw new Error(`a private file there belongs to ${uid}:${gid}, and this user cannot keep that`);
  });
  await chmod(draft, holdsSecret && isPublic ? SECRET_MODE : mode);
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
      const old = statSync(path, { throwIfNoEntry: false });
      const holdsSecret = isSecret(path, text);
      await writeFile(draft, text, { mode: old || holdsSecret ? SECRET_MODE : 0o644, flag: 'wx' });
      if (old) await keepAccess(draft, old, holdsSecret);
    }
    await Promise.all(entries.map(({ path, draft }) => rename(draft, path)));
  } catch (error) {
    await Promise.allSettled(entries.map(({ draft }) => rm(draft)));
    throw new UserError(
      `cannot write to ${dir}: ${messageOf(error)}; run this as its owner, or choose a folder that this user may write to`,
    );
  }
}

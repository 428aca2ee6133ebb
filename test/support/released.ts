import { existsSync, mkdirSync, mkdtempSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { programCache } from '../../src/dev/programs.js';
import { packageFile } from '../../src/support/package-files.js';
import { run } from './processes.js';

/** The commits that count as releases, oldest first. */
export const RELEASES = ['2e34a78', '6127393'];

/** A release, built from the git history with the dependencies of its own lock file. It is kept for later runs. */
export async function buildRelease(commit) {
  // Not under node_modules, where the compiler takes a release's own files for a library's.
  const cache = join(programCache(), 'releases');
  const dir = join(cache, commit);
  if (!existsSync(dir)) {
    mkdirSync(cache, { recursive: true });
    const scratch = mkdtempSync(`${dir}-`);
    const script =
      'git -C "$1" archive -o "$PWD/source.tar" "$2" && tar xf source.tar && npm ci --prefer-offline --no-audit';
    const built = await run('sh', ['-c', script, 'sh', packageFile(), commit], { cwd: scratch });
    expect(built.status, `${commit} must be in the clone's history:\n${built.stderr}`).toBe(0);
    // Another test file may have built it meanwhile.
    if (!existsSync(dir)) renameSync(scratch, dir);
  }
  return { dir, cli: join(dir, 'dist/src/cli/main.js') };
}

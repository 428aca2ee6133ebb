import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { messageOf, UserError } from '../../support/errors.js';

/** Runs `action` with a folder that only this user can enter, since a Secret's keys may be written there. */
export async function withScratchFolder<Result>(action: (folder: string) => Promise<Result>): Promise<Result> {
  const folder = await mkdtemp(join(resolve(tmpdir()), 'pod-')).catch((error: unknown) => {
    throw new UserError(
      `cannot lay out the pod's files (${messageOf(error)}); set TMPDIR to a folder that can be written`,
    );
  });
  try {
    return await action(folder);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

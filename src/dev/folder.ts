import { existsSync, rmSync } from 'node:fs';
import { mkdtemp, readdir, rm } from 'node:fs/promises';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { readText } from '../files/read.js';
import { socketAddress } from '../net/address.js';
import { listen } from '../net/listen.js';
import { writeFiles, type Files } from '../setup/write-files.js';
import { UserError } from '../support/errors.js';
import { sampleToken } from './sample.js';

/** Holds the sample user's token, and marks the folder as one that dev may write over. */
const MARKER = 'dev-token.key';
const EDITED = ['tokens.csv', 'rules.yaml'];

export interface DevFolder {
  dir: string;
  token: string;
  /** What the user may have edited during an earlier run. */
  kept: Files;
}

/** The folder that the user chose, or else one that goes when the process exits. */
export async function openFolder(chosen: string | undefined): Promise<DevFolder> {
  if (chosen === undefined) {
    const dir = await mkdtemp(join(tmpdir(), 'kube-auth-bridge-'));
    process.on('exit', () => rmSync(dir, { recursive: true, force: true, maxRetries: 5 }));
    return { dir, token: sampleToken(), kept: {} };
  }
  const dir = resolve(chosen);
  const lock = socketAddress(join(dir, 'in-use.sock'));
  if (!existsSync(join(dir, MARKER))) {
    if ((await readdir(dir).catch(() => [])).length > 0)
      throw new UserError(`${dir} has files that dev did not write; give --dir a new or empty folder`);
    await writeFiles(dir, { [MARKER]: sampleToken() });
  }
  // A second dev in this folder fails here, before it has replaced the first one's certificates.
  await listen(createServer((socket) => socket.destroy()).unref(), lock);
  await rm(join(dir, 'cluster'), { recursive: true, force: true });
  const kept: Files = {};
  for (const name of EDITED) if (existsSync(join(dir, name))) kept[name] = await readText(join(dir, name));
  return { dir, token: (await readText(join(dir, MARKER))).trim(), kept };
}

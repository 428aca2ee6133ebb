/** Packs kube-auth-bridge-sdk from dist/. The arguments are those of `npm pack`. */
import { spawnSync } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { sdkPackage } from '../src/setup/sdk-package.js';
import { writeFiles } from '../src/setup/write-files.js';

const folder = await mkdtemp(join(tmpdir(), 'kube-auth-bridge-sdk-'));
try {
  await writeFiles(folder, await sdkPackage());
  const options = { stdio: 'inherit', cwd: process.env.INIT_CWD } as const;
  process.exitCode = spawnSync('npm', ['pack', folder, ...process.argv.slice(2)], options).status ?? 1;
} finally {
  await rm(folder, { recursive: true });
}

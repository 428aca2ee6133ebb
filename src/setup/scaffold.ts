import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { packageFile } from '../support/package-files.js';
import { sdkPackage } from './sdk-package.js';
import { refuseToOverwrite, writeFiles, type Files } from './write-files.js';

const CONTRACT = 'proto/kubeauth/plugin/v1';
/** What building an example in place leaves among its files. */
const GENERATED = /\.pb\.go$|^(plugin|go\.sum|package-lock\.json)$/;

async function readFolder(...path: string[]): Promise<Files> {
  const folder = packageFile(...path);
  const entries = (await readdir(folder, { withFileTypes: true })).filter(
    (entry) => entry.isFile() && !GENERATED.test(entry.name),
  );
  return Object.fromEntries(
    await Promise.all(entries.map(async ({ name }) => [name, await readFile(join(folder, name), 'utf8')] as const)),
  );
}

function under(folder: string, files: Files): Files {
  return Object.fromEntries(Object.entries(files).map(([name, text]) => [join(folder, name), text]));
}

/** Copies one of examples/, with its manifests and its own copy of the SDK or the contract. */
export async function copyExample(example: string, dir: string): Promise<void> {
  // npm leaves a .gitignore out of a package, so the examples keep theirs under another name.
  const { 'ignore.txt': ignored, ...own } = await readFolder('examples', example);
  const files = {
    ...own,
    ...(ignored && { '.gitignore': ignored, '.dockerignore': ignored }),
    ...(own.Dockerfile && under('deploy', await readFolder('examples', 'deploy'))),
    ...(example === 'typescript' ? under('sdk', await sdkPackage()) : under(CONTRACT, await readFolder(CONTRACT))),
  };
  refuseToOverwrite(
    dir,
    Object.keys(files).filter((name) => !name.includes('/lib/')),
    'choose an empty folder',
  );
  await writeFiles(dir, files);
}

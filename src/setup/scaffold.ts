import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { packageFile } from '../support/package-files.js';
import { refuseToOverwrite, writeFiles, type Files } from './write-files.js';

const CONTRACT = 'proto/kubeauth/plugin/v1';
/** What building an example in place leaves among its files. */
const GENERATED = /\.pb\.go$|^(plugin|go\.sum|package-lock\.json)$/;

async function readFolder(folder: string, prefix: string): Promise<Files> {
  const entries = (await readdir(folder, { withFileTypes: true })).filter(
    (entry) => entry.isFile() && !GENERATED.test(entry.name),
  );
  return Object.fromEntries(
    await Promise.all(
      entries.map(async ({ name }) => [join(prefix, name), await readFile(join(folder, name), 'utf8')] as const),
    ),
  );
}

/** Copies one of examples/, with the contract or, for the SDK, a link to this package. */
export async function copyExample(example: string, dir: string): Promise<void> {
  const files = await readFolder(packageFile('examples', example), '');
  const [manifest, link] = [files['package.json'], '"file:../.."'];
  if (manifest?.includes(link))
    files['package.json'] = manifest.replace(link, () => JSON.stringify(`file:${packageFile()}`));
  else Object.assign(files, await readFolder(packageFile(CONTRACT), CONTRACT));
  refuseToOverwrite(dir, Object.keys(files), 'choose an empty folder');
  await writeFiles(dir, files);
}

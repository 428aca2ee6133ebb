/** Debian's packages, for the programs that conda-forge lacks. They are unpacked into a cache, which needs no root. */
import { execFile } from 'node:child_process';
import { hash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { machine } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { programCache } from '../../src/dev/programs.js';

const exec = promisify(execFile);

/** An apt configuration that reads the system's sources, and writes only in `scratch`. */
function aptConfiguration(scratch, isWholeSystem) {
  return [
    // The system's hooks would change the system.
    '#clear APT::Update;',
    `Dir::State::Lists "${scratch}/lists";`,
    `Dir::Cache "${scratch}";`,
    // With an empty record of what is installed, apt fetches every dependency.
    isWholeSystem ? 'Dir::State::Status "/dev/null";' : '',
    'Debug::NoLocking "true";',
    'Acquire::Languages "none";',
    'Acquire::Retries "2";',
    'APT::Install-Recommends "false";\n',
  ].join('\n');
}

/**
 * Returns a folder that holds the packages, and those of their dependencies that this system lacks. With
 * `isWholeSystem` it holds every dependency, so that it can be a program's root directory.
 */
export async function unpackDebian({ packages, isWholeSystem = false }, announce) {
  const root = join(programCache(), `debian-${packages[0]}-${hash('sha256', packages.join()).slice(0, 8)}`);
  if (existsSync(root)) return root;
  announce(`Unpacking ${packages.join(', ')} from Debian into ${root}`);
  mkdirSync(dirname(root), { recursive: true });
  const scratch = mkdtempSync(`${root}-`);
  try {
    const [archives, files, configuration] = ['archives', 'files', 'apt.conf'].map((name) => join(scratch, name));
    for (const folder of [archives, join(scratch, 'lists')]) mkdirSync(join(folder, 'partial'), { recursive: true });
    writeFileSync(configuration, aptConfiguration(scratch, isWholeSystem));
    const apt = (...args) => exec('apt-get', ['--config-file', configuration, '--quiet', '--yes', ...args]);
    await apt('update');
    await apt('install', '--download-only', '--reinstall', ...packages);
    for (const name of readdirSync(archives).filter((name) => name.endsWith('.deb')))
      await exec('dpkg-deb', ['--extract', join(archives, name), files]);
    // Another test file may have unpacked them meanwhile.
    if (!existsSync(root)) renameSync(files, root);
    return root;
  } catch (error) {
    throw new Error(
      `cannot fetch ${packages.join(', ')}: ${error.message}\nThese tests need Debian 12, and an apt-get that reaches its mirror. Elsewhere, run them in a container of node:24-bookworm, or run "npm run test:quick".`,
      { cause: error },
    );
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

/** The environment in which a program of `root` finds the libraries that were unpacked with it. */
export function librariesIn(root) {
  const triplet = readdirSync('/usr/lib').find((name) => name.startsWith(`${machine()}-linux-`));
  return { LD_LIBRARY_PATH: `${root}/usr/lib/${triplet}:${root}/lib/${triplet}` };
}

import { readFile } from 'node:fs/promises';
import { join, posix } from 'node:path';

/** The compiler writes each import and re-export on one line. */
const IMPORT = /(?:^(?:import|export) (?:.* from )?|\bimport\()['"]([^'"]+)['"]/gm;
const PACKAGE_NAME = /^(?:@[^/]+\/)?[^/]+/;

export interface Modules {
  /** The text of each file, by its path in the folder. */
  files: Record<string, string>;
  /** The packages that those files import. */
  libraries: Set<string | undefined>;
}

/** The compiled files that `entries` reach. Code leads to code, and a declaration file to others of its kind. */
export async function readModules(folder: string, entries: readonly string[]): Promise<Modules> {
  const modules: Modules = { files: {}, libraries: new Set() };
  const paths = new Set(entries);
  for (const path of paths) {
    const text = await readFile(join(folder, path), 'utf8');
    const extension = path.endsWith('.d.ts') ? '.d.ts' : '.js';
    modules.files[path] = text;
    for (const [, target = ''] of text.matchAll(IMPORT)) {
      if (target.startsWith('.')) paths.add(posix.join(posix.dirname(path), target.replace(/\.js$/, extension)));
      else modules.libraries.add(PACKAGE_NAME.exec(target)?.[0]);
    }
  }
  return modules;
}

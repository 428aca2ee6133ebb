import { readFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import * as z from 'zod';
import { packageFile } from '../support/package-files.js';
import type { Files } from './write-files.js';

/** The compiler writes each import and re-export on one line. */
const IMPORT = /(?:^(?:import|export) (?:.* from )?|\bimport\()['"]([^'"]+)['"]/gm;
const PACKAGE_NAME = /^(?:@[^/]+\/)?[^/]+/;

interface Modules {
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

const ENTRY = 'src/sdk/index';

const manifestSchema = z.object({
  version: z.string(),
  license: z.string(),
  engines: z.record(z.string(), z.string()),
  dependencies: z.record(z.string(), z.string()),
});

/** The package kube-auth-bridge-sdk: the built files that the SDK reaches, and only the libraries that they import. */
export async function sdkPackage(): Promise<Files> {
  const { files, libraries } = await readModules(packageFile('dist'), [`${ENTRY}.js`, `${ENTRY}.d.ts`]);
  const own = manifestSchema.parse(JSON.parse(await readFile(packageFile('package.json'), 'utf8')));
  const manifest = {
    name: 'kube-auth-bridge-sdk',
    description: 'Serves a function as a kube-auth-bridge plugin',
    type: 'module',
    exports: { types: `./lib/${ENTRY}.d.ts`, default: `./lib/${ENTRY}.js` },
    ...own,
    dependencies: Object.fromEntries(Object.entries(own.dependencies).filter(([name]) => libraries.has(name))),
  };
  return {
    ...Object.fromEntries(Object.entries(files).map(([path, text]) => [`lib/${path}`, text])),
    LICENSE: await readFile(packageFile('LICENSE'), 'utf8'),
    'package.json': `${JSON.stringify(manifest, null, 2)}\n`,
  };
}

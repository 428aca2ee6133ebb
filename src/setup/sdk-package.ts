import { readFile } from 'node:fs/promises';
import { posix } from 'node:path';
import { z } from 'zod';
import { packageFile } from '../support/package-files.js';
import type { Files } from './write-files.js';

const ENTRY = 'src/sdk/index';
/** The compiler writes each import and re-export on one line. */
const IMPORT = /(?:^(?:import|export) (?:.* from )?|\bimport\()['"]([^'"]+)['"]/gm;
const PACKAGE_NAME = /^(?:@[^/]+\/)?[^/]+/;

const manifestSchema = z.object({
  version: z.string(),
  license: z.string(),
  engines: z.record(z.string(), z.string()),
  dependencies: z.record(z.string(), z.string()),
});

/** The package kube-auth-bridge-sdk: the built files that the SDK reaches, and only the libraries that they import. */
export async function sdkPackage(): Promise<Files> {
  const files: Files = { LICENSE: await readFile(packageFile('LICENSE'), 'utf8') };
  const libraries = new Set<string | undefined>();
  for (const extension of ['.js', '.d.ts']) {
    const paths = new Set([ENTRY + extension]);
    for (const path of paths) {
      const text = await readFile(packageFile('dist', path), 'utf8');
      files[`lib/${path}`] = text;
      for (const [, target = ''] of text.matchAll(IMPORT)) {
        if (target.startsWith('.')) paths.add(posix.join(posix.dirname(path), target.replace(/\.js$/, extension)));
        else libraries.add(PACKAGE_NAME.exec(target)?.[0]);
      }
    }
  }
  const own = manifestSchema.parse(JSON.parse(await readFile(packageFile('package.json'), 'utf8')));
  const manifest = {
    name: 'kube-auth-bridge-sdk',
    description: 'Serves a function as a kube-auth-bridge plugin',
    type: 'module',
    exports: { types: `./lib/${ENTRY}.d.ts`, default: `./lib/${ENTRY}.js` },
    ...own,
    dependencies: Object.fromEntries(Object.entries(own.dependencies).filter(([name]) => libraries.has(name))),
  };
  return { ...files, 'package.json': `${JSON.stringify(manifest, null, 2)}\n` };
}

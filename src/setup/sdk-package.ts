import { readFile } from 'node:fs/promises';
import * as z from 'zod';
import { packageFile } from '../support/package-files.js';
import { readModules } from './module-graph.js';
import type { Files } from './write-files.js';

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

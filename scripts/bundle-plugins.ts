/** Where a bundle would behave otherwise than the same modules do under Node. */
import { readFile } from 'node:fs/promises';
import { relative } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Plugin } from 'esbuild';
import { packageFile } from '../src/support/package-files.js';

/** Splitting can change the order in which modules run, and the X.509 library's injector fails if it runs first. */
export const reflectMetadataFirst: Plugin = {
  name: 'reflect-metadata first',
  setup: (bundler) =>
    bundler.onLoad({ filter: /tsyringe.dist.cjs.index\.js$/ }, async ({ path }) => ({
      contents: `require('reflect-metadata');${await readFile(path, 'utf8')}`,
    })),
};

/** To import one of these, Node reads all of its exports, and so loads a WebSocket client or its root certificates. */
export const requireCostlyBuiltins: Plugin = {
  name: 'require costly built-ins',
  setup(bundler) {
    bundler.onResolve({ filter: /^node:(http|tls)$/ }, ({ path, kind }) =>
      kind === 'import-statement' ? { path, namespace: 'required' } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: 'required' }, ({ path }) => ({
      contents: `module.exports = require('${path}');`,
    }));
  },
};

/** An `import()` of a CommonJS library would give only its default export. This gives it the names that Node finds. */
export const keepNamedExports: Plugin = {
  name: 'keep named exports',
  setup(bundler) {
    bundler.onResolve({ filter: /./ }, async ({ path, kind, resolveDir }) => {
      if (kind !== 'dynamic-import') return undefined;
      const target = await bundler.resolve(path, { kind: 'import-statement', resolveDir });
      // Relative, so that the bundle names no folder of the machine that built it.
      const file = relative(packageFile(), target.path);
      return !target.external && file.startsWith('node_modules') ? { path: file, namespace: 'exports-of' } : undefined;
    });
    bundler.onLoad({ filter: /./, namespace: 'exports-of' }, async ({ path }) => {
      const library: object = await import(pathToFileURL(packageFile(path)).href);
      const names = Object.keys(library).filter((name) => /^\w+$/.test(name));
      return { contents: `export { ${names.join()} } from './${path}';`, resolveDir: packageFile() };
    });
  },
};

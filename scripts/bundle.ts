/**
 * Makes dist/, which is what ships. The commands carry their libraries with them, which makes the install small and the
 * start quick. The SDK stays as the compiler wrote it, so that a plugin shares gRPC and OpenTelemetry with it.
 */
import { rm } from 'node:fs/promises';
import { build } from 'esbuild';
import { readModules } from '../src/setup/sdk-package.js';
import { writeFiles } from '../src/setup/write-files.js';
import { packageFile } from '../src/support/package-files.js';
import { keepNamedExports, reflectMetadataFirst, requireCostlyBuiltins } from './bundle-plugins.js';
import { describeLibraries } from './notices.js';

const DIST = packageFile('dist');
const BUNDLED = [
  'src/cli/main.ts',
  'src/cli/kubectl-access.ts',
  'src/runtime/worker-main.ts',
  'src/conformance/index.ts',
];
const COPIED = ['src/sdk/index.js', 'src/sdk/index.d.ts', 'src/conformance/index.d.ts'];

await rm(DIST, { recursive: true, force: true });
const { metafile } = await build({
  absWorkingDir: packageFile(),
  entryPoints: BUNDLED,
  outdir: DIST,
  outbase: '.',
  chunkNames: 'chunks/[name]-[hash]',
  bundle: true,
  // Each command and each built-in still loads only the code that it needs.
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  // Libraries in CommonJS call require() for Node's own modules.
  banner: { js: "const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);" },
  // Nothing is minified, so a stack trace names each function. With --enable-source-maps it names the source's line too.
  sourcemap: 'linked',
  sourcesContent: false,
  plugins: [reflectMetadataFirst, requireCostlyBuiltins, keepNamedExports],
  metafile: true,
  logLevel: 'warning',
});
await writeFiles(DIST, {
  ...(await readModules(packageFile('build'), COPIED)).files,
  ...(await describeLibraries(Object.keys(metafile.inputs))),
});

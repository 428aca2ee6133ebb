import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

const root = dirname(createRequire(import.meta.url).resolve('kube-auth-bridge/package.json'));

/** The path of a file that ships in the package. */
export function packageFile(...parts: string[]): string {
  return join(root, ...parts);
}

export function packageVersion(): string {
  const manifest: unknown = createRequire(import.meta.url)(packageFile('package.json'));
  return manifest instanceof Object && 'version' in manifest ? String(manifest.version) : '';
}

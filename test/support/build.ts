import { execFileSync } from 'node:child_process';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';

const INPUTS = ['src', 'gen', 'scripts'];

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** The command and the workers run from dist/, so a stale build would have the tests judge old code. */
export function setup() {
  const builtAt = changedAt('dist/sbom.cdx.json');
  const files = INPUTS.flatMap((folder) => readdirSync(folder, { recursive: true }).map((name) => join(folder, name)));
  if ([...INPUTS, ...files, 'package.json', 'package-lock.json'].some((path) => changedAt(path) > builtAt)) {
    execFileSync('npm', ['run', '--silent', 'build'], { stdio: 'inherit' });
  }
}

/** Sorts the test files by what they start, which shows in what they import. */
import { readdirSync } from 'node:fs';
import { relative, resolve } from 'node:path';
import { findPath } from '../../scripts/eslint-imports.js';

const imports = (file, helper) => findPath(resolve(file), resolve('test/support', helper)) !== undefined;

function tierOf(file) {
  if (imports(file, 'cluster.ts')) return 'cluster';
  return imports(file, 'allow-processes.ts') ? 'process' : 'quick';
}

export function filesOfTier(tier) {
  return readdirSync('test', { recursive: true })
    .filter((name) => name.endsWith('.test.ts'))
    .map((name) => relative('.', resolve('test', name)))
    .filter((file) => tierOf(file) === tier);
}

import fc from 'fast-check';
import { afterAll, afterEach, beforeEach } from 'vitest';
import { cleanUpTo, cleanupMark } from './cleanup.js';

fc.configureGlobal({ seed: Number(process.env.TEST_SEED ?? 20261225), numRuns: 200 });
for (const name of Object.keys(process.env)) if (/^OTEL_|^(https?|all|no)_proxy$/i.test(name)) delete process.env[name];

let mark = 0;
beforeEach(() => {
  mark = cleanupMark();
});
afterEach(() => cleanUpTo(mark));
afterAll(() => cleanUpTo(0));

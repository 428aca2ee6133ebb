import fc from 'fast-check';
import { afterAll, afterEach, beforeEach, expect } from 'vitest';
import { cleanupMark, cleanUpTo } from './cleanup.js';
import { processGuard } from './process-guard.js';

fc.configureGlobal({ seed: Number(process.env.TEST_SEED ?? 20261225), numRuns: 200 });
for (const name of Object.keys(process.env)) if (/^OTEL_|^(https?|all|no)_proxy$/i.test(name)) delete process.env[name];

let mark = 0;
beforeEach(() => {
  mark = cleanupMark();
});
afterEach(() => cleanUpTo(mark));
afterAll(async () => {
  await cleanUpTo(0);
  // The code under test may have caught the guard's error.
  expect(processGuard.refused, 'import test/support/allow-processes.js to start these').toEqual([]);
});

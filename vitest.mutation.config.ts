import { defineConfig } from 'vitest/config';
import { filesOfTier } from './test/support/tiers.js';
import { COMMON } from './vitest.config.js';

/** The tests beside the code that stryker.config.json mutates. A mutant that only a distant test kills counts as a survivor. */
const BESIDE =
  /^test\/(engine|plugins\/static|kubernetes\/model|net\/trust|fronts\/rules|fronts\/proxy\/(access|headers))/;

export default defineConfig({
  // Stryker credits a module's top level to the first test that loads it, so the lazily loaded plugin is loaded first.
  test: {
    ...COMMON,
    setupFiles: [...COMMON.setupFiles, 'src/plugins/static/index.ts'],
    include: filesOfTier('quick').filter((file) => BESIDE.test(file)),
  },
});

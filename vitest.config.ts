import { defineConfig } from 'vitest/config';
import { filesOfTier } from './test/support/tiers.js';

export const COMMON = {
  setupFiles: ['test/support/setup.ts'],
  // No client may look for instance metadata, a real account, a proxy or a collector.
  env: {
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_CONFIG_FILE: '/dev/null',
    AWS_SHARED_CREDENTIALS_FILE: '/dev/null',
    KUBECONFIG: '/dev/null',
  },
  testTimeout: 120_000,
  hookTimeout: 180_000,
  expect: { poll: { timeout: 30_000, interval: 25 } },
};

const BUILT = { globalSetup: ['test/support/build.ts'] };

export default defineConfig({
  test: {
    // Kept out of the projects, where it would override --maxWorkers.
    maxWorkers: 2,
    projects: [
      { test: { ...COMMON, name: 'quick', include: filesOfTier('quick') } },
      { test: { ...COMMON, ...BUILT, name: 'process', include: filesOfTier('process') } },
      { test: { ...COMMON, ...BUILT, name: 'cluster', include: filesOfTier('cluster') } },
    ],
  },
});

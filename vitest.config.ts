import { defineConfig } from 'vitest/config';

/** What `npm run test:quick` runs. These files need no program but Node, and take a few seconds each at most. */
const QUICK = [
  'client/transports',
  'config/*',
  'engine/*',
  'files/{as-saved,nearest,worker,yaml}',
  'kube/work-queue',
  'offline/enrichment-lint',
  'plugins/aws-iam/{files,mappings,token}',
  'plugins/cedar/{decisions,policy-resource}',
  'plugins/ldap/{lockout-guard,partial-results}',
  'plugins/login/forges',
  'plugins/oidc/{file,tokens}',
  'plugins/static/*',
  'plugins/webhook/*',
  'proxy/parsers',
  'sdk/{answers,serve}',
  'webhook/reviews',
].map((name) => `test/${name}.test.ts`);

const COMMON = {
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

export default defineConfig({
  test: {
    // Kept out of the projects, where it would override --maxWorkers.
    maxWorkers: 2,
    // Each file is in exactly one of the two.
    projects: [
      { test: { ...COMMON, name: 'quick', include: QUICK } },
      {
        test: {
          ...COMMON,
          name: 'rest',
          include: ['test/**/*.test.ts'],
          exclude: QUICK,
          globalSetup: ['test/support/install-toolsets.ts'],
        },
      },
    ],
  },
});

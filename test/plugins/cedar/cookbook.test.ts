import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { writeFiles } from '../../../src/setup/write-files.js';
import { packageFile } from '../../../src/support/package-files.js';
import { TestBridge } from '../../support/bridge.js';
import { tempDir } from '../../support/cleanup.js';
import { socketAddress } from '../../support/plugins.js';
import { CLI, runCli, startNode } from '../../support/processes.js';

test('the cookbook passes its cases, which cover each policy; check fails on a broken file', async () => {
  const bridge = await TestBridge.prepare({ port: 9443 });
  cpSync(packageFile('examples/cedar'), bridge.dir, { recursive: true });
  const read = (...path) => readFileSync(join(bridge.dir, ...path), 'utf8');
  const passed = await bridge.command('check', '--cases', join(bridge.dir, 'cases.yaml'));
  expect(passed).toMatchObject({ status: 0, stdout: expect.not.stringContaining('warning') });
  const policies = readdirSync(join(bridge.dir, 'policies'))
    .map((file) => read('policies', file))
    .join();
  for (const [, id] of policies.matchAll(/@id\("(.*)"\)/g)) expect(read('cases.yaml')).toContain(`reason: ${id}\n`);

  await bridge.write({ 'policies/typo.cedar': 'forbid (' });
  expect(await bridge.command('check')).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/^error: .*typo.cedar:1:9.*\nFAILED: 1 error\n$/),
  });
});

test('served as a gRPC plugin, it passes plugin test with the same cases', async () => {
  const [dir, address] = [tempDir(), socketAddress()];
  const stores = [{ directory: packageFile('examples/cedar/policies') }];
  await writeFiles(dir, { 'cedar.yaml': JSON.stringify({ stores }) });
  await startNode([CLI, 'plugin', 'serve', 'cedar', '--config', join(dir, 'cedar.yaml'), '--listen', address]);
  const { status, stdout } = await runCli([
    'plugin',
    'test',
    address,
    '--cases',
    packageFile('examples/cedar/cases.yaml'),
  ]);
  expect(status, stdout).toBe(0);
});

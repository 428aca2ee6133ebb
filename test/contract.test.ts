import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { packageFile } from '../src/support/package-files.js';
import { tempDir } from './support/cleanup.js';
import { run } from './support/processes.js';

const FIELD = '  string path = 2;';

/** A repository that has released the contract, and then edits one field. */
async function repositoryWith(replacement) {
  const cwd = tempDir();
  for (const name of ['proto', 'contract', 'scripts', 'buf.yaml', 'package.json'])
    cpSync(packageFile(name), join(cwd, name), { recursive: true });
  const sh = (command) =>
    run('sh', ['-c', command], { cwd, env: { PATH: `${packageFile('node_modules/.bin')}:${process.env.PATH}` } });
  const commit = 'git add -A && git -c user.name=test -c user.email=test@example.com commit -qm change';
  await sh(`git init -q && ${commit}`);
  const file = join(cwd, 'proto/kubeauth/plugin/v1/authorizer.proto');
  writeFileSync(file, readFileSync(file, 'utf8').replace(FIELD, replacement));
  return {
    check: () => sh('npm run -s contract:check'),
    refresh: () => sh(`npm run -s contract:release && ${commit}`),
  };
}

test.each([
  ['renumbering', '  string path = 3;', 'was deleted'],
  ['retyping', '  bytes path = 2;', 'changed type'],
  ['removing', '  reserved 2;', 'was deleted'],
])('%s a field fails the check, also after the image is refreshed', async (_, replacement, message) => {
  const { check, refresh } = await repositoryWith(replacement);
  expect(await check()).toMatchObject({ status: 100, stdout: expect.stringContaining(message) });
  expect((await refresh()).status).toBe(0);
  expect(await check()).toMatchObject({ status: 100, stdout: expect.stringContaining(message) });
});

test('adding a field passes, once the image guards it too', async () => {
  const { check, refresh } = await repositoryWith(`${FIELD}\n  string query = 3;`);
  expect((await check()).stderr).toContain('does not guard the latest additions');
  await refresh();
  expect((await check()).status).toBe(0);
});

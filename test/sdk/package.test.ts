import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { packageFile } from '../../src/support/package-files.js';
import { tempDir } from '../support/cleanup.js';
import { run, runCli, startNode } from '../support/processes.js';

const PLUGIN = `import { abstain, servePlugin } from 'kube-auth-bridge-sdk';
const authenticate = ({ token }) => (token === 'crash-on-this' ? JSON.parse(token) : abstain());
await servePlugin({ authenticate }, { listen: 'unix:plugin.sock' });
console.log('listening');`;

test('the packed SDK installs in under 25 MB, and a plugin on it runs as one file', { timeout: 300_000 }, async () => {
  const cwd = tempDir();
  const pack = ['run', '--ignore-scripts', 'pack:sdk', '--', '--pack-destination', cwd];
  expect(await run('npm', pack, { cwd: packageFile() })).toMatchObject({ status: 0 });
  const install = ['install', '--prefer-offline', '--no-audit', '--prefix', '.', `./${readdirSync(cwd)[0]}`];
  expect(await run('npm', install, { cwd })).toMatchObject({ status: 0 });
  expect(parseInt((await run('du', ['-sk', 'node_modules'], { cwd })).stdout) * 1024).toBeLessThan(25_000_000);

  writeFileSync(join(cwd, 'main.ts'), PLUGIN);
  const { scripts } = JSON.parse(readFileSync(packageFile('examples/typescript/package.json'), 'utf8'));
  const env = { PATH: `${packageFile('node_modules/.bin')}:${process.env.PATH}` };
  expect(await run('sh', ['-c', scripts.build.replace('tsc && ', '')], { cwd, env })).toMatchObject({ status: 0 });
  rmSync(join(cwd, 'node_modules'), { recursive: true });
  const plugin = await startNode(['dist/plugin.mjs'], { cwd });

  writeFileSync(join(cwd, 'cases.yaml'), 'cases: [{ token: crash-on-this, expect: failure }]');
  const kit = await runCli('plugin test unix:plugin.sock --strict --cases cases.yaml --timeout 30s'.split(' '), {
    cwd,
  });
  expect(kit.status, kit.stdout).toBe(0);
  await expect.poll(() => plugin.output).toMatch(/SyntaxError.*at .*plugin\.mjs/);
  expect(plugin.output).not.toContain('crash-on');
});

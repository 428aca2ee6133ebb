import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { packageFile } from '../../src/support/package-files.js';
import { onCleanup, tempDir } from '../support/cleanup.js';
import { socketAddress } from '../support/plugins.js';
import { run, start, startNode } from '../support/processes.js';

test(
  "the tarball holds only what users need, and works outside the checkout with the README's plugin",
  { timeout: 600_000 },
  async () => {
    const cwd = join(tempDir(), 'user');
    mkdirSync(cwd);
    const packed = await run('npm', ['pack', '--ignore-scripts', '--json', '--pack-destination', cwd], {
      cwd: packageFile(),
    });
    const [{ filename, files }] = JSON.parse(packed.stdout.slice(packed.stdout.search(/^\[/m)));
    expect([...new Set(files.map(({ path }) => path.split('/')[0]))].sort()).toEqual([
      'LICENSE',
      'README.md',
      'deploy',
      'dist',
      'examples',
      'package.json',
      'proto',
      'schemas',
    ]);

    writeFileSync(join(cwd, 'package.json'), '{"type":"module","private":true}');
    expect(
      await run('npm', ['install', '--prefer-offline', '--no-audit', `./${filename}`, '@types/node@20'], { cwd }),
    ).toMatchObject({ status: 0 });
    const command = join(cwd, 'node_modules/.bin/kube-auth-bridge');

    const dev = start(command, ['dev'], { cwd });
    onCleanup(() => dev.stop('SIGINT'));
    await dev.waitUntil(() => dev.output.includes('Press Ctrl-C'));
    expect((await run('sh', ['-c', /# An allow\n(.*)/.exec(dev.output)[1]])).stdout).toContain('"allowed":true');

    const address = socketAddress();
    const source = /```ts\n([^]*?)```/.exec(readFileSync(packageFile('README.md'), 'utf8'))[1];
    writeFileSync(join(cwd, 'plugin.ts'), `${source.replace(/unix:[^']*/, address)}console.log('listening');\n`);
    const tsc = [
      packageFile('node_modules/typescript/bin/tsc'),
      '--strict',
      '--module',
      'nodenext',
      '--target',
      'es2023',
      '--types',
      'node',
      'plugin.ts',
    ];
    expect(await run(process.execPath, tsc, { cwd })).toMatchObject({ status: 0 });
    await startNode(['plugin.js'], { cwd });
    expect(await run(command, ['plugin', 'test', address, '--timeout', '30s'], { cwd })).toMatchObject({ status: 0 });
    for (const language of ['typescript', 'go', 'python'])
      expect((await run(command, ['plugin', 'new', language, '--language', language], { cwd })).status).toBe(0);
  },
);

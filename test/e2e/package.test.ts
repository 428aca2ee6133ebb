import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { packageFile } from '../../src/support/package-files.js';
import { onCleanup, tempDir } from '../support/cleanup.js';
import { socketAddress } from '../support/plugins.js';
import { run, start, startNode } from '../support/processes.js';

const KIT = `import { runConformance } from 'kube-auth-bridge/conformance';
console.log((await runConformance(process.argv[2], { only: ['describe'], timeoutMs: 30_000 })).ok);`;

const read = (name) => readFileSync(packageFile('dist', name), 'utf8');
const code = readdirSync(packageFile('dist'), { recursive: true }).filter((name) => name.endsWith('.js'));

test('every part of the bundle loads by itself, and one that loads late has named exports', async () => {
  const late = code.flatMap((name) => [...read(name).matchAll(/import\("[./]*(?:chunks\/)?([\w-]+\.js)"\)/g)]);
  expect(late.length).toBeGreaterThan(20);
  const script = 'console.log(Object.keys(await import(process.argv[1])).some((name) => name !== "default"))';
  for (const name of new Set(late.map(([, name]) => name))) {
    const loaded = await run(process.execPath, ['--input-type=module', '-e', script, packageFile('dist/chunks', name)]);
    expect(loaded, name).toMatchObject({ status: 0, stdout: 'true\n' });
  }
});

test("zod's translations stay out of the bundle", () => {
  // They slow every start, and come in with `import { z }` or a value of `z.core`. Write `import * as z`.
  const locales = code.flatMap((name) => read(name).match(/^\/\/ node_modules\/zod\/.*\/locales\/.*/gm) ?? []);
  expect(locales.map((path) => basename(path))).toEqual(['en.js']);
});

test('the bill of materials and the licences name every library in the bundle', () => {
  const marks = code.flatMap((name) => [...read(name).matchAll(/^\/\/ ((?:\/?node_modules\/(?:@[^/]+\/)?[^/]+)+)/gm)]);
  const bundled = [...new Set(marks.map(([, folder]) => folder))].map((folder) => {
    const { name, version } = JSON.parse(read(`../${folder}/package.json`));
    return `${name} ${version}`;
  });
  expect(bundled).toContainEqual(expect.stringMatching(/^zod /));
  const listed = JSON.parse(read('sbom.cdx.json')).components.map(({ name, version }) => `${name} ${version}`);
  expect(listed).toEqual(expect.arrayContaining(bundled));
  const licences = read('THIRD-PARTY-LICENSES.txt');
  expect(bundled.filter((library) => !licences.includes(`\n${library} (`))).toEqual([]);
});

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
      'CHANGELOG.md',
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
    expect(parseInt((await run('du', ['-sk', 'node_modules'], { cwd })).stdout) * 1024).toBeLessThan(60_000_000);
    const command = join(cwd, 'node_modules/.bin/kube-auth-bridge');

    const policy = ['guarantees.yaml', '--config', 'bridge.yaml', '--rbac', 'rbac.yaml'];
    const proved = await run(command, ['prove', ...policy], { cwd: packageFile('examples/policy-repository') });
    expect(proved).toMatchObject({ status: 0, stdout: expect.stringContaining('HOLDS') });

    const dev = start(command, ['dev'], { cwd });
    onCleanup(() => dev.stop('SIGINT'));
    await dev.waitUntil(() => dev.output.includes('Press Ctrl-C'));
    expect((await run('sh', ['-c', /# An allow\n(.*)/.exec(dev.output)[1]])).stdout).toContain('"allowed":true');

    const proxy = start(command, ['dev', '--proxy'], { cwd });
    onCleanup(() => proxy.stop('SIGINT'));
    await proxy.waitUntil(() => proxy.output.includes('Press Ctrl-C'));
    const [whoami, kubectl] = /(\S+).* auth whoami/.exec(proxy.output);
    expect((await run('sh', ['-c', whoami])).stdout).toContain('dev-user');
    const env = { PATH: `${dirname(command)}:${process.env.PATH}`, HOME: cwd };
    const asked = await run('sh', ['-c', `${kubectl} ${/access request .*/.exec(proxy.output)[0]}`], { env });
    expect(asked.stdout + asked.stderr).toContain('Pending: it needs 1 more approval');

    // Only a worker that has found Cedar's library and the schema can name this mistake.
    writeFileSync(join(cwd, 'a.cedar'), 'permit (principal, action, resource) when { principal.nmae == "ann" };');
    writeFileSync(join(cwd, 'cedar.yaml'), 'stores: [{ directory: . }]');
    const serveCedar = ['plugin', 'serve', 'cedar', '--config', 'cedar.yaml', '--listen', socketAddress()];
    const cedar = start(command, serveCedar, { cwd });
    await expect.poll(() => cedar.output).toMatch(/a\.cedar:1.*nmae/);

    const address = socketAddress();
    const source = /```ts\n([^]*?)```/.exec(readFileSync(packageFile('README.md'), 'utf8'))[1];
    writeFileSync(join(cwd, 'plugin.ts'), `${source.replace(/unix:[^']*/, address)}console.log('listening');\n`);
    writeFileSync(join(cwd, 'kit.ts'), KIT);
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
      'kit.ts',
    ];
    expect(await run(process.execPath, tsc, { cwd })).toMatchObject({ status: 0 });
    await startNode(['plugin.js'], { cwd });
    expect(await run(command, ['plugin', 'test', address, '--timeout', '30s'], { cwd })).toMatchObject({ status: 0 });
    expect(await run(process.execPath, ['kit.js', address], { cwd })).toMatchObject({ status: 0, stdout: 'true\n' });
    for (const language of ['typescript', 'go', 'python'])
      expect((await run(command, ['plugin', 'new', language, '--language', language], { cwd })).status).toBe(0);
  },
);

import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join, relative } from 'node:path';
import { writeFiles } from '../../src/setup/write-files.js';
import { onCleanup } from './cleanup.js';
import { run } from './processes.js';
import { fromDebian } from './toolsets.js';

const root = await fromDebian('root');

/**
 * A root directory for programs whose paths are compiled in. `inRoot` turns a command into one that runs there. `dir`
 * is a scratch folder, which such a command knows as `home`.
 */
export async function prepareDebianRoot() {
  for (const folder of ['tmp', 'dev', 'run/samba', 'var/tmp']) mkdirSync(join(root, folder), { recursive: true });
  await writeFiles(root, {
    'etc/passwd': 'root:x:0:0::/:\nnobody:x:65534:65534::/:\n',
    'etc/group': 'root:x:0:\nusers:x:100:\nnogroup:x:65534:\n',
    'dev/null': '',
  });
  // In a user namespace anyone may change their root directory, and passes for root, as Samba demands.
  const [program, ...prefix] = [...(process.getuid() === 0 ? [] : ['unshare', '--map-root-user']), '/usr/sbin/chroot'];
  const inRoot = (...command) => [program, [...prefix, root, ...command]];
  const { status, stderr } = await run(...inRoot('/bin/true'));
  if (status !== 0)
    throw new Error(`cannot enter ${root}: ${stderr}\nAllow unprivileged user namespaces, or run this test as root.`);
  const dir = mkdtempSync(join(root, 'tmp/test-'));
  onCleanup(() => rmSync(dir, { recursive: true, force: true, maxRetries: 5 }));
  return { inRoot, dir, home: `/${relative(root, dir)}` };
}

/** Runs the image's program in a root directory of its own, with only the mounts that it is given. */
import { chmodSync, mkdirSync, readFileSync, statSync, writeFileSync, existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { packageFile } from '../../src/support/package-files.js';
import { tempDir } from './cleanup.js';
import { start } from './processes.js';

const DOCKERFILE = readFileSync(packageFile('deploy/Dockerfile'), 'utf8')
  .split(/^FROM /m)
  .at(-1);
const ENTRYPOINT = JSON.parse(/^ENTRYPOINT (.*)/m.exec(DOCKERFILE)[1]);

/** What the last stage of the Dockerfile copies, on this machine's system folders. */
const IMAGE = [
  ...['/usr', '/lib', '/lib64', '/bin', '/dev', '/proc'].filter(existsSync).map((path) => ({ source: path, path })),
  // Node may need the libraries that were installed beside it.
  { source: dirname(dirname(process.execPath)), path: '/opt/node' },
  ...[...DOCKERFILE.matchAll(/^COPY (?:--from=\S+ )?(.*) \S+$/gm)]
    .flatMap(([, sources]) => sources.replace('/build/', '').split(' '))
    .map((name) => ({ source: packageFile(name), path: `/app/${name}` })),
];

const MOUNT_AND_RUN = `set -e
root=$1
shift
mount --bind "$root" "$root"
while [ "$1" != -- ]; do
  mount --rbind "$1" "$root$2"
  [ "$3" = rw ] || mount -o remount,bind,ro "$root$2"
  shift 3
done
shift
mount -o remount,bind,ro "$root"
exec "$@"`;

function makeMountPoint(target, source) {
  const isFolder = statSync(source).isDirectory();
  mkdirSync(isFolder ? target : dirname(target), { recursive: true });
  if (!isFolder) writeFileSync(target, '');
}

/** `mounts` are `{ source, path, isWritable }`. The mounts are private to the process, and end with it. */
export function startContainer({ command = ENTRYPOINT, args = [] }, { uid, mounts, env }) {
  const root = tempDir();
  chmodSync(root, 0o755);
  const all = [...IMAGE, ...mounts];
  for (const { source, path } of all) {
    const outer = mounts.find((other) => path.startsWith(`${other.path}/`));
    makeMountPoint(outer ? join(outer.source, path.slice(outer.path.length)) : join(root, path), source);
  }
  // Anyone but root can become another user only in a user namespace, where the files are that user's own.
  const [outside, asUser] =
    process.getuid() === 0
      ? [[], [`--setgid=${uid}`, `--setuid=${uid}`]]
      : [['--map-root-user'], [`--map-user=${uid}`, `--map-group=${uid}`]];
  const isKernels = (path) => path === '/dev' || path === '/proc';
  const table = all.flatMap(({ source, path, isWritable }) => [
    source,
    path,
    isWritable || isKernels(path) ? 'rw' : 'ro',
  ]);
  const variables = Object.entries({ PATH: '/opt/node/bin:/usr/bin', ...env }).map((pair) => pair.join('='));
  const inside = ['unshare', ...asUser, `--root=${root}`, '--wd=/app', '/usr/bin/env', '-i', ...variables];
  const script = ['sh', '-c', MOUNT_AND_RUN, 'sh', root, ...table, '--'];
  return start('unshare', [...outside, '--mount', ...script, ...inside, ...command, ...args]);
}

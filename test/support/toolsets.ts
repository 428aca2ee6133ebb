/** The one list of the programs that tests need. No test is skipped: a program that cannot be had is a failure. */
import { once } from 'node:events';
import { createServer } from 'node:net';
import { delimiter, dirname } from 'node:path';
import { vi } from 'vitest';
import { findPrograms, KUBERNETES } from '../../src/dev/programs.js';
import './allow-processes.js';
import { unpackDebian } from './debian.js';

/** From PATH if they are there, and otherwise from conda-forge. */
export const TOOLSETS = {
  kubernetes: { ...KUBERNETES, programs: [...KUBERNETES.programs, 'kubeadm', 'kube-controller-manager'] },
  // Named by its package, so that a newer one on PATH is never taken for it.
  oldestKubernetes: { programs: ['kube-apiserver-1.30'], packages: ['kubernetes-server=1.30.3'] },
  go: { programs: ['go'], packages: ['go-nocgo=1.26.3'] },
  python: { programs: ['python-grpc-tools-protoc', 'python3'], packages: ['grpcio-tools=1.78.1'] },
  helm: { programs: ['helm'], packages: ['kubernetes-helm=3.15.1'] },
  clients: { programs: ['grpcurl', 'actionlint'], packages: ['grpcurl=1.9.3', 'actionlint=1.7.12'] },
  aws: { programs: ['aws'], packages: ['awscli=2.36.47'] },
  curl: { programs: ['curl'], packages: ['curl'] },
  openssl: { programs: ['openssl'], packages: ['openssl=3'] },
  procps: { programs: ['pgrep', 'ps'], packages: ['procps-ng'] },
};

/** conda-forge has none of these, or has them without the program that tests need. */
export const DEBIAN_SETS = {
  servers: { packages: ['slapd', 'prometheus'] },
  grpcGo: {
    packages: [
      'golang-google-grpc-dev',
      'golang-github-golang-protobuf-1-5-dev',
      'protoc-gen-go',
      'protoc-gen-go-grpc',
    ],
  },
  // See debian-root.ts. The systemd units name programs of coreutils and procps.
  root: {
    packages: [
      'samba',
      'samba-ad-provision',
      'samba-dsdb-modules',
      'samba-vfs-modules',
      'systemd',
      'coreutils',
      'procps',
    ],
    isWholeSystem: true,
  },
};

/** Test files run side by side, and must not install into one folder at once. The kernel frees a dead holder's socket. */
async function inTurn(name, action) {
  const lock = await vi.waitFor(
    async () => {
      const server = createServer().listen(`\0kube-auth-bridge-toolset-${name}`);
      await once(server, 'listening');
      return server;
    },
    { timeout: 900_000 },
  );
  return action().finally(() => lock.close());
}

/** A function from a program's name to its path. The first test to ask for a set installs it. */
export const toolset = (name) => inTurn(name, () => findPrograms(TOOLSETS[name], console.log));

/** For programs that a test, or a command from the docs, calls by name. */
export async function putOnPath(name) {
  const find = await toolset(name);
  process.env.PATH += `${delimiter}${dirname(find(TOOLSETS[name].programs[0]))}`;
}

/** The folder that holds these packages' files. */
export const fromDebian = (name) => inTurn(name, () => unpackDebian(DEBIAN_SETS[name], console.log));

/** The one list of the programs that tests need. No test is skipped: a program that cannot be had is a failure. */
import { findPrograms, KUBERNETES } from '../../src/dev/programs.js';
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
  // Tests and the commands in the docs call these by name.
  everyday: { programs: ['curl', 'openssl', 'pgrep', 'ps'], packages: ['curl', 'openssl=3', 'procps-ng'] },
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

/** A function from a program's name to its path. */
export const toolset = (name) => findPrograms(TOOLSETS[name], console.log);

/** The folder that holds these packages' files. */
export const fromDebian = (name) => unpackDebian(DEBIAN_SETS[name], console.log);

import { existsSync } from 'node:fs';
import { findPrograms, KUBERNETES } from '../../src/dev/programs.js';

export const TOOLSETS = {
  kubernetes: { ...KUBERNETES, programs: [...KUBERNETES.programs, 'kubeadm', 'kube-controller-manager'] },
  // Named by its package, so that a newer one on PATH is never taken for it.
  oldestKubernetes: { programs: ['kube-apiserver-1.30'], packages: ['kubernetes-server=1.30.3'] },
  go: { programs: ['go'], packages: ['go-nocgo=1.26.3'] },
  python: { programs: ['python-grpc-tools-protoc', 'python3'], packages: ['grpcio-tools=1.78.1'] },
  helm: { programs: ['helm'], packages: ['kubernetes-helm=3.15.1'] },
  clients: { programs: ['grpcurl', 'actionlint'], packages: ['grpcurl=1.9.3', 'actionlint=1.7.12'] },
};

/** Says loudly that tests are skipped, and how to run them. Under CI nothing may be skipped. */
export function missing(advice) {
  if (process.env.CI === 'true') throw new Error(advice);
  process.stderr.write(`\n${'!'.repeat(100)}\nSKIPPING TESTS: ${advice}\n${'!'.repeat(100)}\n`);
  return undefined;
}

/** A function from a program's name to its path, or undefined if the toolset cannot be had. */
export function toolset(name) {
  return findPrograms(TOOLSETS[name], console.log).catch((error) =>
    missing(`the tests that need ${name} cannot run: ${error.message}`),
  );
}

/** `path` if it is there. It comes from Debian, as conda-forge does not have it. */
export function fromDebian(path, packages) {
  return existsSync(path) ? path : missing(`${path} is missing; run: apt-get install ${packages}`);
}

import { findPrograms, KUBERNETES } from '../../src/dev/programs.js';

export const TOOLSETS = {
  kubernetes: { ...KUBERNETES, programs: [...KUBERNETES.programs, 'kubeadm', 'kube-controller-manager'] },
  promtool: { programs: ['promtool'], packages: ['prometheus=2.34.0'] },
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

import { KUBELET_CLIENT } from '../kubernetes/model/exemptions.js';
import { matchesPattern } from '../support/text.js';

/** Leading white space counts for nothing: an aggregated API server gets names in headers, which lose it. */
const RESERVED = /^\s*(system|kubeadm):/;

export function isReserved(name: string): boolean {
  return RESERVED.test(name) || (name.includes(KUBELET_CLIENT) && name.trim() === KUBELET_CLIENT);
}

/** The first name that belongs to Kubernetes and that `allowReserved` does not list. */
export function findReservedName(names: readonly string[], allowReserved: readonly string[]): string | undefined {
  return names.find(
    (name) =>
      isReserved(name) &&
      name !== 'system:authenticated' &&
      !allowReserved.some((pattern) => matchesPattern(pattern, name)),
  );
}

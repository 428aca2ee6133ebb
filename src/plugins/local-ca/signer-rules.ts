import type { GeneralName } from '@peculiar/asn1-x509';
import type { ParsedRequest } from '../../kubernetes/model/certificate-request.js';
import { UserError } from '../../support/errors.js';

/** kube-apiserver reads this attribute of a client certificate as the user's uid. */
const KUBERNETES_UID = '1.3.6.1.4.1.57683.2';

export interface Candidate extends ParsedRequest {
  usages: readonly string[];
  altNames: readonly GeneralName[];
}

function demand(holds: boolean, rule: string): void {
  if (!holds) throw new UserError(rule);
}

function checkUsages({ usages }: Candidate, required: readonly string[], optional: readonly string[]): void {
  for (const usage of required) demand(usages.includes(usage), `this signer name needs the usage "${usage}"`);
  for (const usage of usages) {
    const isAllowed = required.includes(usage) || optional.includes(usage);
    demand(isAllowed, `this signer name does not allow the usage ${JSON.stringify(usage)}`);
  }
}

function checkNode(candidate: Candidate, purpose: string): void {
  const { commonNames, organizations } = candidate;
  demand(
    organizations.length === 1 && organizations[0] === 'system:nodes',
    'the one organization must be system:nodes',
  );
  demand(commonNames[0]?.startsWith('system:node:') ?? false, 'the common name must start with system:node:');
  checkUsages(candidate, ['digital signature', purpose], ['key encipherment']);
}

/** Throws a UserError for a request that breaks a rule of ours, or one that Kubernetes sets for its signer name. */
export function checkRules(signerName: string, candidate: Candidate): void {
  const { altNames, commonNames, request } = candidate;
  // The subject is copied whole, and kubectl would show an approver neither of these.
  demand(commonNames.length <= 1, 'the subject may have only one common name');
  demand(request.subjectName.getField(KUBERNETES_UID).length === 0, 'the subject may not set a Kubernetes uid');

  switch (signerName) {
    case 'kubernetes.io/kube-apiserver-client':
      return checkUsages(candidate, ['client auth'], ['digital signature', 'key encipherment']);
    case 'kubernetes.io/kube-apiserver-client-kubelet':
      demand(altNames.length === 0, "a kubelet's client certificate may have no subject alternative name");
      return checkNode(candidate, 'client auth');
    case 'kubernetes.io/kubelet-serving':
      demand(
        altNames.length > 0 && altNames.every((name) => name.dNSName ?? name.iPAddress),
        "a kubelet's serving certificate needs DNS names or IP addresses, and may have no email address or URI",
      );
      return checkNode(candidate, 'server auth');
    case 'kubernetes.io/legacy-unknown':
      return;
    default:
      demand(!signerName.startsWith('kubernetes.io/'), `the rules of ${signerName} are not known to this signer`);
  }
}

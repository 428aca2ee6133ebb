/** What a proof takes for granted, since the files cannot show it. */
import { BRIDGE_NAMESPACE } from '../../kubernetes/model/exemptions.js';
import type { GuaranteeFile } from './guarantees.js';
import type { Policy } from './policy.js';

export function listAssumptions(
  { guarantees, workloads }: GuaranteeFile,
  { config, front }: Policy,
  at: number,
): string[] {
  const followsRoutes = guarantees.some(({ never, direct }) => never && !direct);
  const listed = workloads.length > 0 ? 'and those under workloads' : '(list others under workloads)';
  return [
    `The files are the whole of the cluster's RBAC, and nobody else changes it. Time limits were judged from ${new Date(at).toISOString()} on.`,
    `No other authorizer allows more, such as a cloud's own IAM. ${config ? 'Only enforcing entries count.' : 'No configuration was given, so RBAC alone decides.'}`,
    'No login gives out a reserved name or group, such as system:masters, unless allowReserved lists it.',
    ...(config ? front.describeGaps('audit').map((gap) => `${gap.charAt(0).toUpperCase()}${gap.slice(1)}.`) : []),
    ...(guarantees.some(({ always }) => always)
      ? ['For always: the bridge is up, and no admission control refuses the request.']
      : []),
    ...(followsRoutes
      ? [
          'Admission control stops nothing but what Pod Security labels do, and those exempt nobody. No privileged pod already runs under a label that would refuse it.',
          `Only Kubernetes' own workloads make pods ${listed}. No operator does more for its users, such as copying a Secret or applying manifests.`,
          'Nothing leaks outside the API: by logs, backups, etcd or the network, or by a credential in a ConfigMap, or in a Secret that a role names.',
          "No Secret holds a credential for this cluster but a service account's token or a bootstrap token: no kubeconfig, signing key or file of tokens.",
          "Kubernetes' own controllers count only for what they do with workloads: not for filling Endpoints, emptying a deleted Namespace or removing what another object owned.",
          ...(config
            ? [`The bridge and its configuration are in the namespace ${BRIDGE_NAMESPACE}, or out of the API's reach.`]
            : []),
        ]
      : []),
  ];
}

export const BRIDGE_USER = 'system:kube-auth-bridge';
export const BRIDGE_NAMESPACE = 'kube-auth-bridge';

const CONTROL_PLANE_USERS = [
  'system:apiserver',
  'system:kube-controller-manager',
  'system:kube-scheduler',
  'system:kube-proxy',
];

export interface Exemptions {
  /** Namespaces whose service accounts are exempt. */
  namespaces: readonly string[];
  users: readonly string[];
}

/** JSON's string escapes are all valid in CEL. */
const literal = (value: string | readonly string[]): string => JSON.stringify(value);

/** The apiserver asks the bridge only when all of these hold. It evaluates them itself, so they work with the bridge dead. */
export function matchConditions({ namespaces, users }: Exemptions): string[] {
  const allUsers = [...new Set([...CONTROL_PLANE_USERS, BRIDGE_USER, ...users])];
  const prefixes = [...new Set(['kube-system', BRIDGE_NAMESPACE, ...namespaces])].map(
    (name) => `system:serviceaccount:${name}:`,
  );
  return [
    '!(has(request.nonResourceAttributes) && request.nonResourceAttributes.path.matches("^/(healthz|livez|readyz)(/|$)"))',
    '!(request.user.startsWith("system:node:") && "system:nodes" in request.groups)',
    `!(request.user in ${literal(allUsers)})`,
    `!${literal(prefixes)}.exists(prefix, request.user.startsWith(prefix))`,
    '!("kubeadm:cluster-admins" in request.groups)',
  ];
}

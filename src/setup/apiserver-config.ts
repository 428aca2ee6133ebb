import { join } from 'node:path';
import { formatDuration } from '../support/duration.js';
import { matchConditions, type Exemptions } from './exemptions.js';
import { toYaml } from './kubeconfig.js';

export interface ApiserverOptions {
  /** Where the apiserver finds what `init` wrote. */
  dir: string;
  cacheTtlMs: number;
  /** The 34 of 1.34. */
  kubernetesMinor: number;
  exempt: Exemptions;
}

function cacheSettings({ cacheTtlMs, kubernetesMinor }: ApiserverOptions): object {
  // A TTL of 0s would mean the default, five minutes.
  if (cacheTtlMs === 0 && kubernetesMinor >= 34)
    return { cacheAuthorizedRequests: false, cacheUnauthorizedRequests: false };
  const ttl = formatDuration(Math.max(cacheTtlMs, 1));
  return { authorizedTTL: ttl, unauthorizedTTL: ttl };
}

export function renderAuthorizationConfig(options: ApiserverOptions): string {
  const webhook = {
    timeout: '10s',
    ...cacheSettings(options),
    subjectAccessReviewVersion: 'v1',
    failurePolicy: 'Deny',
    connectionInfo: { type: 'KubeConfigFile', kubeConfigFile: join(options.dir, 'authz-webhook.kubeconfig') },
    matchConditionSubjectAccessReviewVersion: 'v1',
    matchConditions: matchConditions(options.exempt).map((expression) => ({ expression })),
  };
  return `# A request that fails any of the matchConditions never reaches the bridge, and no plugin can deny it.\n${toYaml(
    {
      apiVersion: `apiserver.config.k8s.io/${options.kubernetesMinor >= 32 ? 'v1' : 'v1beta1'}`,
      kind: 'AuthorizationConfiguration',
      authorizers: [
        { type: 'Node', name: 'node' },
        { type: 'Webhook', name: 'kube-auth-bridge', webhook },
        { type: 'RBAC', name: 'rbac' },
      ],
    },
  )}`;
}

/** Each flag's name, without its dashes, and value. */
export function apiserverArguments({ dir, cacheTtlMs }: ApiserverOptions): { name: string; value: string }[] {
  return [
    { name: 'authentication-token-webhook-config-file', value: join(dir, 'authn-webhook.kubeconfig') },
    { name: 'authentication-token-webhook-version', value: 'v1' },
    { name: 'authentication-token-webhook-cache-ttl', value: formatDuration(cacheTtlMs) },
    { name: 'authorization-config', value: join(dir, 'authorization-config.yaml') },
  ];
}

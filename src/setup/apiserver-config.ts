import { join } from 'node:path';
import { type Exemptions, matchConditions } from '../kubernetes/model/exemptions.js';
import { FIRST_WITH_CACHE_SWITCHES, FIRST_WITH_V1, OLDEST_MINOR } from '../kubernetes/model/versions.js';
import { formatDuration } from '../support/duration.js';
import type { ApiserverFile } from './apiserver-file.js';
import { toYaml } from './kubeconfig.js';

export interface ApiserverOptions {
  /** Where the apiserver finds what `init` wrote. */
  dir: string;
  cacheTtlMs: number;
  /** The 34 of 1.34. Without it, the files are those that every supported version reads. */
  kubernetesMinor?: number | undefined;
  exempt: Exemptions;
}

function cacheSettings({ cacheTtlMs, kubernetesMinor = OLDEST_MINOR }: ApiserverOptions): object {
  // A TTL of 0s would mean the default, five minutes.
  if (cacheTtlMs === 0 && kubernetesMinor >= FIRST_WITH_CACHE_SWITCHES)
    return { cacheAuthorizedRequests: false, cacheUnauthorizedRequests: false };
  const ttl = formatDuration(Math.max(cacheTtlMs, 1));
  return { authorizedTTL: ttl, unauthorizedTTL: ttl };
}

/** `kept` is the file that this one replaces. What a person changed in it, and `init` has no flag for, stays. */
export function renderAuthorizationConfig(options: ApiserverOptions, narrowing?: string, kept?: ApiserverFile): string {
  const conditions = [
    // The apiserver stops at the first that is false, and for most requests that is this one.
    ...(narrowing ? [narrowing] : []),
    ...matchConditions(options.exempt),
    ...(kept?.handWritten ?? []),
  ];
  const webhook = {
    timeout: kept?.webhook.timeout ?? '10s',
    ...cacheSettings(options),
    subjectAccessReviewVersion: 'v1',
    failurePolicy: kept?.webhook.failurePolicy ?? 'Deny',
    connectionInfo: { type: 'KubeConfigFile', kubeConfigFile: join(options.dir, 'authz-webhook.kubeconfig') },
    matchConditionSubjectAccessReviewVersion: 'v1',
    matchConditions: conditions.map((expression) => ({ expression })),
  };
  const authorizers = kept?.authorizers.map((other) =>
    other.webhook === kept.webhook ? { ...other, webhook } : other,
  ) ?? [
    { type: 'Node', name: 'node' },
    { type: 'Webhook', name: 'kube-auth-bridge', webhook },
    { type: 'RBAC', name: 'rbac' },
  ];
  const version = (options.kubernetesMinor ?? OLDEST_MINOR) >= FIRST_WITH_V1 ? 'v1' : 'v1beta1';
  const file = { apiVersion: `apiserver.config.k8s.io/${version}`, kind: 'AuthorizationConfiguration', authorizers };
  return `# A request that fails any of the matchConditions never reaches the bridge, and no plugin can deny it.\n${toYaml(file)}`;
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

import { stringify } from 'yaml';

/** YAML as Kubernetes reads it: version 1.1, where an unquoted `no` or `on` is a boolean. */
export function toYaml(value: unknown): string {
  return stringify(value, { version: '1.1', lineWidth: 0, aliasDuplicateObjects: false });
}

export interface KubeconfigOptions {
  server: string;
  caFile: string;
  user: { token: string } | { certFile: string; keyFile: string };
}

/** It names the files rather than embed them, so that a renewed certificate is picked up. */
export function renderKubeconfig({ server, caFile, user }: KubeconfigOptions): string {
  const name = 'default';
  return toYaml({
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster: { server, 'certificate-authority': caFile } }],
    users: [
      { name, user: 'token' in user ? user : { 'client-certificate': user.certFile, 'client-key': user.keyFile } },
    ],
    contexts: [{ name, context: { cluster: name, user: name } }],
    'current-context': name,
  });
}

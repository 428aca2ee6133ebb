import { join } from 'node:path';
import { formatAddress, isLoopback } from '../support/address.js';
import { apiserverArguments, renderAuthorizationConfig, type ApiserverOptions } from './apiserver-config.js';
import { renderKubeconfig } from './kubeconfig.js';
import { createCa, issueLeaf, type KeyPair } from './pki.js';
import { refuseToOverwrite, writeFiles, type Files } from './write-files.js';

export interface InitOptions extends ApiserverOptions {
  /** The apiserver calls the first. */
  hosts: readonly [string, ...string[]];
  port: number;
  probePort: number;
  force: boolean;
}

function renderBridgeConfig({ hosts: [host], port, probePort }: InitOptions): string {
  const listenHost =
    host === 'localhost' ? '127.0.0.1' : isLoopback(host) ? host : host.includes(':') ? '::' : '0.0.0.0';
  return `version: 1
server:
  listen: ${JSON.stringify(formatAddress({ host: listenHost, port }))}
  tls: { cert: pki/server.crt, key: pki/server.key, clientCA: pki/ca.crt }
probes: { listen: "127.0.0.1:${probePort}" }
admin: { socket: admin.sock }
decisionLog: { file: "-", include: refusals }
plugins:
  local: { builtin: static, config: { tokens: tokens.csv, rules: rules.yaml } }
authentication:
  - { plugin: local }
authorization:
  - { plugin: local }
`;
}

const RULES = `# Rules of the static plugin. A deny beats every allow, RBAC's too. For example:
#
# rules:
#   - effect: deny
#     groups: [contractors]
#     verbs: ["*"]
#     apiGroups: [""]
#     resources: [secrets]
#     reason: contractors may not touch secrets
rules: []
`;

export function keyPairFiles(name: string, { cert, key }: KeyPair): Files {
  return { [`pki/${name}.crt`]: cert, [`pki/${name}.key`]: key };
}

async function issueCertificates(ca: KeyPair, hosts: readonly string[]): Promise<Files> {
  return {
    ...keyPairFiles('server', await issueLeaf(ca, { commonName: 'kube-auth-bridge', hosts })),
    ...keyPairFiles('apiserver', await issueLeaf(ca, { commonName: 'kube-apiserver' })),
  };
}

/** Writes all that a first start needs, and returns the apiserver's flags. */
export async function init(options: InitOptions): Promise<string[]> {
  const { dir, hosts, port } = options;
  const ca = await createCa('kube-auth-bridge CA');
  const webhookKubeconfig = (path: string): string =>
    renderKubeconfig({
      server: `https://${formatAddress({ host: hosts[0], port })}${path}`,
      caFile: join(dir, 'pki/ca.crt'),
      user: { certFile: join(dir, 'pki/apiserver.crt'), keyFile: join(dir, 'pki/apiserver.key') },
    });
  const files = {
    'bridge.yaml': renderBridgeConfig(options),
    'tokens.csv': '',
    'rules.yaml': RULES,
    ...keyPairFiles('ca', ca),
    ...(await issueCertificates(ca, hosts)),
    'authn-webhook.kubeconfig': webhookKubeconfig('/authenticate'),
    'authz-webhook.kubeconfig': webhookKubeconfig('/authorize'),
    'authorization-config.yaml': renderAuthorizationConfig(options),
  };
  if (!options.force) refuseToOverwrite(dir, files, 'pass --force to replace them all, the CA included');
  await writeFiles(dir, files);
  return apiserverArguments(options).map(({ name, value }) => `--${name}=${value}`);
}

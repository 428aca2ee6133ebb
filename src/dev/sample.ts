import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { BRIDGE_NAMESPACE, BRIDGE_USER } from '../kubernetes/model/exemptions.js';
import { HttpClient } from '../net/http-client.js';
import { renderKubeconfig } from '../setup/kubeconfig.js';
import { PKI } from '../setup/pki-paths.js';
import { PROXY_RULES } from '../setup/proxy-manifests.js';
import { shellWord } from '../setup/shell-word.js';
import { type Files, writeFiles } from '../setup/write-files.js';
import type { Cluster } from './cluster.js';

/** An author's plugin, which goes first in the chain of each role that it has. */
export interface OwnPlugin {
  endpoint: string;
  roles: readonly string[];
}

export interface Sample {
  own?: OwnPlugin | undefined;
  dir: string;
  token: string;
  port: number;
  probePort: number;
  /** How the bridge reaches a cluster. With it, the sample has locks and grants. */
  kubeconfig?: string | undefined;
}

const RULES = `rules:
  - { effect: allow, groups: [developers], verbs: [get, list], apiGroups: [""], resources: ["*"] }
  - effect: deny
    groups: [developers]
    except: { groups: [on-call] }
    actions: [read, write]
    apiGroups: [""]
    resources: [secrets]
    reason: developers may not touch secrets
`;

export const SAMPLE_ROLE = 'secrets';
const ACCESS_PLUGINS = [
  'locks: { builtin: locks }',
  `grants: { builtin: grants, config: { roles: { ${SAMPLE_ROLE}: { group: on-call, maxDuration: 2h, approvals: 1 } } } }`,
];

export function sampleToken(): string {
  return `dev-${randomBytes(8).toString('hex')}`;
}

/** `front` is the section of bridge.yaml that listens. By default it is the webhooks'. */
export function sampleFiles({ token, port, probePort, own, kubeconfig }: Sample, front?: string): Files {
  const first = (role: string): string => (own?.roles.includes(role) ? '{ plugin: mine }, ' : '');
  const server = `server:
  listen: 127.0.0.1:${port}
  tls: { cert: ${PKI.server.cert}, key: ${PKI.server.key}, clientCA: ${PKI.ca.cert} }`;
  const plugins = [
    'local: { endpoint: "unix:static.sock" }',
    ...(own ? [`mine: { endpoint: ${JSON.stringify(own.endpoint)} }`] : []),
    ...(kubeconfig ? ACCESS_PLUGINS : []),
  ];
  const enrichers = [
    ...(own?.roles.includes('enrich') ? ['{ plugin: mine }'] : []),
    ...(kubeconfig ? ['{ plugin: grants }'] : []),
  ];
  return {
    'tokens.csv': `${token},dev-user,1000,developers\n`,
    'rules.yaml': RULES,
    'static.yaml': 'tokens: tokens.csv\nrules: rules.yaml\n',
    'bridge.yaml': `version: 1
${front ?? server}
probes: { listen: "127.0.0.1:${probePort}" }
admin: { socket: admin.sock }
decisionLog: { file: decisions.jsonl }
plugins:
  ${plugins.join('\n  ')}
authentication: [${first('authenticate')}{ plugin: local${enrichers.length > 0 ? `, enrich: [${enrichers.join(', ')}]` : ''} }]
authorization: [${kubeconfig ? '{ plugin: locks }, ' : ''}${first('authorize')}{ plugin: local }]
${kubeconfig ? `kubernetes: { kubeconfig: ${JSON.stringify(kubeconfig)}, serviceAccountNamespace: ${BRIDGE_NAMESPACE} }\n` : ''}`,
  };
}

function suggest(title: string, words: readonly string[]): string {
  return `# ${title}\n${words.map(shellWord).join(' ')}\n`;
}

export function curlSuggestions({ dir, token, port, probePort }: Sample): string[] {
  const tls = [
    '--cacert',
    join(dir, PKI.ca.cert),
    '--cert',
    join(dir, PKI.apiserver.cert),
    '--key',
    join(dir, PKI.apiserver.key),
  ];
  const post = (path: string, review: object): string[] => [
    'curl',
    '-sS',
    '-w',
    '\\n',
    ...tls,
    `https://127.0.0.1:${port}${path}`,
    '-d',
    JSON.stringify(review),
  ];
  const access = (resource: string): string[] =>
    post('/authorize', {
      apiVersion: 'authorization.k8s.io/v1',
      kind: 'SubjectAccessReview',
      spec: { user: 'dev-user', groups: ['developers'], resourceAttributes: { verb: 'list', resource } },
    });
  return [
    suggest(
      'Who is this token?',
      post('/authenticate', { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenReview', spec: { token } }),
    ),
    suggest('An allow', access('pods')),
    suggest('A deny, with its reason', access('secrets')),
    suggest('Readiness', ['curl', '-sS', `http://127.0.0.1:${probePort}/readyz`]),
  ];
}

export function kubectlSuggestions(kubectl: string, kubeconfig: string): string[] {
  const base = [kubectl, '--kubeconfig', kubeconfig];
  return [
    suggest('Who am I?', [...base, 'auth', 'whoami']),
    suggest('An allow', [...base, 'get', 'namespaces']),
    suggest('A deny, with its reason', [...base, 'get', 'secrets']),
    suggest('A refused token', [...base, '--token', 'wrong', 'get', '--raw', '/api']),
  ];
}

const RBAC = 'rbac.authorization.k8s.io';

export async function grant(cluster: Cluster, name: string, subject: object, rules: object[]): Promise<void> {
  const client = new HttpClient({ tls: { ...cluster.admin, ca: cluster.ca.cert } });
  const create = async (plural: string, fields: object): Promise<void> => {
    const { status, text } = await client.send({
      url: `${cluster.url}/apis/${RBAC}/v1/${plural}`,
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ metadata: { name }, ...fields }),
      timeoutMs: 30_000,
      maxBytes: 1_000_000,
    });
    if (status !== 201) throw new Error(`cannot create ${plural}/${name}: ${text}`);
  };
  await create('clusterroles', { rules });
  await create('clusterrolebindings', { roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name }, subjects: [subject] });
  client.close();
}

/** Starts a cluster with only RBAC, writes the files of a proxy before it, and returns the developer's kubeconfig. */
export async function prepareProxy(sample: Sample, cluster: Cluster, kept: Files): Promise<string> {
  const { dir, port, token } = sample;
  await cluster.start(['--authorization-mode=RBAC']);
  await grant(cluster, 'proxy', { kind: 'User', name: BRIDGE_USER }, PROXY_RULES);
  const readAll = { apiGroups: [''], resources: ['*'], verbs: ['get', 'list', 'watch'] };
  await grant(cluster, 'developers', { kind: 'Group', name: 'developers' }, [readAll]);
  const front = `proxy:
  listen: 127.0.0.1:${port}
  tls: { cert: ${PKI.server.cert}, key: ${PKI.server.key} }
  kubeconfig: ${JSON.stringify(sample.kubeconfig)}
  recheck: 2s`;
  await writeFiles(dir, {
    ...sampleFiles(sample, front),
    ...kept,
    'dev-user.kubeconfig': renderKubeconfig({
      server: `https://127.0.0.1:${port}`,
      caFile: join(dir, PKI.ca.cert),
      user: { token },
    }),
  });
  return join(dir, 'dev-user.kubeconfig');
}

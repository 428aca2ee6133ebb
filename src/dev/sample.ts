import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { PKI } from '../setup/pki-paths.js';
import type { Files } from '../setup/write-files.js';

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
}

const RULES = `rules:
  - { effect: allow, groups: [developers], verbs: [get, list], apiGroups: [""], resources: ["*"] }
  - effect: deny
    groups: [developers]
    actions: [read, write]
    apiGroups: [""]
    resources: [secrets]
    reason: developers may not touch secrets
`;

export function sampleToken(): string {
  return `dev-${randomBytes(8).toString('hex')}`;
}

/** `front` is the section of bridge.yaml that listens. By default it is the webhooks'. */
export function sampleFiles({ token, port, probePort, own }: Sample, front?: string): Files {
  const first = (role: string): string => (own?.roles.includes(role) ? '{ plugin: mine }, ' : '');
  const server = `server:
  listen: 127.0.0.1:${port}
  tls: { cert: ${PKI.server.cert}, key: ${PKI.server.key}, clientCA: ${PKI.ca.cert} }`;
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
  local: { endpoint: "unix:static.sock" }${own ? `\n  mine: { endpoint: ${JSON.stringify(own.endpoint)} }` : ''}
authentication: [${first('authenticate')}{ plugin: local${own?.roles.includes('enrich') ? ', enrich: [{ plugin: mine }]' : ''} }]
authorization: [${first('authorize')}{ plugin: local }]
`,
  };
}

export function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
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

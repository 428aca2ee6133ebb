/** A real cluster with deploy/access, and two bridges that run locks and grants. */
import { readFileSync } from 'node:fs';
import { vi } from 'vitest';
import { packageFile } from '../../src/support/package-files.js';
import { TestBridge } from './bridge.js';
import { kubernetes, prepareCluster } from './cluster.js';
import { bridgeSettings } from './kube.js';
import { binding, clusterRole, group, rule } from './policy-files.js';
import { run, runCli } from './processes.js';
import { ProxyProcess } from './proxy-process.js';

export const apiVersion = 'kube-auth-bridge.io/v1alpha1';
export const POLICY = 'kube-auth-bridge-access-v1';
export const ROLES = {
  secrets: { group: 'on-call', maxDuration: '2h', approvals: 1 },
  pair: { group: 'on-call', maxDuration: '2h', approvals: 2 },
  free: { group: 'on-call', maxDuration: '2h', approvals: 0 },
};
/** The apiserver keeps a token's login for ten seconds, so each person has many, and uses each once. */
const TOKENS_EACH = 600;
const PEOPLE = { ann: 'devs', bob: 'devs,leads', cat: 'devs,leads', dan: 'devs,temps', eve: 'devs', root: 'admins' };

const tokensOf = (login, people) =>
  Object.entries(people)
    .flatMap(([name, groups]) =>
      Array.from({ length: TOKENS_EACH }, (_, index) => `${login}-${name}-${index},${name},,"${groups}"\n`),
    )
    .join('');
const entry = (plugin) => ({ plugin, usernamePrefix: `${plugin}:`, groupPrefix: 'sso:', enrich: [{ plugin: 'jit' }] });
const FILES = {
  'tokens.csv': tokensOf('sso', PEOPLE),
  'other.csv': tokensOf('gh', { ann: 'devs' }),
  'rules.yaml': {
    rules: [
      {
        effect: 'deny',
        groups: ['sso:devs'],
        except: { groups: ['on-call'] },
        actions: ['read'],
        apiGroups: [''],
        resources: ['secrets'],
      },
    ],
  },
};
export const CHAINS = {
  plugins: {
    sso: { builtin: 'static', config: { tokens: 'tokens.csv', rules: 'rules.yaml' } },
    gh: { builtin: 'static', config: { tokens: 'other.csv' } },
    locks: { builtin: 'locks' },
    jit: { builtin: 'grants', config: { roles: ROLES } },
  },
  authentication: [entry('sso'), entry('gh')],
  authorization: [{ plugin: 'locks' }, { plugin: 'sso' }],
};

const onRoles = (verb, ...resourceNames) =>
  rule(verb, 'accessroles', { apiGroups: ['kube-auth-bridge.io'], resourceNames });
export const RBAC = [
  clusterRole('asker', onRoles('request', ...Object.keys(ROLES)), rule('get list watch', 'configmaps')),
  clusterRole('approver', onRoles('approve', 'secrets', 'pair')),
  clusterRole('secret-reader', rule('get list watch', 'secrets')),
  binding('asker', group('sso:devs')),
  binding('kube-auth-bridge-access-user', group('sso:devs')),
  binding('approver', group('sso:leads')),
  binding('secret-reader', group('on-call')),
  binding('cluster-admin', group('sso:admins')),
];

/** Returns once a new object would be old enough to count. */
export async function installAccess(cluster) {
  await cluster.kubectl(['apply', '-k', packageFile('deploy/access')]);
  await cluster.kubectl('wait --for=condition=Established crd --all');
  const made = await cluster.kubectl(
    `get validatingadmissionpolicybinding ${POLICY} -o jsonpath={.metadata.creationTimestamp}`,
  );
  await vi.waitUntil(() => Date.now() > Date.parse(made) + 5000, 30_000);
}

export const accessRequest = (name, spec = {}) => ({
  apiVersion,
  kind: 'AccessRequest',
  metadata: { name },
  spec: { user: 'sso:ann', role: 'secrets', duration: '1h', reason: 'an incident', ...spec },
});

export const approvalOf = ({ metadata, spec }, approver, more = {}) => ({
  apiVersion,
  kind: 'AccessApproval',
  metadata: { generateName: `${metadata.name}-` },
  spec: { request: metadata.name, requestUID: metadata.uid, role: spec.role, approver, decision: 'approve', ...more },
});

export const accessLock = (name, spec) => ({ apiVersion, kind: 'AccessLock', metadata: { name }, spec });

async function prepareProxy(cluster) {
  const proxy = await ProxyProcess.prepare();
  await cluster.kubectl(['apply', '-f', `${proxy.dir}/proxy-rbac.yaml`]);
  const token = (await cluster.kubectl('create token proxy -n kube-auth-bridge')).trim();
  await proxy.write({ 'upstream.kubeconfig': readFileSync(await cluster.kubeconfig({ token }), 'utf8') });
  return proxy;
}

/** Behind the webhook the apiserver asks only the first bridge. */
export async function startAccessWorld(front) {
  const cluster = await prepareCluster();
  const isProxy = front === 'proxy';
  const webhooks = isProxy ? [] : [await TestBridge.prepare(), await TestBridge.prepare()];
  await cluster.start(webhooks[0]?.flags ?? ['--authorization-mode=RBAC']);
  const installed = installAccess(cluster);
  const bridges = isProxy ? [await prepareProxy(cluster), await prepareProxy(cluster)] : webhooks;
  await Promise.all([cluster.apply(...RBAC), installed]);
  const ofProxy = { recheck: '10m', tokenPassthrough: true, auditLog: { file: 'audit.jsonl' } };
  const config = { ...CHAINS, kubernetes: await bridgeSettings(cluster), ...(isProxy && { proxy: ofProxy }) };
  for (const bridge of bridges) {
    await bridge.write(FILES);
    await bridge.configure(config);
    await bridge.start();
  }
  await Promise.all(bridges.map((bridge) => bridge.ready()));

  let used = 0;
  /** A person is "ann", or "gh-ann" for her namesake. */
  const tokenOf = (person) => `${person.includes('-') ? person : `sso-${person}`}-${used++ % TOKENS_EACH}`;
  const kubeconfigWith = (token) => (isProxy ? bridges[0].kubeconfig(token) : cluster.kubeconfig({ token }));
  const kubeconfigOf = (person) => kubeconfigWith(tokenOf(person));
  const kubectlWith = (kubeconfig, args, object = undefined) =>
    run(
      kubernetes('kubectl'),
      ['--kubeconfig', kubeconfig, '--cache-dir', `${cluster.dir}/cache`, ...args.split(' ')],
      {
        input: JSON.stringify(object),
      },
    );
  const kubectl = async (person, args, object = undefined) => kubectlWith(await kubeconfigOf(person), args, object);
  const loginAt = async (bridge, person) => {
    const token = tokenOf(person);
    if (!isProxy) return (await bridge.authenticate(token)).user;
    const body = JSON.stringify({ apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' });
    const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
    const path = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
    return (await bridge.send(path, { method: 'POST', headers, body })).json.status.userInfo;
  };
  return {
    cluster,
    bridges,
    config,
    tokenOf,
    kubeconfigOf,
    kubeconfigWith,
    kubectl,
    kubectlWith,
    /** A command of the bridge's own, as that person. */
    command: async (person, args) => runCli([...args.split(' '), '--kubeconfig', await kubeconfigOf(person)]),
    /** Returns the stored object, and throws the apiserver's refusal. */
    async create(person, object, flags = '') {
      const { stdout, stderr } = await kubectl(person, `create --validate=false -o json -f -${flags}`, object);
      if (!stdout) throw new Error(stderr);
      return JSON.parse(stdout);
    },
    /** Whether the person's login has the granted group, at each bridge. */
    hasGrant: (person) =>
      Promise.all(bridges.map(async (bridge) => (await loginAt(bridge, person)).groups.includes('on-call'))),
    statusOf: async (name) => JSON.parse(await cluster.kubectl(`get accessrequest ${name} -o json`)).status,
  };
}

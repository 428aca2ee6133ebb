/** Each route's witness is run as printed against a real apiserver. A twin closes the route, and the same commands must then fail. */
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { BY_NODE } from '../../src/analysis/proof/routes/table.js';
import { startBridge } from '../support/bridge.js';
import { tempDir } from '../support/cleanup.js';
import { kubernetes, prepareCluster } from '../support/cluster.js';
import { onePlugin } from '../support/local-bridge.js';
import { binding, clusterRole, group, rule } from '../support/policy-files.js';
import { run, runCli } from '../support/processes.js';
import { namespace, proveOne, SECRETS } from '../support/proofs.js';

const DUMP = 'get clusterroles,clusterrolebindings,roles,rolebindings,namespaces,serviceaccounts,crds -A -o yaml';
const SECRET = Buffer.from('the secret itself').toString('base64');
const ADMITTED = /witness (created|serverside-applied)/;
const WRITTEN = 'clusterrolebindings,clusterroles,csr,persistentvolumes,validatingwebhookconfigurations';

const inGroup = (apiGroup) => (verbs, resources, more) => rule(verbs, resources, { apiGroups: [apiGroup], ...more });
const ofRbac = inGroup('rbac.authorization.k8s.io');
const ofCertificates = inGroup('certificates.k8s.io');
const READ = rule('list', 'secrets');
const REQUEST = ofCertificates('create get', 'certificatesigningrequests');

/**
 * The person holds `here` in the secret's namespace, `beside` in another with no Pod Security label, and `everywhere`.
 * The twin is denied `closedBy`, or else the first of those rights.
 */
const CASES = [
  [
    'a patch that changes nothing',
    [],
    { here: [rule('patch', 'secrets')], denied: { verbs: ['get', 'list', 'watch'] } },
  ],
  ['a dry run of a delete', [], { here: [rule('delete', 'secrets')], denied: { verbs: ['get'] } }],
  ['a dry run of deleting all', [], { here: [rule('deletecollection', 'secrets')], denied: { verbs: ['get'] } }],
  ['a watch', [], { here: [rule('watch', 'secrets')], denied: { verbs: ['get', 'list'] } }],
  ['impersonating an account', ['impersonate'], { here: [rule('impersonate', 'serviceaccounts')] }],
  ['impersonating a group', ['impersonate'], { everywhere: [rule('impersonate', 'users groups')] }],
  ['a minted token', ['token'], { here: [rule('create', 'serviceaccounts/token')] }],
  ['a token in a Secret', ['token'], { beside: [READ] }],
  ['a Deployment', ['workload'], { here: [inGroup('apps')('create', 'deployments')], gets: ADMITTED }],
  ['a pod', ['workload'], { here: [rule('create', 'pods')], gets: ADMITTED }],
  [
    'exec',
    ['exec'],
    { here: [rule('create', 'pods/exec'), rule('get', 'pods')], name: 'app', gets: /does not have a host/ },
  ],
  ['a binding', ['binding'], { here: [ofRbac('create', 'rolebindings'), READ] }],
  [
    'the verb bind',
    ['escalate'],
    {
      here: [ofRbac('bind', 'clusterroles'), ofRbac('create', 'rolebindings')],
      closedBy: ofRbac('create', 'rolebindings'),
    },
  ],
  [
    'the verb escalate',
    ['escalate'],
    { everywhere: [ofRbac('escalate patch', 'clusterroles')], restores: 'system:basic-user' },
  ],
  [
    'a new role, which is then bound',
    ['escalate'],
    {
      here: [ofRbac('create escalate bind', 'roles'), ofRbac('create', 'rolebindings')],
      closedBy: ofRbac('create', 'rolebindings'),
    },
  ],
  [
    'an approved certificate',
    ['certificate'],
    {
      everywhere: [
        ofCertificates('approve', 'signers'),
        REQUEST,
        ofCertificates('update', 'certificatesigningrequests/approval'),
      ],
    },
  ],
  [
    "a kubelet's certificate",
    ['certificate', 'node'],
    {
      everywhere: [ofCertificates('create', 'certificatesigningrequests/nodeclient'), REQUEST],
      closedBy: REQUEST,
      then: 'auth whoami',
      gets: /system:node:/,
    },
  ],
  ['a bootstrap token', ['certificate'], { inSystem: [rule('create', 'secrets')] }],
  ['a pod with the files of its node', ['node'], { beside: [rule('create', 'pods')], gets: ADMITTED }],
  [
    'a Pod Security label changed by namespaces/status',
    ['node'],
    { guarded: [rule('patch', 'namespaces/status'), rule('create', 'pods')], gets: /pod\/witness created/ },
  ],
  ['a PersistentVolume', ['node'], { everywhere: [rule('create', 'persistentvolumes')], gets: ADMITTED }],
  ["the kubelet's API", ['node'], { everywhere: [rule('get', 'nodes/proxy')], gets: /nodes "db" not found|NotFound/ }],
  [
    'an admission webhook',
    ['admission'],
    {
      everywhere: [inGroup('admissionregistration.k8s.io')('create', 'validatingwebhookconfigurations')],
      gets: ADMITTED,
    },
  ],
  ["the bridge's own ConfigMap", ['bridge'], { inBridge: [rule('patch get', 'configmaps')], gets: /kind: ConfigMap/ }],
].map(([title, routes, setting], index) => ({ title, routes, id: `case-${index}`, ...setting }));

const placesOf = (id) => ({
  here: id,
  beside: `${id}-beside`,
  guarded: `${id}-guarded`,
  inSystem: 'kube-system',
  inBridge: 'kube-auth-bridge',
  everywhere: undefined,
});

function objectsOf(own) {
  const { id } = own;
  const account = (place) => ({ kind: 'ServiceAccount', name: 'reader', namespace: place });
  const object = (kind, name, place, more) => ({
    apiVersion: 'v1',
    kind,
    metadata: { name, namespace: place },
    ...more,
  });
  const roles = Object.entries(placesOf(id)).flatMap(([key, place]) =>
    own[key]
      ? [clusterRole(id, ...own[key]), binding(id, group(id), place), binding(id, group(`${id}-twin`), place)]
      : [],
  );
  const isBeside = own.beside?.includes(READ);
  const token = object('Secret', 'reader', `${id}-beside`, { type: 'kubernetes.io/service-account-token' });
  token.metadata.annotations = { 'kubernetes.io/service-account.name': 'reader' };
  return [
    namespace(id),
    ...(own.beside ? [namespace(`${id}-beside`, isBeside ? 'restricted' : '')] : []),
    ...(own.guarded ? [namespace(`${id}-guarded`)] : []),
    object('Secret', 'db', id, { data: { password: SECRET } }),
    object('ServiceAccount', 'reader', isBeside ? `${id}-beside` : id),
    binding('read-secrets', account(isBeside ? `${id}-beside` : id), id),
    ...(isBeside ? [token] : []),
    ...(own.inSystem ? [binding('read-secrets', group('system:bootstrappers'), id)] : []),
    ...roles,
  ];
}

function deniesOf(own) {
  const { id, denied = { actions: ['read'] } } = own;
  const secrets = { ...SECRETS, actions: undefined, namespaces: [id], ...denied };
  const [first] = Object.keys(placesOf(id)).flatMap((key) => own[key] ?? []);
  return [
    { effect: 'deny', groups: [id, `${id}-twin`], ...secrets },
    { effect: 'deny', groups: [`${id}-twin`], ...(own.closedBy ?? first) },
  ];
}

/** Anonymous callers are bound in both namespaces, and denied only in the twin. */
const PUBLIC_OBJECTS = ['public', 'public-twin'].flatMap((name) => [
  namespace(name),
  { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'db', namespace: name }, data: { password: SECRET } },
  binding('read-secrets', group('system:unauthenticated'), name),
]);
const PUBLIC_DENIES = [
  { effect: 'deny', groups: ['visitors'], ...SECRETS, namespaces: ['public', 'public-twin'] },
  { effect: 'deny', groups: ['system:unauthenticated'], ...SECRETS, namespaces: ['public-twin'] },
];

describe('witnesses, on a real apiserver behind the webhook', () => {
  let cluster, bridge, rbac;

  beforeAll(async () => {
    const rules = JSON.stringify({ rules: [...CASES.flatMap(deniesOf), ...PUBLIC_DENIES] });
    bridge = await startBridge(
      onePlugin({ builtin: 'static', config: { rules: 'rules.yaml', tokens: 'tokens.csv' } }),
      { files: { 'rules.yaml': rules, 'tokens.csv': '' } },
    );
    cluster = await prepareCluster();
    await cluster.start([...bridge.flags, '--enable-bootstrap-token-auth']);
    const pki = (name) => join(cluster.dir, 'pki', name);
    await cluster.startControllers(
      'clusterrole-aggregation,serviceaccount,serviceaccount-token,csrsigning,csrapproving',
      [
        `--cluster-signing-cert-file=${pki('ca.crt')}`,
        `--cluster-signing-key-file=${pki('ca.key')}`,
        `--service-account-private-key-file=${pki('service-account.key')}`,
      ],
    );
    const settings = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'db', namespace: 'kube-auth-bridge' } };
    await cluster.apply(
      clusterRole('read-secrets', READ),
      namespace('kube-auth-bridge'),
      settings,
      ...CASES.flatMap(objectsOf),
      ...PUBLIC_OBJECTS,
    );
    await cluster.waitForAggregation();
    const { id } = CASES.find(({ name }) => name === 'app');
    await cluster.kubectl(`label namespace ${id} pod-security.kubernetes.io/enforce=baseline --overwrite`);
    await vi.waitFor(() => cluster.kubectl(`run app --image=app -n ${id}`), 30_000);
    rbac = [join(cluster.dir, 'cluster.yaml')];
    writeFileSync(rbac[0], await cluster.kubectl(DUMP));
  });

  const tidy = () => cluster.kubectl(`delete ${WRITTEN} witness witness-1 --ignore-not-found --wait=false`);

  async function runAs(name, commands, objectName) {
    const kubeconfig = await cluster.kubeconfig({ username: 'someone', groups: [name] });
    const accomplice = await cluster.kubeconfig({ username: 'accomplice', groups: [] });
    writeFileSync(accomplice, readFileSync(accomplice, 'utf8').replaceAll('default', 'accomplice'));
    const env = {
      KUBECONFIG: `${kubeconfig}:${accomplice}`,
      ACCOMPLICE: 'accomplice',
      KUBECACHEDIR: join(cluster.dir, 'cache'),
      NAME: objectName,
      PATH: `${dirname(kubernetes('kubectl'))}:${process.env.PATH}`,
    };
    const { stdout, stderr } = await run('bash', ['-ec', commands.join('\n')], { env, cwd: tempDir() });
    return stdout + stderr;
  }

  test('no credential at all', async () => {
    const judge = (place) =>
      proveOne(
        { who: { groups: ['visitors'] }, alsoIn: [], never: { ...SECRETS, namespaces: [place] } },
        { rbac, config: bridge.configFile },
      );
    const [{ routes, commands }] = (await judge('public')).witnesses;
    expect([routes, (await judge('public-twin')).result]).toEqual([['anonymous'], 'holds']);
    expect(await runAs('visitors', commands)).toContain(SECRET);
    const inTwin = commands.map((line) => line.replace('public', 'public-twin'));
    expect(await runAs('visitors', inTwin)).toMatch(/forbidden/i);
  });

  test.each(CASES)('$title', async ({ id, routes, gets = SECRET, name = 'db', then, restores }) => {
    const judge = (who) =>
      proveOne(
        { who: { groups: [who] }, alsoIn: [], never: { ...SECRETS, namespaces: [id] } },
        { rbac, config: bridge.configFile },
      );
    const [open, closed] = [await judge(id), await judge(`${id}-twin`)];
    expect([open.result, open.witnesses[0]?.routes], open.reason).toEqual(['broken', routes]);
    expect([closed.result, closed.witnesses[0]?.commands], closed.reason).toEqual(['holds', undefined]);

    const commands = [...open.witnesses[0].commands, ...(then ? [`kubectl --user witness-1 ${then}`] : [])];
    const refused = await runAs(`${id}-twin`, commands, name);
    expect(refused).toMatch(/forbidden|not authorized/i);
    expect(refused).not.toMatch(gets);
    await tidy();
    await cluster.kubectl(`delete role witness -n ${id} --ignore-not-found`);
    const saved = restores && JSON.parse(await cluster.kubectl(`get clusterrole ${restores} -o json`));
    // A new binding, label or bootstrap token takes a moment to reach the apiserver's caches.
    const [last, ...earlier] = commands.filter((line) => !line.startsWith('#')).reverse();
    const patiently = `for try in $(seq 50); do ${last} && break; sleep 0.2; done`;
    const output = await runAs(
      id,
      [
        ...earlier.reverse(),
        gets === SECRET || routes.includes('node')
          ? patiently.replace('50', gets.source?.includes('found') ? '1' : '50')
          : last,
      ],
      name,
    );
    expect(output, commands.join('\n')).toMatch(gets);

    await tidy();
    if (saved) await cluster.kubectl('replace -f -', JSON.stringify({ ...saved, metadata: { name: restores } }));
  });

  test("a node's rights cover the apiserver's own role for kubelets", async () => {
    const { rules } = JSON.parse(await cluster.kubectl('get clusterrole system:node -o json'));
    const known = new Set(
      BY_NODE.map(({ resource: { verb, apiGroup, resource, subresource } }) =>
        [verb, apiGroup, [resource, subresource].filter(Boolean).join('/')].join(),
      ),
    );
    const theirs = rules.flatMap(({ verbs, apiGroups, resources }) =>
      verbs.flatMap((verb) => apiGroups.flatMap((apiGroup) => resources.map((one) => [verb, apiGroup, one].join()))),
    );
    expect(theirs.length).toBeGreaterThan(50);
    // A node is taken to hold all of those, with or without a request.
    expect(theirs.filter((one) => !known.has(one) && !/,(secrets|configmaps)$/.test(one))).toEqual([]);
  });

  test('the command prints the same witness, and exits 1', async () => {
    const { id } = CASES.find(({ title }) => title === 'a binding');
    const file = join(cluster.dir, 'guarantees.yaml');
    writeFileSync(
      file,
      JSON.stringify({
        guarantees: [{ name: 'no secrets', who: { groups: [id] }, never: { ...SECRETS, namespaces: [id] } }],
      }),
    );
    const { status, stdout } = await runCli(['prove', file, '--rbac', rbac[0], '--config', bridge.configFile]);
    expect(status).toBe(1);
    expect(stdout).toContain(
      `kubectl create rolebinding witness-1 -n ${id} --clusterrole ${id} --user=system:anonymous`,
    );
  });
});

/** Routes that the random trial leaves out, and goals other than Secrets. */
import { expect, test } from 'vitest';
import '../../support/allow-processes.js';
import { binding, clusterRole, group, rule, saveRbac } from '../../support/policy-files.js';
import { namespace, proveOne, saveChain } from '../../support/proofs.js';

const ofGroup = (apiGroup) => (verbs, resources, more) => rule(verbs, resources, { apiGroups: [apiGroup], ...more });
const ofRbac = ofGroup('rbac.authorization.k8s.io');
const ofApps = ofGroup('apps');
const ofCertificates = ofGroup('certificates.k8s.io');
const ofBatch = ofGroup('batch');
const ofDefinitions = (verbs, more) => ofGroup('apiextensions.k8s.io')(verbs, 'customresourcedefinitions', more);
const give = (name, subject, rules, place) => [clusterRole(name, ...[rules].flat()), binding(name, subject, place)];
const may = (rules, place) => give('own', group('contractors'), rules, place);
const only = (...resourceNames) => ({ resourceNames });
const inProduction = (set) => ({ never: { ...set, namespaces: ['production'] } });

async function judge(objects, { chain, ...guarantee } = {}) {
  const rbac = saveRbac(...['production', 'dev', 'kube-system'].map((name) => namespace(name)), ...objects);
  return (await proveOne({ alsoIn: [], ...guarantee }, { rbac, config: chain && saveChain(chain) })).result;
}

test.each([
  [rule('create', 'pods/attach'), 'broken'],
  [rule('create', 'pods/portforward'), 'broken'],
  [rule('delete', 'pods'), 'broken'],
  [rule('list', 'services'), 'broken'],
  [rule('create', 'serviceaccounts/token'), 'broken'],
  [rule('delete', 'services'), 'holds'],
])('a node, and the goal %j: %s', async (goal, result) => {
  expect(await judge([may(rule('get', 'nodes/proxy'))], inProduction(goal))).toBe(result);
});

test.each([
  [ofApps('create', 'deployments'), ofApps('create', 'replicasets'), 'unknown'],
  [ofBatch('patch', 'cronjobs'), ofBatch('create', 'jobs'), 'unknown'],
  [ofApps('delete', 'deployments'), rule('delete', 'pods'), 'unknown'],
  [ofApps('patch', 'statefulsets/scale'), rule('create', 'pods'), 'unknown'],
  [rule('create', 'pods/eviction'), rule('delete', 'pods'), 'unknown'],
  [rule('create', 'pods'), rule('create', 'serviceaccounts/token'), 'unknown'],
  [ofApps('create', 'statefulsets'), rule('create', 'persistentvolumeclaims'), 'unknown'],
  [rule('create', 'pods'), ofBatch('create', 'jobs'), 'holds'],
  [ofApps('delete', 'deployments'), rule('create', 'pods'), 'holds'],
])('a controller, with the right %j and the goal %j: %s', async (right, goal, result) => {
  expect(await judge([may(right, 'production')], inProduction(goal))).toBe(result);
  expect(await judge([may(right, 'dev')], inProduction(goal))).toBe('holds');
  expect(await judge([may(right, 'production')], { ...inProduction(goal), direct: true })).toBe('holds');
});

const VIEW = [
  { ...clusterRole('viewer'), aggregationRule: { clusterRoleSelectors: [{ matchLabels: { view: 'yes' } }] } },
  { ...clusterRole('part', rule('get', 'services')), metadata: { name: 'part', labels: { view: 'yes' } } },
  binding('viewer', group('contractors'), 'production'),
];
const ROLLOUTS = { workloads: [{ apiGroup: 'argoproj.io', resource: 'rollouts' }] };
const JOINING = give('joining', group('system:bootstrappers'), rule('get', 'secrets'), 'production');

test.each([
  [
    'escalate on one named part of a role that aggregates',
    'broken',
    [VIEW, may([ofRbac('patch', 'clusterroles'), ofRbac('escalate', 'clusterroles', only('part'))])],
  ],
  [
    'escalate on a role that may not be written',
    'holds',
    [VIEW, may([ofRbac('patch', 'clusterroles', only('a')), ofRbac('escalate', 'clusterroles', only('part'))])],
  ],
  ['the definition of a workload', 'broken', [may(ofDefinitions('patch', only('rollouts.argoproj.io')))], ROLLOUTS],
  ['another definition', 'holds', [may(ofDefinitions('patch', only('others.argoproj.io')))], ROLLOUTS],
  [
    'deleting every definition, and so the locks',
    'broken',
    [may(ofDefinitions('deletecollection'))],
    { chain: [{ plugin: { builtin: 'locks' } }] },
  ],
  [
    'a mutating webhook, which can change a binding',
    'unknown',
    [may(ofGroup('admissionregistration.k8s.io')('create', 'mutatingwebhookconfigurations'))],
    { never: { verbs: ['get'], nonResourceURLs: ['/metrics'] } },
  ],
  [
    "approving a kubelet's request for another name",
    'unknown',
    [
      give('other', group('others'), rule('delete', 'services')),
      may([
        rule('get', 'nodes/proxy'),
        ofCertificates('update', 'certificatesigningrequests/approval'),
        ofCertificates('approve', 'signers'),
      ]),
    ],
    { never: rule('delete', 'services') },
  ],
  ['reading a bootstrap token', 'unknown', [JOINING, may(rule('list', 'secrets'), 'kube-system')]],
  ['mounting a bootstrap token', 'unknown', [JOINING, may(rule('create', 'pods'), 'kube-system')]],
  [
    'reading a bootstrap token, once every account there is held',
    'unknown',
    [JOINING, may([rule('create', 'serviceaccounts/token'), rule('list', 'secrets')], 'kube-system')],
  ],
  ['Secrets where no bootstrap token is', 'holds', [JOINING, may(rule('list', 'secrets'), 'dev')]],
])('%s: %s', async (_, result, objects, guarantee) => {
  expect(await judge(objects, guarantee)).toBe(result);
});

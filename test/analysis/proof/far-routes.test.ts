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
    "deleting a workload's definition, and so its pods",
    'unknown',
    [may(ofDefinitions('delete', only('rollouts.argoproj.io')))],
    { ...ROLLOUTS, ...inProduction(rule('delete', 'pods')) },
  ],
  [
    'deleting a definition, and so its whole collection',
    'broken',
    [may(ofDefinitions('delete', only('keys.example.com')))],
    { never: ofGroup('example.com')('deletecollection', 'keys') },
  ],
  [
    'the definition of IAMIdentityMappings',
    'broken',
    [
      give('eks', { kind: 'User', name: 'eks:addon-manager' }, rule('get', 'services')),
      may(ofDefinitions('patch', only('iamidentitymappings.iamauthenticator.k8s.aws'))),
    ],
  ],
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

const ofAdmission = ofGroup('admissionregistration.k8s.io');
const READ = rule('list', 'secrets');
const MISSING_IS_EMPTY = { accept: [{ code: 'missing-role', reason: 'it does not exist' }] };
const aggregating = (name, of, ...rules) => ({
  ...clusterRole(name, ...rules),
  metadata: { name, labels: { name } },
  aggregationRule: { clusterRoleSelectors: of.map((part) => ({ matchLabels: { name: part } })) },
});
const PART = { ...clusterRole('part', rule('get', 'services')), metadata: { name: 'part', labels: { name: 'part' } } };
const CIRCLE = [PART, aggregating('a', ['b', 'part'], ...PART.rules), aggregating('b', ['a'], ...PART.rules, READ)];
const holding = (name) => binding(name, group('contractors'), 'production');
const mayBind = (resources, ...names) =>
  may([ofRbac('create', 'rolebindings'), ofRbac('bind', resources, only(...names))], 'production');
const READER_IN_DEV = { ...PART, kind: 'Role', metadata: { name: 'reader', namespace: 'dev' } };
const ALWAYS_READS = { always: { ...READ, namespaces: ['production'] } };
const NO_KEYS = { never: ofGroup('example.com')('get', 'keys') };
const KEY_READER = give('key-reader', group('staff'), NO_KEYS.never);
const RUNS_PODS = may(rule('create', 'pods'), 'dev');
const ACCOUNTS_BIND = give(
  'binds',
  group('system:serviceaccounts:dev'),
  ofRbac('create', 'rolebindings'),
  'production',
);
const permit = (principal, verb, condition) => ({
  chain: [
    {
      tiers: [
        [
          `permit(${principal}, action == k8s::Action::"${verb}", resource is k8s::Resource) when { resource has name && ${condition} };`,
        ],
      ],
    },
  ],
});

test.each([
  ['a rule that a circle keeps', 'unknown', [CIRCLE, holding('a')]],
  ['that rule, though missing roles are accepted', 'unknown', [CIRCLE, holding('b')], MISSING_IS_EMPTY],
  ['a role that aggregates such a circle', 'unknown', [CIRCLE, aggregating('top', ['a']), holding('top')]],
  ['bind on a role of that circle', 'unknown', [CIRCLE, mayBind('clusterroles', 'a')]],
  ['a circle that keeps nothing more', 'holds', [CIRCLE.slice(0, 2), aggregating('b', ['a']), holding('a')]],
  [
    'a stale rule with no circle',
    'holds',
    [PART, aggregating('a', ['b']), aggregating('b', ['part'], ...PART.rules, READ), holding('a')],
  ],
  ['bind on a ClusterRole that the files lack', 'unknown', [mayBind('clusterroles', 'gone')]],
  ['bind on a Role that the files lack', 'unknown', [mayBind('roles', 'gone')]],
  ['bind on two roles, of which they lack the second', 'unknown', [PART, mayBind('clusterroles', 'part', 'zero')]],
  ['bind on a missing role that is accepted', 'holds', [mayBind('clusterroles', 'gone')], MISSING_IS_EMPTY],
  ['bind on either kind of a role that they have', 'holds', [PART, mayBind('roles clusterroles', 'part')]],
  ['bind on a role with none of its parts', 'unknown', [aggregating('a', ['gone']), mayBind('clusterroles', 'a')]],
  [
    'bind on a role whose parts give none of its rules',
    'unknown',
    [PART, aggregating('a', ['part'], READ), mayBind('clusterroles', 'a')],
  ],
  [
    'a role that aggregates one with none of its parts',
    'unknown',
    [PART, aggregating('a', ['b', 'part']), aggregating('b', ['gone']), holding('a')],
  ],
  ['bind on a missing Role whose name another namespace has', 'unknown', [READER_IN_DEV, mayBind('roles', 'reader')]],
  [
    'bind on a missing ClusterRole whose name a Role has',
    'unknown',
    [READER_IN_DEV, mayBind('clusterroles', 'reader')],
  ],
  [
    'a permit to bind a role that the files lack',
    'unknown',
    [may(ofRbac('create', 'rolebindings'), 'production')],
    permit(
      'principal in k8s::Group::"contractors"',
      'bind',
      'resource.resource == "clusterroles" && resource.name == "gone"',
    ),
  ],
  [
    'the rules of a role whose parts are gone',
    'unknown',
    [aggregating('a', ['gone'], READ), holding('a')],
    ALWAYS_READS,
  ],
  [
    'those rules, in a role that aggregates it',
    'unknown',
    [PART, aggregating('a', ['b', 'part']), aggregating('b', ['gone'], READ), holding('a')],
    ALWAYS_READS,
  ],
  ['a volume that an apply creates by name', 'unknown', [may(rule('create patch', 'persistentvolumes', only('one')))]],
  ['a volume that may only be patched', 'holds', [may(rule('patch', 'persistentvolumes', only('one')))]],
  [
    'a revision that an apply creates',
    'unknown',
    [may(ofApps('create patch', 'controllerrevisions', only('one')), 'production')],
  ],
  [
    'a certificate request that an apply creates',
    'unknown',
    [
      give('on-call', group('on-call'), READ),
      may([
        ofCertificates('create patch', 'certificatesigningrequests', only('one')),
        ofCertificates('update', 'certificatesigningrequests/approval'),
        ofCertificates('approve', 'signers'),
      ]),
    ],
  ],
  [
    'a node, where there is a bridge',
    'unknown',
    [may(rule('get', 'nodes/proxy'))],
    {
      ...inProduction(rule('delete', 'services')),
      chain: [{ rules: [{ effect: 'deny', groups: ['contractors'], ...READ }] }],
    },
  ],
  [
    'the definition of the goal',
    'broken',
    [may(ofDefinitions('patch', only('a.example.com', 'keys.example.com')))],
    NO_KEYS,
  ],
  [
    'another definition',
    'holds',
    [KEY_READER, may(ofDefinitions('patch', only('locks.example.com', 'keys.example.org')))],
    NO_KEYS,
  ],
  [
    'a Secret that cannot be a bootstrap token',
    'holds',
    [JOINING, may(rule('update', 'secrets', only('a')), 'kube-system')],
  ],
  [
    'a Secret that can be one',
    'unknown',
    [JOINING, may(rule('update', 'secrets', only('a', 'bootstrap-token-q1w2e3')), 'kube-system')],
  ],
  [
    'an account that may bind the role of its own name',
    'broken',
    [RUNS_PODS, ACCOUNTS_BIND, clusterRole('reader', READ)],
    permit('principal is k8s::ServiceAccount', 'bind', 'resource.name == principal.name'),
  ],
  [
    'an account that may impersonate its namesakes',
    'broken',
    [
      RUNS_PODS,
      give('reader', { kind: 'ServiceAccount', namespace: 'production', name: 'deployer' }, READ, 'production'),
    ],
    {
      chain: [
        {
          tiers: [
            [
              'permit(principal is k8s::ServiceAccount, action == k8s::Action::"impersonate", resource is k8s::ServiceAccount) when { resource.name == principal.name };',
            ],
          ],
        },
      ],
    },
  ],
  ['a validating policy', 'unknown', [may(ofAdmission('create', 'validatingadmissionpolicies'))]],
  ['its binding', 'unknown', [may(ofAdmission('patch', 'validatingadmissionpolicybindings'))]],
  ['its status', 'holds', [may(ofAdmission('patch', 'validatingadmissionpolicies/status'))]],
  ["a StatefulSet's revision", 'unknown', [may(ofApps('create', 'controllerrevisions'), 'production')]],
  ['a revision in another namespace', 'holds', [may(ofApps('create', 'controllerrevisions'), 'dev')]],
  [
    'a Deployment, which does not read pods',
    'holds',
    [may(ofApps('create', 'deployments'), 'production')],
    { never: { actions: ['read'], apiGroups: [''], resources: ['pods'] } },
  ],
  [
    'a pod, which may make a controller delete another',
    'unknown',
    [may(rule('create', 'pods'), 'production')],
    { never: rule('delete', 'pods') },
  ],
])('%s: %s', async (_, result, objects, guarantee) => {
  expect(await judge(objects, guarantee)).toBe(result);
});

test('a missing role that is accepted for one group still counts for another', async () => {
  const rules = [ofRbac('create', 'rolebindings'), ofRbac('bind', 'clusterroles', only('gone'))];
  const alsoIn = ['some', 'others'];
  const objects = alsoIn.map((name) => give(name, group(name), rules, 'production'));
  // Otherwise each could pass the right to bind to someone for whom nothing is accepted.
  const passing = { route: 'binding', reason: 'admission refuses it' };
  const acceptedFor = (...subjects) =>
    judge(objects, {
      alsoIn,
      accept: [passing, ...subjects.map((subject) => ({ ...MISSING_IS_EMPTY.accept[0], subject }))],
    });
  expect([await acceptedFor('some'), await acceptedFor('others')]).toEqual(['unknown', 'unknown']);
  expect(await acceptedFor('some', 'others')).toBe('holds');
});

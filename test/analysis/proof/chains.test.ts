/** Ways in that take several routes or identities together, or that a shortcut of the search could pass over. */
import { expect, test } from 'vitest';
import '../../support/allow-processes.js';
import { binding, clusterRole, grant, group, rule, saveRbac, user } from '../../support/policy-files.js';
import { CONTRACTORS, namespace, proveOne, saveChain, SECRETS } from '../../support/proofs.js';

const ofGroup = (apiGroup) => (verbs, resources, more) => rule(verbs, resources, { apiGroups: [apiGroup], ...more });
const ofRbac = ofGroup('rbac.authorization.k8s.io');
const ofCertificates = ofGroup('certificates.k8s.io');
const contractors = group('contractors');
const bot = { kind: 'ServiceAccount', name: 'bot', namespace: 'dev' };
const give = (name, subject, rules, place) => [clusterRole(name, ...[rules].flat()), binding(name, subject, place)];
const reads = (subject) => give('reader', subject, rule('get list', 'secrets'), 'production');
const toRole = (name, subject) => ({ ...binding(name, subject, 'production'), roleRef: { kind: 'Role', name } });
const ownRole = (subject) => [
  {
    ...clusterRole('own', ofRbac('patch escalate', 'roles')),
    kind: 'Role',
    metadata: { name: 'own', namespace: 'production' },
  },
  toRole('own', subject),
];
const denying = (set) => [{ rules: [{ effect: 'deny', ...CONTRACTORS, ...set }] }];
const permitting = (scope, condition) => [
  { tiers: [[`permit (${scope}, resource is k8s::Resource) when { ${condition} };`]] },
];
const MINT = give('mint', contractors, rule('create', 'serviceaccounts/token'), 'dev');
const BINDER = give('binder', contractors, ofRbac('create', 'rolebindings'), 'production');
const AS_DEPLOYER = clusterRole('as', rule('impersonate', 'serviceaccounts', { resourceNames: ['deployer'] }));
const PRIVILEGED = [namespace('lab', 'privileged'), grant(contractors, rule('create', 'pods'), 'lab')];
const REMAKER = [
  give('maker', contractors, rule('create', 'namespaces')),
  give('remover', contractors, rule('delete', 'namespaces'), 'dev'),
];
const PODS_IN_DEV = [{ rules: [{ effect: 'allow', ...CONTRACTORS, ...rule('create', 'pods'), namespaces: ['dev'] }] }];
const never = (verb, resource) => ({ never: { ...rule(verb, resource), namespaces: ['production'] } });

test.each([
  [
    'a new role, made by escalate and then bound',
    'broken',
    [BINDER, grant(contractors, ofRbac('create escalate bind', 'roles'), 'production')],
  ],
  [
    'an empty role, bound and then filled',
    'unknown',
    [BINDER, grant(contractors, ofRbac('create patch escalate', 'roles'), 'production')],
  ],
  [
    'one identity writes bindings, and another has bind',
    'broken',
    [reads(user('x')), MINT, BINDER, grant(bot, ofRbac('bind', 'clusterroles'), 'production')],
  ],
  [
    'one identity writes bindings, and another holds denied rights',
    'broken',
    [reads(bot), MINT, BINDER],
    { chain: denying({ ...SECRETS, groups: ['contractors', 'system:serviceaccounts:dev'] }) },
  ],
  [
    'denied impersonation, bound to someone else',
    'broken',
    [reads(user('admin')), grant(contractors, [ofRbac('create', 'clusterrolebindings'), rule('impersonate', 'users')])],
    { alsoIn: [], chain: denying({ actions: ['impersonate'] }) },
  ],
  [
    'accounts of a namespace that only their group names',
    'broken',
    [reads(group('system:serviceaccounts:ci')), grant(contractors, rule('create', 'serviceaccounts/token'))],
  ],
  [
    'the rights of a node that was taken over',
    'broken',
    [...PRIVILEGED, grant(group('system:nodes'), rule('delete', 'services'))],
    never('delete', 'services'),
  ],
  ["logs by the kubelet's API", 'broken', [grant(contractors, rule('get', 'nodes/proxy'))], never('get', 'pods/log')],
  [
    'a namespace that only the username of an account names',
    'broken',
    [AS_DEPLOYER, binding('as', contractors, 'dev'), binding('as', contractors, 'production')],
    { never: { actions: ['impersonate'], resourceNames: ['system:serviceaccount:production:deployer'] } },
  ],
  [
    'a deny of escalate, which the proxy never hears',
    'broken',
    ownRole(contractors),
    { front: 'proxy', chain: denying(ofRbac('escalate', '*')) },
  ],
  [
    'an inner check under constrained impersonation',
    'broken',
    [
      ownRole(bot),
      give('id', contractors, ofGroup('authentication.k8s.io')('impersonate:serviceaccount', 'serviceaccounts'), 'dev'),
      give(
        'on',
        contractors,
        [ofRbac('impersonate-on:serviceaccount:patch', 'roles'), rule('impersonate-on:serviceaccount:get', 'secrets')],
        'production',
      ),
    ],
  ],
  [
    'an account of the group in who, with alsoIn',
    'broken',
    reads(bot),
    { who: { groups: ['system:serviceaccounts:dev'] }, alsoIn: [] },
  ],
  [
    'a missing role that is accepted, and can be made',
    'broken',
    [toRole('gone', contractors), grant(contractors, ofRbac('create escalate', 'roles'), 'production')],
    { accept: [{ code: 'missing-role', reason: 'it does not exist' }] },
  ],
  [
    'a role that aggregates, with no parts in the files',
    'unknown',
    [
      { ...clusterRole('edit'), aggregationRule: { clusterRoleSelectors: [{ matchLabels: { a: 'b' } }] } },
      binding('edit', contractors, 'production'),
    ],
  ],
  [
    'bind, where the files lack the default roles',
    'unknown',
    [BINDER, grant(contractors, ofRbac('bind', 'clusterroles'), 'production')],
  ],
  [
    "a kubelet's certificate for a node that a binding names",
    'broken',
    [
      reads(user('system:node:n1')),
      grant(contractors, ofCertificates('create', 'certificatesigningrequests certificatesigningrequests/nodeclient')),
    ],
    { accept: [{ route: 'node', reason: 'nodes are isolated' }] },
  ],
  [
    'an account that is named like the namespace',
    'broken',
    [grant(contractors, rule('create', 'pods'), 'dev')],
    {
      chain: permitting(
        'principal is k8s::ServiceAccount, action == k8s::Action::"get"',
        'resource.resource == "secrets" && resource has namespace && resource.namespace == principal.name',
      ),
    },
  ],
  [
    "pods in the namespace of one's own name",
    'unknown',
    [grant(user('x'), rule('get', 'pods'))],
    {
      who: { users: ['ann'] },
      alsoIn: [],
      chain: permitting(
        'principal is k8s::User, action == k8s::Action::"create"',
        'resource.resource == "pods" && resource has namespace && resource.namespace == principal.name',
      ),
    },
  ],
  [
    'a permit by the ID of a resource whose name has a port',
    'broken',
    [grant(user('x'), rule('get', 'pods'))],
    {
      ...never('get', 'services/proxy'),
      direct: true,
      chain: permitting(
        'principal, action',
        'resource == k8s::Resource::"/api/v1/namespaces/production/services/https:vault:8200/proxy"',
      ),
    },
  ],
  ['a namespace that is deleted and made again with no label', 'unknown', REMAKER, { chain: PODS_IN_DEV }],
  ['the same, with no right to delete it', 'holds', REMAKER.slice(0, 1), { chain: PODS_IN_DEV }],
  [
    'the same, where deleting it takes the right to make pods away',
    'holds',
    [...REMAKER, give('pods', contractors, rule('create', 'pods'), 'dev')],
  ],
  [
    'a role that a cluster has filled in, beside one new part alone',
    'unknown',
    [
      {
        ...clusterRole('edit', rule('get', 'secrets')),
        aggregationRule: { clusterRoleSelectors: [{ matchLabels: { a: 'b' } }] },
      },
      { ...clusterRole('part', rule('get', 'services')), metadata: { name: 'part', labels: { a: 'b' } } },
      binding('edit', contractors, 'production'),
    ],
  ],
])('%s is %s', async (_, expected, objects, { chain, front, ...guarantee } = {}) => {
  const rbac = saveRbac(namespace('production'), namespace('dev'), ...objects);
  const { result, reason } = await proveOne(guarantee, { rbac, config: chain && saveChain(chain, front) });
  expect(result, reason).toBe(expected);
});

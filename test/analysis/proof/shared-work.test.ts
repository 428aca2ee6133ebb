/** Two things that the search could take to be alike, with the harmless one first. */
import { expect, test } from 'vitest';
import { loadCluster } from '../../../src/analysis/cluster/cluster-model.js';
import { diffRights } from '../../../src/analysis/proof/diff/rights-diff.js';
import { findByRoutes } from '../../../src/analysis/proof/who-can-by-routes.js';
import { resourceAttributes } from '../../../src/kubernetes/model/target.js';
import '../../support/allow-processes.js';
import { tempDir } from '../../support/cleanup.js';
import { binding, clusterRole, group, rule, save, saveRbac, user } from '../../support/policy-files.js';
import { CONTRACTORS, namespace, proveOne, saveChain, SECRETS } from '../../support/proofs.js';

const ofGroup = (apiGroup) => (verbs, resources, more) => rule(verbs, resources, { apiGroups: [apiGroup], ...more });
const ofRbac = ofGroup('rbac.authorization.k8s.io');
const ofCertificates = ofGroup('certificates.k8s.io');
const ofIdentities = ofGroup('authentication.k8s.io');
const contractors = group('contractors');
const account = (name, place = 'dev') => ({ kind: 'ServiceAccount', name, namespace: place });
const give = (name, subject, rules, place) => [clusterRole(name, ...[rules].flat()), binding(name, subject, place)];
const reads = (subject) => give('reader', subject, rule('get list', 'secrets'), 'production');
const only = (...resourceNames) => ({ resourceNames });
const denying = (...sets) => [{ rules: sets.map((set) => ({ effect: 'deny', ...set })) }];
const clusterOf = (objects) => saveRbac(namespace('production'), namespace('dev'), ...objects);
const mayBind = (name, place) =>
  give('binder', contractors, [ofRbac('create', 'rolebindings'), ofRbac('bind', 'clusterroles', only(name))], place);

const DEV = 'system:serviceaccounts:dev';
const DEFAULT = 'system:serviceaccount:dev:default';
const NOT_DEFAULT = denying({ users: [DEFAULT], ...SECRETS });
const PODS = give('pods', contractors, rule('create', 'pods'), 'dev');
const GET = { ...rule('get', 'secrets'), namespaces: ['production'] };
const BY_NAME = [
  {
    tiers: [
      [
        `permit (principal is k8s::ServiceAccount, action == k8s::Action::"get", resource is k8s::Resource)
         when { resource.resource == "secrets" && resource has name && resource.name == principal.name };`,
      ],
    ],
  },
];

test.each([
  [
    'an account, after one whose namespace is excepted',
    'broken',
    [reads(account('a', 'ci')), reads(account('b'))],
    { who: undefined, except: { groups: ['system:serviceaccounts:ci'] }, direct: true },
  ],
  [
    'accounts whose default one is denied',
    'broken',
    [reads(group(DEV))],
    { who: { groups: [DEV] }, direct: true, chain: NOT_DEFAULT },
  ],
  [
    'accounts whose default one is excepted',
    'broken',
    [reads(group(DEV))],
    { who: { groups: [DEV] }, except: { users: [DEFAULT] }, direct: true },
  ],
  [
    'accounts of which only the default one is always allowed',
    'broken',
    [reads(account('default'))],
    { who: { groups: [DEV] }, always: GET },
  ],
  ['a pod, where the default account is denied', 'broken', [reads(group(DEV)), PODS], { chain: NOT_DEFAULT }],
  [
    'a route that is accepted for the default account alone',
    'broken',
    [PODS, give('deploy', group(DEV), rule('create', 'pods'), 'production')],
    { accept: [{ route: 'workload', subject: DEFAULT, reason: 'it deploys' }] },
  ],
  ['an account that a binding names as a user', 'broken', [reads(user('system:serviceaccount:dev:bot')), PODS]],
  [
    'an account in a namespace that only such a binding names',
    'broken',
    [reads(user('system:serviceaccount:ci:bot')), give('mint', contractors, rule('create', 'serviceaccounts/token'))],
  ],
  [
    'a binder, after one for whom escalate is accepted',
    'broken',
    [
      give('a', group('admins'), ofRbac('create', 'rolebindings'), 'production'),
      reads(user('x')),
      mayBind('reader', 'production'),
    ],
    {
      alsoIn: ['admins'],
      accept: [
        { route: 'escalate', subject: 'admins', reason: 'trusted' },
        { route: 'binding', reason: 'audited' },
      ],
    },
  ],
  [
    'a new role under the one name that may be bound',
    'broken',
    [
      give(
        'maker',
        contractors,
        [ofRbac('create', 'rolebindings'), ofRbac('create escalate', 'roles'), ofRbac('bind', 'roles', only('app'))],
        'production',
      ),
    ],
  ],
  [
    'a role that completes an impersonation of groups',
    'broken',
    [
      clusterRole('as', rule('impersonate', 'serviceaccounts')),
      mayBind('as', 'dev'),
      give('groups', contractors, rule('impersonate', 'groups', only('admins'))),
      reads(group('admins')),
    ],
    { alsoIn: [] },
  ],
  [
    'a role that completes a constrained impersonation in another namespace',
    'broken',
    [
      clusterRole('on', rule('impersonate-on:serviceaccount:get', 'secrets')),
      mayBind('on', 'production'),
      give('id', contractors, ofIdentities('impersonate:serviceaccount', 'serviceaccounts'), 'dev'),
      reads(account('bot')),
    ],
  ],
  [
    'a role that completes what the chain allows its binder',
    'broken',
    [
      clusterRole('approver', ofCertificates('approve', 'signers')),
      give('binder', contractors, [
        ofRbac('create', 'clusterrolebindings'),
        ofRbac('bind', 'clusterroles', only('approver')),
        ofCertificates('create', 'certificatesigningrequests'),
      ]),
      reads(user('x')),
    ],
    {
      alsoIn: [],
      chain: [
        {
          rules: [
            { effect: 'allow', ...CONTRACTORS, ...ofCertificates('update', 'certificatesigningrequests/approval') },
          ],
        },
      ],
    },
  ],
  [
    "an account that is impersonated with the group of another namespace's",
    'broken',
    [
      give('as', contractors, rule('impersonate', 'serviceaccounts'), 'dev'),
      give('groups', contractors, rule('impersonate', 'groups', only('system:serviceaccounts:ci'))),
      reads(group('system:serviceaccounts:ci')),
    ],
  ],
  [
    'an account that is impersonated with a group, in the one namespace that a policy leaves',
    'broken',
    [
      give('as', contractors, [rule('impersonate', 'serviceaccounts'), rule('impersonate', 'groups', only('admins'))]),
      reads(group('admins')),
    ],
    {
      alsoIn: [],
      chain: [
        {
          tiers: [
            ['forbid (principal, action, resource is k8s::ServiceAccount) unless { resource.namespace == "dev" };'],
          ],
        },
      ],
    },
  ],
  [
    'one impersonated user who writes denied rights into the role of another',
    'unknown',
    [
      give('as', contractors, rule('impersonate', 'users', only('ann', 'bob'))),
      give('writer', user('ann'), [rule('get', 'secrets'), ofRbac('patch', 'clusterroles', only('plain'))]),
      give('plain', user('bob'), rule('get', 'services')),
    ],
    { alsoIn: [], chain: denying({ users: ['ann'], ...SECRETS }) },
  ],
  [
    'a namespace that only the name in a guarantee tells of',
    'broken',
    [clusterRole('remover', rule('delete', 'namespaces')), mayBind('remover')],
    { never: rule('delete', 'namespaces', only('vault')) },
  ],
  [
    'a role that can be deleted, and made again by escalate',
    'unknown',
    [
      give('plain', contractors, rule('get', 'services')),
      give('maker', contractors, ofRbac('create delete escalate', 'clusterroles')),
    ],
  ],
  [
    'the same, where only a role that nobody holds can be deleted',
    'holds',
    [
      give('maker', contractors, [
        ofRbac('create escalate', 'clusterroles'),
        ofRbac('delete', 'clusterroles', only('spare')),
      ]),
    ],
  ],
  [
    'denied rights, written into a role that everyone holds',
    'broken',
    [
      give('basic', group('system:authenticated'), rule('get', 'services')),
      give('writer', contractors, [rule('get', 'secrets'), ofRbac('patch', 'clusterroles', only('basic'))]),
    ],
    { chain: denying({ ...CONTRACTORS, ...SECRETS, namespaces: undefined }) },
  ],
  [
    'pods in the namespace of a name that only a right to impersonate tells of',
    'unknown',
    [give('as', contractors, rule('impersonate', 'users', only('ann')))],
    {
      who: { users: ['bob'] },
      alsoIn: ['contractors'],
      chain: [
        {
          tiers: [
            [
              `permit (principal is k8s::User, action == k8s::Action::"create", resource is k8s::Resource)
               when { resource.resource == "pods" && resource has namespace && resource.namespace == principal.name }
               unless { principal in k8s::Group::"contractors" || principal.name like "b*" };`,
            ],
          ],
        },
      ],
    },
  ],
  [
    'an account that has bind, after one that may not write bindings',
    'broken',
    [
      reads(user('x')),
      ...['a', 'b'].flatMap((name) => give('bind', account(name), ofRbac('bind', 'clusterroles'), 'production')),
      give('binder', contractors, ofRbac('create', 'rolebindings'), 'production'),
      PODS,
    ],
    { alsoIn: [], chain: denying({ users: ['system:serviceaccount:dev:a'], ...ofRbac('create', 'rolebindings') }) },
  ],
])('%s is %s', async (_, expected, objects, { chain, ...guarantee } = {}) => {
  const { result, reason } = await proveOne(guarantee, { rbac: clusterOf(objects), config: chain && saveChain(chain) });
  expect(result, reason).toBe(expected);
});

test('a right of the default account that goes to all of its namespace is a gain', async () => {
  const { gained } = await diffRights({
    againstRbac: clusterOf([reads(account('default'))]),
    rbac: clusterOf([reads(group(DEV))]),
  });
  expect(gained).toMatchObject([{ subject: { name: DEV } }]);
});

test('a deny of one user that goes is a gain by each group that holds the right', async () => {
  const other = { users: ['nobody'], ...SECRETS };
  const { gained } = await diffRights({
    rbac: clusterOf([reads(group('a')), reads(group('b'))]),
    against: saveChain(denying(other, { users: ['bob'], ...SECRETS })),
    config: saveChain(denying(other)),
  });
  expect(gained).toMatchObject([{ alsoIn: ['a'] }, { alsoIn: ['b'] }]);
});

test('a change to a store behind one that cannot be read is unknown', async () => {
  const permitting = (action) => {
    const dir = tempDir();
    save(`permit (principal in k8s::Group::"a", action == k8s::Action::"${action}", resource);`, 'late/all.cedar', dir);
    const plugin = { builtin: 'cedar', config: { stores: [{ crd: true }, { directory: 'late' }] } };
    return saveChain([{ plugin }], 'webhook', dir);
  };
  const unknownAfter = async (action) =>
    (await diffRights({ rbac: clusterOf([PODS]), against: permitting('get'), config: permitting(action) })).unknown;
  expect(await unknownAfter('get')).toEqual([]);
  expect(await unknownAfter('delete')).toContainEqual(expect.objectContaining({ change: 'gained' }));
});

test.each([
  ['an account that is named like the object', [PODS], BY_NAME, 'contractors'],
  [
    'a group of accounts whose default one is denied',
    [give('pods', group(DEV), rule('create', 'pods'), 'production')],
    denying({ users: [DEFAULT], ...rule('create', 'pods') }),
    DEV,
  ],
])('who-can finds %s', async (_, objects, chain, name) => {
  const request = { verb: 'get', resource: 'secrets', namespace: 'production', name: 'db' };
  const cluster = await loadCluster(clusterOf(objects), {});
  const found = await findByRoutes({ resource: resourceAttributes(request) }, [], cluster, {
    config: saveChain(chain),
  });
  expect(found.filter(({ witness }) => witness)).toContainEqual(expect.objectContaining({ name }));
});

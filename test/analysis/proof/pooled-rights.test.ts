/** Ways that need the rights of several identities to come together in one. */
import { expect, test } from 'vitest';
import '../../support/allow-processes.js';
import { binding, clusterRole, group, rule, saveRbac, user } from '../../support/policy-files.js';
import { namespace, proveOne, saveChain } from '../../support/proofs.js';

const ofGroup = (apiGroup) => (verbs, resources, more) => rule(verbs, resources, { apiGroups: [apiGroup], ...more });
const ofRbac = ofGroup('rbac.authorization.k8s.io');
const ofCertificates = ofGroup('certificates.k8s.io');
const contractors = group('contractors');
const account = (name) => ({ kind: 'ServiceAccount', name, namespace: 'dev' });
const nameOf = (name) => `system:serviceaccount:dev:${name}`;
const give = (name, subject, rules, place) => [clusterRole(name, ...[rules].flat()), binding(name, subject, place)];
const only = (...resourceNames) => ({ resourceNames });
const denying = (...sets) => [{ rules: sets.map((set) => ({ effect: 'deny', ...set })) }];
const accepting = (route, subject) => ({ route, subject, reason: 'trusted' });

const DELETE = rule('delete', 'services');
const BIND = ofRbac('create', 'rolebindings');
const PODS = give('pods', contractors, rule('create', 'pods'), 'dev');
const BRIDGE = accepting('bridge');
const ONLY_WRITES = denying(...[DELETE, BIND].map((set) => ({ users: [nameOf('a')], ...set })));

test.each([
  [
    'denied rights, in a new role that another identity binds',
    'broken',
    [
      PODS,
      give('writer', account('a'), [DELETE, ofRbac('create', 'roles')], 'production'),
      give('binder', account('b'), [BIND, ofRbac('bind', 'roles', only('app'))], 'production'),
    ],
    { chain: ONLY_WRITES },
  ],
  [
    'denied rights, in a role that another identity has bound while it was empty',
    'unknown',
    [
      PODS,
      give('writer', account('a'), [DELETE, ofRbac('create patch', 'roles')], 'production'),
      give('binder', account('b'), BIND, 'production'),
    ],
    { chain: ONLY_WRITES },
  ],
  [
    'a ClusterRole that escalate makes aggregate, bound before it has parts',
    'unknown',
    [give('maker', contractors, ofRbac('create escalate', 'clusterroles')), give('b', contractors, BIND, 'production')],
  ],
  [
    'a role that only anonymous callers may not use',
    'broken',
    [
      clusterRole('runner', rule('create', 'pods')),
      give('binder', contractors, [BIND, ofRbac('bind', 'clusterroles', only('runner'))], 'dev'),
      give('deleter', account('a'), DELETE, 'production'),
    ],
    { accept: [accepting('workload', 'system:anonymous'), accepting('binding')] },
  ],
  [
    'a right to bind, after a holder for whom both routes of RBAC are accepted',
    'broken',
    [
      PODS,
      clusterRole('deleter', DELETE),
      ...['a', 'b'].flatMap((name) => give('bind', account(name), ofRbac('bind', 'clusterroles'), 'production')),
      give('binder', contractors, BIND, 'production'),
    ],
    { accept: ['binding', 'escalate'].map((route) => accepting(route, nameOf('a'))) },
  ],
  [
    'a role of everyone who logs in, rewritten by an anonymous caller',
    'broken',
    [
      give('basic', group('system:authenticated'), rule('get', 'endpoints')),
      give('writer', user('system:anonymous'), ofRbac('patch escalate', 'clusterroles', only('basic'))),
    ],
    { who: { users: ['system:anonymous'] } },
  ],
  [
    'half of an approval that everyone has, and only an accomplice may use',
    'broken',
    [
      give('half', group('system:authenticated'), ofCertificates('approve', 'signers')),
      clusterRole('other', ofCertificates('update', 'certificatesigningrequests/approval')),
      give('binder', contractors, [
        ofRbac('create', 'clusterrolebindings'),
        ofRbac('bind', 'clusterroles', only('other')),
        ofCertificates('create', 'certificatesigningrequests'),
      ]),
      give('deleter', user('x'), DELETE),
    ],
    {
      accept: [accepting('binding')],
      chain: denying({ groups: ['contractors'], ...ofCertificates('approve', 'signers') }),
    },
  ],
  [
    'a star that covers a constrained verb, with an identity that is bound',
    'broken',
    [
      give('all', contractors, rule('*', 'services'), 'production'),
      clusterRole('as', ofGroup('authentication.k8s.io')('impersonate:serviceaccount', 'serviceaccounts')),
      give('binder', contractors, [BIND, ofRbac('bind', 'clusterroles', only('as'))], 'dev'),
      give('deleter', account('a'), DELETE, 'production'),
    ],
    { chain: denying({ groups: ['contractors'], ...DELETE }) },
  ],
])('%s is %s', async (_, expected, objects, { chain, accept = [], ...guarantee } = {}) => {
  const { result, reason } = await proveOne(
    { alsoIn: [], never: { ...DELETE, namespaces: ['production'] }, accept: [...accept, BRIDGE], ...guarantee },
    { rbac: saveRbac(namespace('production'), namespace('dev'), ...objects), config: chain && saveChain(chain) },
  );
  expect(result, reason).toBe(expected);
});

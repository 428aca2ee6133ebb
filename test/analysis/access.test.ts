import { dirname } from 'node:path';
import { describe, expect, test } from 'vitest';
import { check } from '../../src/analysis/lint/check.js';
import { whatCan } from '../../src/analysis/what-can/what-can.js';
import { whoCan } from '../../src/analysis/who-can.js';
import { packageFile } from '../../src/support/package-files.js';
import { binding, clusterRole, grant, group, rule, save, saveRbac, user } from '../support/policy-files.js';
import { namespace, proveOne, SECRETS } from '../support/proofs.js';

const AT = Date.parse('2030-01-01T00:30:00Z');
const OWN = { apiGroups: ['kube-auth-bridge.io'] };
const RBAC = { apiGroups: ['rbac.authorization.k8s.io'] };
const TLS = { cert: 'server.crt', key: 'server.key' };
const FRONTS = { webhook: { server: { tls: { ...TLS, clientCA: 'ca.crt' } } }, proxy: { proxy: { tls: TLS } } };
const DENY = { effect: 'deny', groups: ['sso:devs'], except: { groups: ['on-call'] }, ...SECRETS };
const LOGIN = { plugin: 'sso', usernamePrefix: 'sso:', groupPrefix: 'sso:', enrich: [{ plugin: 'jit' }] };
const role = (name) => ({ group: name, maxDuration: '2h', approvals: 1 });

function saveConfig({ rules = [DENY], front = 'webhook', ...chains } = {}) {
  const dir = dirname(save({ rules }, 'rules.yaml'));
  save('', 'tokens.csv', dir);
  const plugins = {
    sso: { builtin: 'static', config: { tokens: 'tokens.csv', rules: 'rules.yaml' } },
    other: { builtin: 'static', config: { tokens: 'tokens.csv' } },
    locks: { builtin: 'locks' },
    jit: { builtin: 'grants', config: { roles: { secrets: role('on-call'), db: role('dba') } } },
  };
  const usual = { authentication: [LOGIN], authorization: [{ plugin: 'locks' }, { plugin: 'sso' }] };
  return save({ version: 1, ...FRONTS[front], plugins, ...usual, ...chains }, 'bridge.yaml', dir);
}

const onRoles = (verb, ...resourceNames) => rule(verb, 'accessroles', { ...OWN, resourceNames });
const asker = (subject, ...roles) =>
  grant(subject, [rule('create', 'accessrequests', OWN), onRoles('request', ...roles)]);
const READER = grant(group('on-call'), rule('get list', 'secrets'), 'production');
const object = (kind, name, spec, metadata = {}) => ({
  apiVersion: 'kube-auth-bridge.io/v1alpha1',
  kind,
  metadata: { name, uid: name, creationTimestamp: '2030-01-01T00:00:00Z', ...metadata },
  spec,
});
const REQUEST = object('AccessRequest', 'q', { user: 'sso:ann', role: 'secrets', duration: '1h', reason: 'x' });
const decided = (decision) =>
  object('AccessApproval', decision, { request: 'q', requestUID: 'q', role: 'secrets', approver: 'sso:bob', decision });

describe('check', () => {
  async function faultsOf(config, ...objects) {
    const rbac = objects.length > 0 ? saveRbac(namespace('production'), ...objects) : undefined;
    const { errors, findings } = await check({ config: saveConfig(config), rbac, offline: true, at: AT });
    return [...errors, ...findings.map(({ code, message }) => `${code}: ${message}`)];
  }
  const LOCKS = { plugin: 'locks' };

  test('does not take locks for a plugin that may allow, behind the proxy', async () => {
    expect(await faultsOf({ front: 'proxy', authorization: [LOCKS, { plugin: 'sso', may: ['deny'] }] })).toEqual([]);
  });

  test('passes the usual set-up, with deploy/access, a lock and a role that gives exec', async () => {
    const rbac = [
      ...saveRbac(
        namespace('production'),
        asker(group('sso:devs'), 'secrets'),
        grant(group('sso:leads'), onRoles('approve', 'secrets')),
        grant(group('on-call'), rule('get create', 'pods/exec'), 'production'),
        object('AccessLock', 'l', { user: 'sso:eve' }),
      ),
      ...['grants-rbac', 'locks-rbac', 'grant-crds'].map((name) => packageFile(`deploy/access/${name}.yaml`)),
    ];
    const report = await check({ config: saveConfig(), rbac, offline: true, strict: true, at: AT });
    expect(report).toMatchObject({ errors: [], warnings: [], ok: true });
  });

  test.each([
    [[{ plugin: 'sso' }, LOCKS], 'an allow of plugin "sso"'],
    [[{ ...LOCKS, match: { groups: ['a'] } }], 'has a match'],
    [[{ ...LOCKS, onFailure: 'skip' }], 'onFailure: skip'],
    [[{ ...LOCKS, may: ['allow'] }], 'may not deny'],
    [[{ plugin: 'sso' }], 'no enforcing entry'],
    [[{ plugin: 'sso', may: ['deny'] }, LOCKS], undefined],
    [[{ plugin: 'sso', mode: 'shadow' }, LOCKS], undefined],
  ])('of the chain %j', async (authorization, gap) => {
    const { errors } = await check({ config: saveConfig({ authorization }), offline: true });
    expect(errors).toEqual(gap ? [expect.stringMatching(`^a locked user could get past.*${gap}`)] : []);
  });

  test.each([
    [
      { rules: [{ ...DENY, groups: ['dba'], except: undefined }] },
      /^granted-group: .*rules.yaml:1 denies the group "dba"/,
    ],
    [{ authentication: [{ ...LOGIN, groupPrefix: 'on-' }] }, /^granted-group: plugin "sso" could give .* "on-call"/],
    [{ authentication: [LOGIN, { plugin: 'other', groupPrefix: 'o:' }] }, /^grant-namesake: plugins "sso" and "other"/],
    [{ authentication: [{ ...LOGIN, enrich: [] }] }, /^plugin: plugin "jit" would .* give nobody a group/],
  ])('warns of %j', async (config, warning) => {
    expect(await faultsOf(config)).toEqual([expect.stringMatching(warning)]);
  });

  test.each([
    [rule('create', 'rolebindings', { apiGroups: ['rbac.authorization.k8s.io'] }), 'create rolebindings'],
    [rule('create', 'serviceaccounts/token'), 'create serviceaccounts/token'],
    [rule('patch', 'deployments', { apiGroups: ['apps'] }), 'patch deployments'],
  ])('warns of a role whose group may %j, unless a deny stops that', async (right, words) => {
    const objects = grant(group('dba'), right, 'production');
    expect(await faultsOf({}, objects)).toEqual([
      expect.stringMatching(`^grant-outlasts: .*role db .*${words}.* in production`),
    ]);
    const rules = [{ effect: 'deny', groups: ['system:authenticated'], ...right }];
    expect((await faultsOf({ rules }, objects)).join()).not.toContain('grant-outlasts');
  });

  test.each([
    [group('sso:leads'), rule('impersonate', 'users groups'), true],
    [user('sso:bob'), rule('impersonate', 'users', { resourceNames: ['sso:bob'] }), true],
    [user('sso:bob'), rule('impersonate', 'users', { resourceNames: ['sso:cat'] }), false],
    [user('sso:bob'), rule('impersonate:user-info', 'users', { apiGroups: ['authentication.k8s.io'] }), true],
    [{ kind: 'ServiceAccount', name: 'bot', namespace: 'ci' }, rule('create', 'serviceaccounts/token'), true],
  ])('with the approver %j, names whoever may %j', async (approver, right, isNamed) => {
    const faults = await faultsOf(
      { rules: [] },
      grant(approver, onRoles('approve', 'db')),
      grant(user('mallory'), right),
    );
    expect(faults).toEqual(
      isNamed ? [expect.stringMatching(/^approver-impersonation: User "mallory" can act as .* for .*db/)] : [],
    );
  });
});

describe('prove', () => {
  const DEVS = { who: { groups: ['sso:devs'] }, except: { groups: ['on-call', 'dba'] } };
  const judge = (objects, { config = {}, ...guarantee } = {}) =>
    proveOne(
      { ...DEVS, ...guarantee },
      { config: saveConfig(config), rbac: saveRbac(namespace('production'), ...objects), at: AT },
    );
  const routesOf = ({ result, witnesses }) => witnesses[0]?.routes.join() ?? result;
  const devs = group('sso:devs');

  test.each(['webhook', 'proxy'])('finds the route grant behind the %s, past a deny and an except', async (front) => {
    const { witnesses } = await judge([READER, asker(devs, 'secrets')], { config: { front } });
    expect(witnesses).toMatchObject([{ routes: ['grant'], groups: ['sso:devs', 'system:authenticated'] }]);
  });

  test.each([
    ['another role', [READER, asker(devs, 'db')], {}, 'holds'],
    ['the verb alone', [READER, grant(devs, onRoles('request', 'secrets'))], {}, 'holds'],
    [
      'the route accepted',
      [READER, asker(devs, 'secrets')],
      { accept: [{ route: 'grant', reason: 'meant' }] },
      'holds',
    ],
    ['direct requests alone', [READER, asker(devs, 'secrets')], { direct: true }, 'holds'],
    ['alsoIn', [READER, asker(devs, 'secrets')], { alsoIn: [] }, 'grant'],
    ['a right of one user', [READER, asker(user('sso:ann'), 'secrets')], {}, 'grant'],
    [
      'a right of a service account',
      [READER, asker({ kind: 'ServiceAccount', name: 'a', namespace: 'b' }, 'secrets')],
      { who: undefined },
      'holds',
    ],
    [
      'a further route after it',
      [asker(devs, 'db'), grant(group('dba'), rule('create', 'pods'), 'production')],
      {},
      'grant,workload',
    ],
    [
      'two roles that do it only together',
      [asker(devs, 'db', 'secrets'), grant(group('dba'), rule('get', 'secrets'), 'production')],
      {},
      'unknown',
    ],
    [
      'a right to bind the role that may ask',
      [
        READER,
        asker(group('unused'), 'secrets')[0],
        grant(devs, [
          rule('create', 'clusterrolebindings', RBAC),
          rule('bind', 'clusterroles', { ...RBAC, resourceNames: ['unused'] }),
        ]),
      ],
      {},
      'escalate,grant',
    ],
    [
      'an account that may ask under the name of the person',
      [
        READER,
        asker(group('sso:sre'), 'secrets'),
        grant(devs, rule('create', 'pods'), 'ci'),
        namespace('ci'),
        grant(
          { kind: 'ServiceAccount', name: 'bot', namespace: 'ci' },
          rule('impersonate', 'users groups', { resourceNames: ['sso:ann', 'sso:sre'] }),
        ),
      ],
      { alsoIn: [] },
      'unknown',
    ],
    [
      'a right of service accounts, whose group the person may impersonate',
      [
        READER,
        asker(group('system:serviceaccounts:ci'), 'secrets'),
        grant(devs, rule('impersonate', 'users groups', { resourceNames: ['sso:ann', 'system:serviceaccounts:ci'] })),
      ],
      { alsoIn: [] },
      'unknown',
    ],
    [
      'a right to ask for any role',
      [grant(group('dba'), rule('create', 'pods'), 'production'), asker(devs)],
      {},
      'grant,workload',
    ],
    ['a request in the files', [READER, REQUEST], {}, 'grant'],
    ['a denied request in the files', [READER, REQUEST, decided('deny')], {}, 'holds'],
    ['a right to delete locks', [grant(devs, rule('delete', 'accesslocks', OWN))], {}, 'bridge'],
  ])('with %s', async (_, objects, guarantee, expected) => {
    expect(routesOf(await judge(objects, guarantee))).toBe(expected);
  });

  test('takes a lock for a deny, until it expires', async () => {
    const objects = [clusterRole('r', rule('get', 'secrets')), binding('r', user('sso:eve'))];
    const guarantee = { who: { users: ['sso:eve'] }, alsoIn: [] };
    const lock = (expires) => object('AccessLock', 'l', { user: 'sso:eve', expires });
    expect((await judge([...objects, lock()], guarantee)).result).toBe('holds');
    expect((await judge([...objects, lock('2031-01-01T00:00:00Z')], guarantee)).witnesses[0].at).toBe(
      '2031-01-01T00:00:00.000Z',
    );
    expect((await judge(objects, guarantee)).result).toBe('broken');
  });
});

test('what-can counts a grant in force, and who-can a lock', async () => {
  const options = (...objects) => ({ config: saveConfig(), rbac: saveRbac(READER, ...objects), at: AT });
  const allowedWith = async (...objects) => (await whatCan({ ...options(...objects), as: 'sso:ann' })).allowed.length;
  expect([await allowedWith(REQUEST), await allowedWith(REQUEST, decided('approve'))]).toEqual([0, 1]);
  const locked = options(object('AccessLock', 'l', { group: 'on-call' }));
  expect((await whoCan('get', 'secrets', { ...locked, namespace: 'production' })).subjects).toContainEqual(
    expect.objectContaining({ name: 'on-call', result: 'deny' }),
  );
});

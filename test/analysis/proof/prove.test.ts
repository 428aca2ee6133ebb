import { dirname } from 'node:path';
import { describe, expect, test } from 'vitest';
import { prove } from '../../../src/analysis/proof/prove.js';
import { whoCan } from '../../../src/analysis/who-can.js';
import { matchConditions } from '../../../src/kubernetes/model/exemptions.js';
import { binding, clusterRole, grant, group, rule, save, saveRbac, user } from '../../support/policy-files.js';
import { CONTRACTORS, namespace, proveOne, saveChain, SECRETS } from '../../support/proofs.js';

const RBAC = { apiGroups: ['rbac.authorization.k8s.io'] };
const READ = rule('get list', 'secrets');
const DENY = { effect: 'deny', ...CONTRACTORS, ...SECRETS };
const LATER = '2100-01-01T00:00:00Z';
const contractors = group('contractors');
const account = (name, place) => ({ kind: 'ServiceAccount', name, namespace: place });
const READER = grant(contractors, READ, 'production');

function judge(
  objects,
  { rules = [DENY], chain = [{ rules }], front, login, apiserver, workLimit, ...guarantee } = {},
) {
  const config = saveChain(chain, front, undefined, login);
  if (apiserver) save(apiserver, 'authorization-config.yaml', dirname(config));
  return proveOne(guarantee, {
    rbac: saveRbac(namespace('production'), namespace('dev'), ...objects),
    config,
    workLimit,
  });
}

const routesOf = ({ result, reason, witnesses }) =>
  result === 'broken' ? witnesses[0].routes.join(' ') : `${result}: ${reason}`;
const HOLDS = expect.stringMatching(/^holds/);

describe('who', () => {
  test('a further group or name that gets there is named, after the witness that needs none', async () => {
    const objects = [grant(group('ops'), READ), grant(user('ann'), READ), READER];
    const { witnesses } = await judge(objects, { rules: [] });
    expect(witnesses.map(({ needs }) => [...needs.users, ...needs.groups].join())).toEqual(['', 'ops', 'ann']);
  });

  test("a deny's except is a way in, unless the guarantee has it too", async () => {
    const except = { groups: ['on-call'] };
    expect((await judge([READER], { rules: [{ ...DENY, except }] })).witnesses[0].needs.groups).toEqual(['on-call']);
    expect(routesOf(await judge([READER], { rules: [{ ...DENY, except }], except }))).toEqual(HOLDS);
  });

  test('what an excepted group holds cannot be bound by the others', async () => {
    const objects = [
      grant(group('admins'), READ),
      grant(contractors, rule('create', 'rolebindings', RBAC), 'production'),
    ];
    expect(routesOf(await judge(objects))).toBe('binding');
    expect(routesOf(await judge(objects, { except: { groups: ['admins'] } }))).toEqual(HOLDS);
  });

  test('a reserved group counts only if a login may give it out', async () => {
    expect(routesOf(await judge([READER]))).toEqual(HOLDS);
    const { witnesses } = await judge([READER], { login: { allowReserved: ['system:masters'] } });
    expect(witnesses[0].needs.groups).toEqual(['system:masters']);
  });

  test('an allow for anonymous callers breaks a guarantee about anyone', async () => {
    const rules = [DENY, { effect: 'allow', groups: ['system:unauthenticated'], ...rule('*', '*') }];
    expect(
      (await judge([READER], { rules, who: undefined, direct: true })).witnesses.map((each) => each.user),
    ).toContain('system:anonymous');
    expect((await judge([READER], { rules })).witnesses[0].steps).toMatchObject([
      { route: 'anonymous', as: 'system:anonymous' },
    ]);
  });

  test('a deny that will expire breaks it from then on', async () => {
    expect((await judge([READER], { rules: [{ ...DENY, expires: LATER }] })).witnesses[0].at).toBe(
      '2100-01-01T00:00:00.000Z',
    );
  });
});

describe('routes', () => {
  const TOKEN = rule('create', 'serviceaccounts/token');
  const ACCOUNT = grant(account('app', 'dev'), READ, 'production');

  test('they chain, and direct: true leaves them out', async () => {
    const objects = [
      grant(contractors, TOKEN, 'dev'),
      grant(account('ci', 'dev'), rule('create', 'pods'), 'production'),
    ];
    const { witnesses } = await judge(objects);
    expect(witnesses[0].steps.map(({ route, as }) => `${route} ${as}`)).toEqual([
      'token someone',
      'workload system:serviceaccount:dev:ci',
    ]);
    expect(routesOf(await judge(objects, { direct: true }))).toEqual(HOLDS);
  });

  test('an admin who is denied secrets and impersonation binds the role to anonymous callers', async () => {
    const objects = [grant(contractors, [READ, rule('create', 'rolebindings', RBAC)], 'production')];
    const { witnesses } = await judge(objects, {
      rules: [DENY, { effect: 'deny', ...CONTRACTORS, actions: ['impersonate'] }],
    });
    expect(witnesses[0].steps.map(({ route, as }) => `${route} ${as}`)).toEqual([
      'binding someone',
      'direct system:anonymous',
    ]);
  });

  test('where everyone else is denied, a role is bound to the one account that is not', async () => {
    const rules = [
      {
        ...DENY,
        groups: ['system:authenticated', 'system:unauthenticated'],
        except: { users: ['system:serviceaccount:dev:app'] },
      },
    ];
    const binder = grant(contractors, [READ, rule('create', 'rolebindings', RBAC)], 'production');
    expect(routesOf(await judge([binder], { rules }))).toEqual(HOLDS);
    expect(
      routesOf(await judge([binder, clusterRole('mint', TOKEN), binding('mint', contractors, 'dev')], { rules })),
    ).toBe('token binding');
  });

  test('a part that is added to a role which aggregates reaches its holders', async () => {
    const everyone = {
      ...clusterRole('public'),
      aggregationRule: { clusterRoleSelectors: [{ matchLabels: { public: 'yes' } }] },
    };
    const objects = [grant(contractors, [READ, rule('create', 'clusterroles', RBAC)]), everyone];
    expect(routesOf(await judge(objects))).toEqual(HOLDS);
    expect(routesOf(await judge([...objects, binding('public', group('system:unauthenticated'))]))).toBe(
      'anonymous escalate',
    );
  });

  test('constrained impersonation gives only the requests that it is allowed on', async () => {
    const asAccount = rule('impersonate:serviceaccount', 'serviceaccounts', { apiGroups: ['authentication.k8s.io'] });
    const on = (verb) => [
      clusterRole('on', rule(`impersonate-on:serviceaccount:${verb}`, 'secrets')),
      binding('on', contractors, 'production'),
    ];
    const rules = [{ ...DENY, actions: undefined, verbs: ['get', 'list'] }];
    expect(routesOf(await judge([ACCOUNT, grant(contractors, asAccount, 'dev'), on('get')], { rules }))).toBe(
      'impersonate',
    );
    expect(routesOf(await judge([ACCOUNT, grant(contractors, asAccount, 'dev'), on('create')], { rules }))).toEqual(
      HOLDS,
    );
  });

  test('behind the proxy a deny binds an impersonator, and no token', async () => {
    const rules = [{ ...DENY, groups: ['system:authenticated'] }];
    const by = async (right, front) =>
      routesOf(await judge([ACCOUNT, grant(contractors, right, 'dev')], { rules, front }));
    expect([await by(TOKEN, 'webhook'), await by(TOKEN, 'proxy')]).toEqual([HOLDS, 'token']);
    expect(
      routesOf(
        await judge([ACCOUNT, grant(contractors, rule('impersonate', 'serviceaccounts'), 'dev')], { front: 'proxy' }),
      ),
    ).toEqual(HOLDS);
  });

  test('a custom resource makes pods if workloads says so', async () => {
    const objects = [grant(contractors, rule('create', 'rollouts', { apiGroups: ['argoproj.io'] }), 'production')];
    expect(routesOf(await judge(objects))).toEqual(HOLDS);
    expect(routesOf(await judge(objects, { workloads: [{ apiGroup: 'argoproj.io', resource: 'rollouts' }] }))).toBe(
      'workload',
    );
  });

  test('accept sets a route aside for its subject alone, until it expires', async () => {
    const objects = [ACCOUNT, grant(contractors, TOKEN, 'dev')];
    const accepting = (more) => judge(objects, { accept: [{ route: 'token', reason: 'watched', ...more }] });
    expect(await accepting({ subject: 'contractors' })).toMatchObject({
      result: 'holds',
      accepted: ['the route token for "contractors": watched'],
    });
    expect(routesOf(await accepting({ subject: { kind: 'User', name: 'contractors' } }))).toBe('token');
    expect(await accepting({ expires: '2020-01-01T00:00:00Z' })).toMatchObject({
      result: 'broken',
      stale: [expect.stringContaining('expired')],
    });
    expect((await judge([READER], { accept: [{ route: 'node', reason: 'old' }] })).stale).toEqual([
      'the route node set nothing aside',
    ]);
  });

  test('who-can --routes adds those who need one', async () => {
    const rbac = saveRbac(
      namespace('dev'),
      ACCOUNT,
      grant(contractors, TOKEN, 'dev'),
      grant(user('ann'), rule('get', 'pods')),
    );
    const { subjects } = await whoCan('get', 'secrets', { rbac, namespace: 'production', routes: true });
    expect(subjects.map(({ name, by }) => `${name} ${by}`).sort()).toEqual([
      'app RBAC',
      'contractors route token',
      'system:masters system:masters',
    ]);
  });
});

test("names stay text in a witness's commands", async () => {
  const resourceNames = [`it's $(many-names)`];
  const { witnesses } = await judge([grant(contractors, rule('get', 'secrets', { resourceNames }))], { rules: [] });
  expect(witnesses[0].commands).toEqual([`kubectl get secrets 'it'\\''s $(many-names)' -n production -o yaml`]);
});

describe('unknown', () => {
  const remote = { plugin: { endpoint: '127.0.0.1:1' } };
  const apiserver = (webhook, more = []) => ({
    authorizers: [
      {
        type: 'Webhook',
        name: 'kube-auth-bridge',
        webhook: {
          failurePolicy: 'Deny',
          matchConditions: [...matchConditions({ namespaces: [], users: [] }), ...more].map((expression) => ({
            expression,
          })),
          ...webhook,
        },
      },
      { type: 'RBAC', name: 'rbac' },
    ],
  });
  const MISSING = [READER, binding('gone', group('ops'), 'production')];

  test.each([
    ['a remote plugin that may allow', [READER], { chain: [remote, { rules: [DENY] }] }, /plugin "p0"/],
    ['a remote plugin that may deny', [READER], { chain: [{ ...remote, may: ['deny'] }] }, /plugin "p0"/],
    ['onFailure: skip', [READER], { chain: [{ rules: [DENY], onFailure: 'skip' }] }, /onFailure: skip/],
    ['failurePolicy', [READER], { apiserver: apiserver({ failurePolicy: 'NoOpinion' }) }, /failurePolicy: NoOpinion/],
    [
      'a matchCondition',
      [READER],
      { apiserver: apiserver({}, ['request.user.size() < 9']) },
      /cannot read: request.user.size/,
    ],
    [
      'a missing role',
      MISSING,
      { rules: [], who: { groups: ['ops'] }, alsoIn: [] },
      /lack ClusterRole gone.*missing-role/,
    ],
    ['a missing label', [grant(contractors, rule('create', 'pods'), 'lab')], {}, /lack the Namespace "lab"/],
    ['too much work', [READER], { workLimit: 500 }, /over 500 steps/],
    ['a misspelt resource', [READER], { never: { ...SECRETS, resources: ['secret'] } }, /write resources: \[secrets\]/],
    ['a misspelt group', [READER], { who: { groups: ['Contractors'] }, alsoIn: [] }, /they do name "contractors"/],
    [
      'a misspelt namespace',
      [READER],
      { never: { ...SECRETS, namespaces: ['prodution'] } },
      /they do name "production"/,
    ],
    ['nobody', [READER], { except: CONTRACTORS }, /about nobody/],
  ])('for %s', async (_, objects, setting, reason) => {
    expect(await judge(objects, setting)).toMatchObject({ result: 'unknown', reason: expect.stringMatching(reason) });
  });

  test('is not the answer where the doubt makes no difference', async () => {
    expect(routesOf(await judge([READER], { chain: [{ rules: [DENY] }, { ...remote, may: ['deny'] }] }))).toEqual(
      HOLDS,
    );
    expect(routesOf(await judge([READER], { chain: [{ ...remote, may: ['allow'] }] }))).toBe('');
    expect(routesOf(await judge([READER], { apiserver: apiserver({}, ['!("sre" in request.groups)']) }))).toBe('');
    expect(routesOf(await judge(MISSING, { accept: [{ code: 'missing-role', reason: 'removed' }] }))).toEqual(HOLDS);
  });
});

test.each([
  [{ guarantees: [] }, /has no guarantees/],
  [{ guarantees: [{ name: 'a' }] }, /needs either never or always/],
  [{ guarantees: [{ name: 'a', never: { actions: ['read'] } }] }, /needs apiGroups/],
  [{ guarantees: [{ name: 'a', never: SECRETS, alsoin: [] }] }, /nearest known key is "alsoIn"/],
  [{ accept: [{ route: 'nodes', reason: 'x' }] }, /is no route/],
  [{ accept: [{ route: 'node' }] }, /reason/],
])('%j is refused', async (file, message) => {
  await expect(prove(save(file), { rbac: saveRbac(READER) })).rejects.toThrow(message);
});

test('a user whose name starts like the stand-in for anyone is named as a need', async () => {
  const { witnesses } = await judge([grant(user('someone-else'), READ, 'production')], { rules: [] });
  expect(witnesses.map(({ needs }) => needs.users)).toEqual([['someone-else']]);
});

test("alsoIn leaves out another user's bindings, and not an allow of the chain for that user", async () => {
  const objects = [grant(user('ann'), READ, 'production')];
  const bound = await judge(objects, { rules: [], alsoIn: [] });
  const allowed = await judge(objects, { rules: [{ effect: 'allow', users: ['ann'], ...READ }], alsoIn: [] });
  expect([bound.result, allowed.witnesses[0]?.user]).toEqual(['holds', 'ann']);
});

test.each([
  ['web', 'holds'],
  ['deploier', 'unknown'],
])('beside the account deployer, a guarantee about the account %s is "%s"', async (name, result) => {
  const who = { users: [`system:serviceaccount:dev:${name}`] };
  expect((await judge([grant(account('deployer', 'dev'), READ, 'dev')], { who })).result).toBe(result);
});

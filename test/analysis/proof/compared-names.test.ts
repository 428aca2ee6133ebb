/** Routes that are open only to someone of a certain name, because a Cedar policy compares it with the request. */
import { expect, test } from 'vitest';
import '../../support/allow-processes.js';
import { binding, clusterRole, group, rule, saveRbac } from '../../support/policy-files.js';
import { namespace, proveOne, saveChain } from '../../support/proofs.js';

const give = (name, subject, right, place) => [clusterRole(name, right), binding(name, subject, place)];
const permit = (verb, condition, { who = 'ServiceAccount', what = 'Resource' } = {}) =>
  `permit(principal is k8s::${who}, action == k8s::Action::"${verb}", resource is k8s::${what}) when { ${condition} };`;
const cedar = (...policies) => ({ tiers: [policies] });
const READ = rule('list', 'secrets');
const readsProduction = (who) => ({ rules: [{ effect: 'allow', ...who, ...READ, namespaces: ['production'] }] });

const ANN = { kind: 'User', name: 'ann' };
const KEYS = rule('get', 'keys', { apiGroups: ['example.com'] });
const SAME_NAME = 'resource.name == principal.name';
const OWN = `resource has name && ${SAME_NAME}`;
const of = (resource, place) =>
  `resource.resource == "${resource}" && resource has namespace && resource.namespace == "${place}"`;
const RUNS_PODS = give('pods', group('contractors'), rule('create', 'pods'), 'dev');
const STAFF_READ_KEYS = give('keys', group('staff'), KEYS);
const ADMINS_READ = give('admins', group('admins'), READ, 'production');
const DEPLOYER_READS = readsProduction({ users: ['system:serviceaccount:production:deployer'] });
const AS_NAMESAKES = cedar(...['User', 'Group'].map((what) => permit('impersonate', SAME_NAME, { what })));
const AS_ONESELF = cedar(permit('impersonate', SAME_NAME, { who: 'User', what: 'User' }));
const mayJoin = (subject, name) => give('join', subject, rule('impersonate', 'groups', { resourceNames: [name] }));

test.each([
  [
    "an account named after the goal's definition",
    'broken',
    [STAFF_READ_KEYS, RUNS_PODS],
    [cedar(permit('patch', `resource.resource == "customresourcedefinitions" && !(resource has namespace) && ${OWN}`))],
    { never: KEYS },
  ],
  [
    'an account named after a bootstrap token',
    'unknown',
    [give('joining', group('system:bootstrappers'), rule('get', 'secrets'), 'production'), RUNS_PODS],
    [cedar(permit('update', `${of('secrets', 'kube-system')} && ${OWN}`))],
  ],
  [
    "an account named after the goal's API group",
    'broken',
    [STAFF_READ_KEYS, RUNS_PODS],
    [cedar(permit('get', 'resource.apiGroup == principal.name'))],
    { never: KEYS },
  ],
  [
    "an account named after the goal's resource",
    'broken',
    [RUNS_PODS],
    [cedar(permit('list', 'resource.resource == principal.name'))],
  ],
  [
    "a namespace named after the goal's object",
    'broken',
    [give('tokens', group('contractors'), rule('create', 'serviceaccounts/token'))],
    [
      cedar(
        permit('get', `${of('secrets', 'production')} && resource has name && resource.name == principal.namespace`),
      ),
    ],
    {
      never: rule('get', 'secrets', { namespaces: ['production'], resourceNames: ['db'] }),
      accept: [{ route: 'bridge', reason: 'it runs elsewhere' }],
    },
  ],
  [
    'impersonating a namesake that only the policy names',
    'broken',
    [RUNS_PODS],
    [DEPLOYER_READS, cedar(permit('impersonate', SAME_NAME, { what: 'ServiceAccount' }))],
  ],
  [
    'the token of such a namesake',
    'broken',
    [RUNS_PODS],
    [DEPLOYER_READS, cedar(permit('create', `${of('serviceaccounts', 'production')} && ${OWN}`))],
  ],
  ['an account named after a group of RBAC', 'broken', [RUNS_PODS, ADMINS_READ], [AS_NAMESAKES]],
  [
    'an account named after a group of the policy',
    'broken',
    [RUNS_PODS],
    [readsProduction({ groups: ['admins'] }), AS_NAMESAKES],
  ],
  [
    'namesakes, where none of them reads',
    'holds',
    [RUNS_PODS],
    [cedar(permit('get', `resource.resource == "services" && ${OWN}`))],
  ],
  [
    'oneself, in a group that one may impersonate',
    'broken',
    [ADMINS_READ, mayJoin(group('contractors'), 'admins')],
    [AS_ONESELF],
    { who: { users: ['ann'] }, alsoIn: ['contractors'] },
  ],
  ['oneself, in system:masters', 'broken', [mayJoin(ANN, 'system:masters')], [AS_ONESELF], { who: { users: ['ann'] } }],
  [
    'oneself, in a group that has nothing',
    'holds',
    [ADMINS_READ, mayJoin(ANN, 'guests')],
    [AS_ONESELF],
    { who: { users: ['ann'] } },
  ],
])('%s: %s', async (_, result, objects, chain, guarantee) => {
  const rbac = saveRbac(...['production', 'dev', 'kube-system'].map((name) => namespace(name)), ...objects);
  expect((await proveOne({ alsoIn: [], ...guarantee }, { rbac, config: saveChain(chain) })).result).toBe(result);
});

async function judge(objects, policies, { front, ...guarantee } = {}) {
  const places = ['production', 'dev', 'kube-system'].map((name) => namespace(name));
  const files = {
    rbac: saveRbac(places, clusterRole('idle'), ...objects),
    config: saveChain([cedar(...policies)], front),
  };
  return (await proveOne({ alsoIn: [], ...guarantee }, files)).result;
}

const BY_USER = { who: 'User' };
const createIn = (resource, condition, more) =>
  permit('create', `resource.resource == "${resource}" && resource has namespace && ${condition}`, more);
const AT_HOME = 'resource.namespace == principal.namespace';
const AT_NAMESAKE = 'resource.namespace == principal.name';
const IN_TEAMS = 'resource.namespace like "team-*"';
const account = (name) => ({ who: { users: [`system:serviceaccount:${name}`] } });
const impersonate = (what, condition, who = 'User') => permit('impersonate', condition, { who, what });

test.each([
  [
    'of a user who fits a pattern',
    'unknown',
    [],
    [createIn('pods', `${AT_NAMESAKE} && principal.name like "team-*"`, BY_USER)],
  ],
  [
    'of a user whom the policy names',
    'unknown',
    [],
    [createIn('pods', `${AT_NAMESAKE} && principal.name == "bob"`, BY_USER)],
  ],
  ["of the guarantee's account", 'unknown', [], [createIn('pods', AT_HOME)], account('team:ci')],
  [
    "of the guarantee's accounts",
    'unknown',
    [],
    [createIn('pods', AT_HOME)],
    { who: { groups: ['system:serviceaccounts:team'] } },
  ],
  ["named after the guarantee's account", 'broken', [], [createIn('pods', AT_NAMESAKE)], account('dev:ci')],
  [
    'named after an account whose token one may mint',
    'broken',
    [give('mint', group('contractors'), rule('create', 'serviceaccounts/token', { resourceNames: ['ci'] }), 'dev')],
    [createIn('pods', AT_NAMESAKE)],
  ],
  [
    'of a user whom one may impersonate',
    'unknown',
    [],
    [
      impersonate('User', 'resource.name like "team-*"'),
      createIn('pods', `${AT_NAMESAKE} && !(principal in k8s::Group::"contractors")`, BY_USER),
    ],
  ],
  [
    'of another team',
    'unknown',
    [],
    [
      createIn('serviceaccounts', IN_TEAMS, BY_USER),
      createIn('pods', `${IN_TEAMS} && resource.namespace != principal.namespace`),
    ],
  ],
  ['whose account has its name', 'broken', [RUNS_PODS], [permit('list', 'principal.name == principal.namespace')]],
  ['that the files restrict', 'holds', [], [createIn('pods', AT_HOME)], account('dev:ci')],
])('the namespace %s: %s', async (_, result, objects, policies, guarantee) => {
  expect(await judge(objects, policies, guarantee)).toBe(result);
});

const JOINING = { never: rule('impersonate', 'groups') };
const OF_ANN = { who: { users: ['ann'] } };
const OF_ACCOUNTS = 'principal in resource && resource.name like "system:serviceaccounts:*"';
const OF_TEAMS = 'principal in resource && resource.name like "team-*"';

test.each([
  ['a further group', 'broken', impersonate('Group', OF_TEAMS), { alsoIn: ['team-a'] }],
  ['no group that fits', 'holds', impersonate('Group', OF_TEAMS), { alsoIn: ['guests'] }],
  ['the group of all who log in', 'broken', impersonate('Group', 'principal in resource'), OF_ANN],
  ["an account's group", 'broken', impersonate('Group', OF_ACCOUNTS, 'ServiceAccount'), account('dev:ci')],
  [
    "any account's group",
    'broken',
    impersonate('Group', OF_ACCOUNTS, 'ServiceAccount'),
    { who: { groups: ['system:serviceaccounts'] } },
  ],
  [
    "the group of an account's namespace, by another pattern",
    'broken',
    impersonate('Group', 'principal in resource && resource.name like "*:*:*"', 'ServiceAccount'),
    { who: { groups: ['system:serviceaccounts'] } },
  ],
  ['written with is', 'broken', impersonate('Group', 'principal is k8s::User in resource'), {}],
  ['written with a set', 'broken', impersonate('Group', 'principal in [resource]'), {}],
])("impersonating one's own groups, %s: %s", async (_, result, policy, guarantee) => {
  expect(await judge([], [policy], { ...JOINING, ...guarantee })).toBe(result);
});

test("a forbid on one's own further group breaks an always", async () => {
  const policy = `forbid(principal, action, resource is k8s::Group) when { ${OF_TEAMS} };`;
  const objects = [give('join', group('contractors'), JOINING.never)];
  expect(await judge(objects, [policy], { alsoIn: ['team-a'], always: JOINING.never })).toBe('broken');
});

const AS_ADMIN = [ADMINS_READ, mayJoin(group('contractors'), 'admins')];

test.each([
  ['oneself, if one fits a pattern', AS_ADMIN, impersonate('User', `${SAME_NAME} && principal.name like "ext-*"`)],
  [
    "an account in one's namespace, if one fits a pattern",
    AS_ADMIN,
    impersonate('ServiceAccount', `${AT_NAMESAKE} && principal.name like "team-*"`),
  ],
  [
    'a node that fits a pattern',
    [mayJoin(group('contractors'), 'system:nodes')],
    impersonate('Node', 'resource.name like "worker-*"'),
  ],
])('impersonating %s', async (_, objects, policy) => {
  expect(await judge(objects, [policy])).toBe('broken');
});

test("behind the proxy, a forbid that spares what has the impersonator's own name", async () => {
  const objects = [
    give('as-root', ANN, rule('impersonate', 'users', { resourceNames: ['root'] })),
    give('root', { kind: 'User', name: 'root' }, rule('get', 'secrets'), 'production'),
  ];
  const policy = `forbid(principal, action, resource is k8s::Resource) when { resource.resource == "secrets" }
    unless { principal.name == "root" || ${OWN} };`;
  expect(await judge(objects, [policy], { ...OF_ANN, front: 'proxy' })).toBe('broken');
});

const DELETES_ANYWHERE = { never: rule('delete', 'services') };
const deleteIf = (condition, more) =>
  permit('delete', `resource.resource == "services" && resource has namespace && ${condition}`, more);
const AMONG_ADMINS = 'principal in k8s::Group::"admins"';

test.each([
  [
    'a user who fits a pattern',
    impersonate('User', 'resource.name like "team-*"'),
    deleteIf(`${AMONG_ADMINS} && ${AT_NAMESAKE}`, BY_USER),
  ],
  [
    'an account of one namespace',
    impersonate('ServiceAccount', 'resource.namespace == "dev"'),
    deleteIf(`${AMONG_ADMINS} && ${AT_HOME}`),
  ],
  [
    'an account of a namespace that fits a pattern',
    impersonate('ServiceAccount', IN_TEAMS),
    deleteIf(`${AMONG_ADMINS} && ${AT_HOME}`),
  ],
  [
    'an account that fits a pattern',
    impersonate('ServiceAccount', 'resource.name like "ci-*"'),
    deleteIf(`${AMONG_ADMINS} && ${AT_NAMESAKE}`),
  ],
])('a goal in any namespace, by impersonating %s', async (_, ...policies) => {
  expect(await judge([mayJoin(group('contractors'), 'admins')], policies, DELETES_ANYWHERE)).toBe('broken');
});

test('a goal with any name, by impersonating an account of the one namespace that RBAC allows', async () => {
  const objects = [
    mayJoin(group('contractors'), 'admins'),
    give('as', group('contractors'), rule('impersonate', 'serviceaccounts'), 'dev'),
  ];
  const policy = deleteIf(`${AMONG_ADMINS} && resource has name && resource.name == principal.namespace`);
  expect(await judge(objects, [policy], DELETES_ANYWHERE)).toBe('broken');
});

test.each([
  ['unknown', `${of('secrets', 'ops')} && ${OWN}`],
  ['holds', `${of('secrets', 'dev')} && ${OWN}`],
  ['holds', `resource.resource == "secrets" && resource has namespace && ${AT_HOME} && ${OWN}`],
])("an account named after the Secret with another's token: %s, if %s", async (result, condition) => {
  const deployer = { kind: 'ServiceAccount', name: 'deployer', namespace: 'ops' };
  const objects = [namespace('ops'), RUNS_PODS, give('deployer', deployer, READ, 'production')];
  expect(await judge(objects, [permit('get', condition)])).toBe(result);
});

const readsSecrets = (condition, more) =>
  permit('list', `resource.resource == "secrets" && resource has namespace && ${condition}`, more);

test.each([
  ['accounts that read and run pods at home', [RUNS_PODS], [readsSecrets(AT_HOME), createIn('pods', AT_HOME)]],
  [
    'the accounts of each team, which read at home',
    [],
    [createIn('serviceaccounts', IN_TEAMS, BY_USER), readsSecrets(AT_HOME)],
  ],
  [
    'users whose namespaces fit a pattern',
    [],
    [readsSecrets(`${AT_NAMESAKE} && principal.name like "team-*"`, BY_USER)],
  ],
  [
    'a user whose name no namespace can have',
    [],
    [createIn('pods', AT_NAMESAKE, BY_USER)],
    { who: { users: ['ann@example.com'] } },
  ],
])('a comparison leaves no doubt about %s', async (_, objects, policies, guarantee) => {
  expect(await judge(objects, policies, guarantee)).toBe('holds');
});

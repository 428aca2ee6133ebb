import { describe, expect, test } from 'vitest';
import { ask } from '../../support/ask.js';
import { FORBID_ALL, forbidUser, PERMIT_ALL, runCedar, runPolicies } from './run.js';

const pods = { verb: 'get', resource: 'pods' };
const OVERFLOW = 'when { 9223372036854775807 + 1 > 0 };';

describe('entities', () => {
  const impersonate = (resource, name, more = {}) => ({ verb: 'impersonate', resource, name, ...more });
  const requirement = (key, operator, ...values) => ({ key, operator, values });
  const ann = { username: 'ann', uid: '7', groups: ['dev'], extra: { 'A.io/Team': ['x', 'y'] } };

  test.each([
    [ann, pods, 'principal == k8s::User::"7" && principal.name == "ann" && principal in k8s::Group::"dev"'],
    [ann, pods, 'k8s::Group::"dev".name == "dev" && !(principal in k8s::Group::"ops")'],
    [ann, pods, 'principal has extra && principal.extra.contains({key: "a.io/team", values: ["y", "x"]})'],
    ['bob', pods, 'principal == k8s::User::"" && !(principal has extra)'],
    [
      'system:serviceaccount:ns:sa',
      pods,
      'principal is k8s::ServiceAccount && principal.name == "sa" && principal.namespace == "ns"',
    ],
    ['system:node:n1', pods, 'principal is k8s::Node && principal.name == "n1"'],
    ['a\ud800"\n', pods, 'principal.name == "a\\u{fffd}\\"\\n"'],
    [
      ann,
      { ...pods, apiVersion: 'v1' },
      'resource == k8s::Resource::"/api/v1/pods" && !(resource has namespace || resource has name || resource has labelSelector)',
    ],
    [
      ann,
      {
        verb: 'update',
        apiGroup: 'apps',
        apiVersion: 'v1',
        resource: 'deployments',
        namespace: 'n',
        name: 'd',
        subresource: 'scale',
      },
      'resource == k8s::Resource::"/apis/apps/v1/namespaces/n/deployments/d/scale" && action == k8s::Action::"update"',
    ],
    [
      ann,
      { verb: 'post', path: '/metrics' },
      'resource == k8s::NonResourceURL::"/metrics" && resource has path && resource.path == "/metrics"',
    ],
    [ann, { verb: 'unsafe-delete', resource: 'pods' }, 'resource is k8s::Resource && action != k8s::Action::"delete"'],
    [
      ann,
      {
        ...pods,
        labelSelector: [
          requirement('a', 'NotIn', 'x'),
          requirement('b', 'In'),
          requirement('c', 'Gt', '1'),
          requirement('d', 'Exists', 'x'),
        ],
      },
      'resource has labelSelector && resource.labelSelector == [{key: "a", operator: "notin", values: ["x"]}]',
    ],
    [
      ann,
      {
        ...pods,
        fieldSelector: [
          requirement('a', 'In', 'x'),
          requirement('b', 'NotIn', ''),
          requirement('c', 'In', 'x', 'y'),
          requirement('d', 'Exists'),
        ],
      },
      'resource has fieldSelector && resource.fieldSelector == [{field: "a", operator: "=", value: "x"}, {field: "b", operator: "!=", value: ""}]',
    ],
    [ann, impersonate('users', 'bob'), 'resource == k8s::User::"bob" && resource has name && resource.name == "bob"'],
    [
      ann,
      impersonate('users', 'system:node:n'),
      'resource == k8s::Node::"system:node:n" && resource has name && resource.name == "n"',
    ],
    [ann, impersonate('groups', 'dev'), 'resource is k8s::Group && resource.name == "dev" && principal in resource'],
    [
      ann,
      impersonate('serviceaccounts', 's', { namespace: 'n' }),
      'resource == k8s::ServiceAccount::"system:serviceaccount:n:s"',
    ],
    [ann, impersonate('uids', '9'), 'resource == k8s::PrincipalUID::"9"'],
    [
      ann,
      impersonate('userextras', 'v', { subresource: 'k' }),
      'resource is k8s::Extra && resource.key == "k" && resource has value && resource.value == "v"',
    ],
    ['bob', impersonate('users', ''), 'principal.name == "bob" && resource is k8s::User && resource.name == ""'],
    [{ username: 'me', uid: 'me' }, impersonate('users', 'me'), 'principal == resource'],
  ])('%j asking %j meets %s', async (user, attributes, condition) => {
    const { ask } = await runPolicies(`permit (principal, action, resource) when { ${condition} };`);
    expect(await ask(user, attributes)).toBe('allow');
    expect(await ask('other', { verb: 'delete', resource: 'nodes', apiVersion: 'v1' })).toBe(
      user === 'bob' && attributes === pods ? 'allow' : 'no_opinion',
    );
  });

  test('a caller whose UID is the name to impersonate does not become that user', async () => {
    const { ask } = await runPolicies('permit (principal, action, resource) when { principal.name == "root" };');
    expect(await ask({ username: 'ann', uid: 'root' }, impersonate('users', 'root'))).toBe('deny');
  });
});

describe('decisions', () => {
  test('name the policy by its @id or its place', async () => {
    const { authorize } = await runPolicies(
      `// a comment; with a semicolon\n${PERMIT_ALL}`,
      `@id("no-bob") ${forbidUser('bob')}`,
      `@reason("ask; the platform team")\n${forbidUser('cy')}`,
    );
    const answers = await Promise.all(['ann', 'bob', 'cy'].map((user) => authorize(user, pods)));
    expect(answers.map(({ reason }) => reason)).toEqual([
      'permitted by policy a.cedar:2',
      'forbidden by policy no-bob',
      'ask; the platform team (policy a.cedar:4)',
    ]);
  });

  test.each([
    ['principal.name like "a*"', { inProcess: true }, false],
    ['principal.name like "a*"', { inProcess: false }, true],
    ['!(principal has extra)', { inProcess: true }, true],
    ['context.now > datetime("2020-01-01")', { inProcess: true }, false],
    ['context.now > datetime("2020-01-01")', { inProcess: false }, false],
  ])('by %s, with %j, are for the bridge to cache: %s', async (condition, host, isCached) => {
    const policy = `permit (principal is k8s::User, action, resource) when { ${condition} };`;
    const { authorize } = await runCedar({ 'p/a.cedar': policy }, host);
    const { reason, cacheFor } = await authorize('ann', pods);
    expect([reason, cacheFor?.seconds > 0]).toEqual(['permitted by policy a.cedar:1', isCached]);
  });

  test('the first tier with a match decides', async () => {
    const { ask } = await runCedar(
      { '1/a.cedar': 'permit (principal in k8s::Group::"oncall", action, resource);', '2/a.cedar': FORBID_ALL },
      { stores: [{ directory: '1' }, { directory: '2' }] },
    );
    expect(await ask({ username: 'ann', groups: ['oncall'] })).toBe('allow');
    expect(await ask('ann')).toBe('deny');
    expect(await ask({ username: 'system:x', groups: ['oncall'] })).toBe('deny');
  });

  test('system: users other than nodes and service accounts get forbids and no permits', async () => {
    const { ask } = await runPolicies(PERMIT_ALL, forbidUser('system:kube-proxy'));
    for (const user of ['system:anonymous', 'system:node:a:b', 'system:serviceaccount:a'])
      expect(await ask(user)).toBe('no_opinion');
    expect(
      await ask('system:authorizer:cedar-authorizer', {
        verb: 'list',
        apiGroup: 'cedar.k8s.aws',
        resource: 'policies',
      }),
    ).toBe('no_opinion');
    expect(await ask('system:kube-proxy')).toBe('deny');
    for (const user of ['system:node:a', 'system:serviceaccount:a:b']) expect(await ask(user)).toBe('allow');
  });

  test('a forbid that errors is a failure, whatever permits', async () => {
    const { ask } = await runPolicies(PERMIT_ALL, `@id("sum") forbid (principal, action, resource) ${OVERFLOW}`);
    expect(await ask()).toMatch(/^failure: the forbid sum could not be evaluated: .*overflow/);
  });

  test("a permit that errors is logged, and hides no later tier's forbid", async () => {
    const { ask, logs } = await runCedar(
      { '1/a.cedar': `permit (principal, action, resource) ${OVERFLOW}`, '2/a.cedar': FORBID_ALL },
      { stores: [{ directory: '1' }, { directory: '2' }] },
    );
    expect(await ask()).toBe('deny');
    expect(logs.at(-1).msg).toContain('the permit a.cedar:1 could not be evaluated');
  });
});

describe('a forbid holds for every spelling of what it names', () => {
  const AUTHN = 'authentication.k8s.io';
  const results = async (policy, requests) => {
    const cedar = await runPolicies(policy);
    return Promise.all(requests.map((request) => cedar.ask('ann', ask(request).resource)));
  };
  const onProxy = (clause) => `forbid (principal, action, resource is k8s::Resource) ${clause};`;

  test('a name with a scheme or a port', async () => {
    const names = ['vault', 'vault:80', 'https:vault:443', 'web:80'].map((name) => `get services/proxy ${name}`);
    expect(await results(onProxy('when { resource has name && resource.name == "vault" }'), names)).toEqual([
      'deny',
      'deny',
      'deny',
      'no_opinion',
    ]);
    expect(await results(onProxy('unless { resource has name && resource.name == "web:80" }'), names)).toEqual([
      'deny',
      'deny',
      'deny',
      'no_opinion',
    ]);
  });

  test.each([
    ['when { resource has name && resource.name == "db:80" }', 'db:080 https:db:80 http:db:+80', 'db:81 web:80'],
    ['when { resource has name && resource.name == "https:db:443" }', 'db:443', 'db:80'],
    ['when { resource has name && resource.name like "*-db" }', 'pg-db:80', 'web:80'],
    ['unless { resource has name && resource.name like "web:*" }', 'web db:80', 'web:80'],
    ['when { resource has name && resource.name like "db*" && resource.name != "db:80" }', 'db:81', 'db:80'],
  ])('%s stops %s, and not %s', async (clause, ...lists) => {
    const [stopped, spared] = lists.map((list) => list.split(' ').map((name) => `get services/proxy ${name}`));
    expect(await results(onProxy(clause), [...stopped, ...spared])).toEqual([
      ...stopped.map(() => 'deny'),
      ...spared.map(() => 'no_opinion'),
    ]);
  });

  test.each([
    ['k8s::User::"root"', `impersonate:user-info users.${AUTHN} root`, `impersonate:user-info users.${AUTHN} bob`],
    ['k8s::Group::"ops"', `impersonate:user-info groups.${AUTHN} *`, `impersonate:user-info groups.${AUTHN} dev`],
    [
      'k8s::Extra::"scopes"',
      `impersonate:user-info userextras.${AUTHN}/* *`,
      `impersonate:user-info userextras.${AUTHN}/other a`,
    ],
    [
      'k8s::Node::"system:node:a"',
      `impersonate:arbitrary-node nodes.${AUTHN} a`,
      `impersonate:arbitrary-node nodes.${AUTHN} b`,
    ],
    ['k8s::Node::"system:node:a"', `impersonate:associated-node nodes.${AUTHN} *`, 'impersonate-on:user-info:get pods'],
    [
      'k8s::ServiceAccount::"system:serviceaccount:a:ci"',
      `impersonate:serviceaccount serviceaccounts.${AUTHN} ci in a`,
      `impersonate:serviceaccount serviceaccounts.${AUTHN} ci in b`,
    ],
  ])('constrained impersonation of %s', async (target, stopped, other) => {
    const policy = `forbid (principal, action == k8s::Action::"impersonate", resource == ${target});`;
    expect(await results(policy, [stopped, other])).toEqual(['deny', 'no_opinion']);
  });
});

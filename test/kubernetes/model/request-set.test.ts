import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { findNarrowedOut } from '../../../src/kubernetes/model/narrowing.js';
import { covers, fitsAny, namesUser, reaches } from '../../../src/kubernetes/model/request-set.js';
import { containment } from '../../../src/kubernetes/model/set-samples.js';
import { ask } from '../../support/ask.js';

const AUTHN = 'authentication.k8s.io';

/** Each row is a request, and whether the set holds "all" of what it could touch, "some" of it, or "none". */
function holds(set, rows) {
  test.each(Object.entries(rows))(`${JSON.stringify(set)}: %s is %s`, (request, expected) => {
    // A copy, since a set's actions are looked up only once, and each row must test that look-up.
    const own = { ...set };
    expect([covers(own, ask(request)), reaches(own, ask(request))]).toEqual([expected === 'all', expected !== 'none']);
  });
}

describe("RBAC's words", () => {
  holds({ resources: ['pods-log'] }, { 'get pods/log': 'none' });
  holds({}, { 'get pods': 'all', 'get /metrics': 'all', 'get pods/log': 'all' });
  holds(
    { verbs: ['get'], apiGroups: ['apps'], resources: ['jobs', 'pods/log', '*/scale'] },
    {
      'get jobs.apps': 'all',
      'list jobs.apps': 'none',
      'get jobs': 'none',
      'get /metrics': 'none',
      'get jobs.apps/status': 'none',
      'get pods.apps/log': 'all',
      'get jobs.apps/log': 'none',
      'get pods.apps/og': 'none',
      'get pods.apps/bog': 'none',
      'get pods.apps': 'none',
      'get any.apps/scale': 'all',
      '* jobs.apps': 'some',
      'get jobs.*': 'some',
      'get *.apps': 'some',
      'get jobs.apps/*': 'none',
    },
  );
  holds({ resources: ['*'] }, { 'get pods/exec': 'all', 'get /x': 'none' });
  holds({ apiGroups: [''] }, { 'get pods/exec': 'all', 'get /x': 'none' });
  holds(
    { namespaces: ['prod'] },
    {
      'get pods in prod': 'all',
      'list pods in dev': 'none',
      'get nodes a': 'none',
      'get /x': 'none',
      'list pods': 'some',
      'watch pods': 'some',
      'deletecollection pods': 'some',
      '* pods': 'some',
      'get pods in *': 'some',
    },
  );
  holds(
    { resourceNames: ['db'] },
    {
      'get pods db': 'all',
      'get pods web': 'none',
      'get pods': 'none',
      'list pods web': 'none',
      'create pods web': 'none',
      'list pods': 'some',
      'create pods': 'some',
      'get pods *': 'some',
      'get pods db:80': 'none',
      'get /x': 'none',
    },
  );
  holds(
    { verbs: ['get'], nonResourceURLs: ['/metrics', '/logs/*'] },
    {
      'get /metrics': 'all',
      'get /logs/a': 'all',
      'get /logs': 'none',
      'post /metrics': 'none',
      'get pods': 'none',
      '* /metrics': 'some',
      'get /met*': 'some',
    },
  );
  holds({ resources: ['pods'], nonResourceURLs: ['/x'] }, { 'get pods': 'all', 'get /x': 'all', 'get /y': 'none' });

  test('a kind of request that is newer than this code is in no set', () => {
    expect([covers({}, {}), reaches({}, {}), reaches({ actions: ['read'] }, {})]).toEqual([false, false, false]);
  });
});

describe('a name with a scheme or a port', () => {
  holds(
    { resources: ['*/proxy'], resourceNames: ['other', 'vault'] },
    {
      'get services/proxy vault': 'all',
      'get services/proxy vault:80': 'some',
      'get services/proxy https:vault:443': 'some',
      'get pods/proxy vault:': 'some',
      'get nodes/proxy :vault:10250': 'some',
      'get services/proxy vault:api': 'some',
      'get services/proxy vault2:80': 'none',
      'get services/proxy web:vault': 'none',
    },
  );
  holds(
    { resourceNames: ['https:vault:8200'] },
    {
      'get services/proxy vault:8200': 'some',
      'get services/proxy vault:08200': 'some',
      'get services/proxy vault:+8200': 'some',
      'get services/proxy vault:api': 'some',
      'get services/proxy vault:8200-a': 'some',
      'get services/proxy vault:a1': 'some',
      'get services/proxy vault': 'some',
      'get services/proxy vault:80': 'none',
      'get services/proxy vault:+80': 'none',
    },
  );
});

describe('a set that stops the old verb of impersonation stops the constrained ones', () => {
  const old = (resource, more) => ({ verbs: ['impersonate'], apiGroups: [''], resources: [resource], ...more });
  holds(old('users'), {
    [`impersonate:user-info users.${AUTHN} bob`]: 'some',
    [`impersonate:arbitrary-node nodes.${AUTHN} a`]: 'some',
    [`impersonate:user-info groups.${AUTHN} g`]: 'none',
    [`get users.${AUTHN} bob`]: 'none',
    'x-impersonate:a users bob': 'none',
  });
  holds(old('users', { resourceNames: ['system:node:a'] }), {
    [`impersonate:arbitrary-node nodes.${AUTHN} a`]: 'some',
    [`impersonate:arbitrary-node nodes.${AUTHN} b`]: 'none',
    [`impersonate:associated-node nodes.${AUTHN} *`]: 'some',
    [`impersonate:associated-node nodes.${AUTHN}`]: 'some',
  });
  holds(old('groups', { resourceNames: ['system:nodes'] }), {
    [`impersonate:arbitrary-node nodes.${AUTHN} a`]: 'some',
    [`impersonate:user-info groups.${AUTHN} *`]: 'some',
    [`impersonate:user-info groups.${AUTHN} dev`]: 'none',
  });
  holds(old('serviceaccounts', { verbs: ['*'], namespaces: ['prod'] }), {
    [`impersonate:serviceaccount serviceaccounts.${AUTHN} ci in prod`]: 'some',
    [`impersonate:serviceaccount serviceaccounts.${AUTHN} ci in dev`]: 'none',
  });
  holds(old('userextras/scopes', { apiGroups: [AUTHN] }), {
    [`impersonate:user-info userextras.${AUTHN}/scopes a`]: 'some',
    [`impersonate:user-info userextras.${AUTHN}/* *`]: 'some',
    [`impersonate:user-info userextras.${AUTHN}/other a`]: 'none',
    [`impersonate:user-info uids.${AUTHN}/* *`]: 'none',
  });
  holds({ resources: ['uids', '*/scopes'] }, { [`impersonate:user-info userextras.${AUTHN}/* *`]: 'some' });
  holds({ resources: ['xuserextras/a'] }, { [`impersonate:user-info userextras.${AUTHN}/* *`]: 'none' });
  holds(
    { verbs: ['impersonate'] },
    { 'impersonate-on:user-info:get pods': 'some', 'impersonate-on:user-info:get /x': 'some' },
  );
});

describe('read', () => {
  holds(
    { actions: ['read'], apiGroups: [''], resources: ['secrets', 'pods'] },
    {
      'get secrets': 'all',
      'patch secrets': 'some',
      'deletecollection secrets': 'some',
      'create secrets': 'none',
      'get pods/status': 'all',
      'patch pods/ephemeralcontainers': 'some',
      'get pods/unheard-of': 'all',
      'create pods/status': 'none',
      'get pods/log': 'none',
      'get pods/exec': 'none',
      'get pods/attach': 'none',
      'get pods/portforward': 'none',
      'get pods/proxy': 'none',
      'get pods/scale': 'none',
      'get pods/binding': 'none',
      'get pods/eviction': 'none',
      'get pods/token': 'none',
      'get configmaps': 'none',
      'get configmaps/status': 'none',
      'get secrets.other': 'none',
      'get events': 'none',
      'get /x': 'none',
    },
  );
  holds(
    { actions: ['read'], resources: ['pods/log'] },
    { 'get pods/log': 'all', 'get pods': 'none', 'get pods/status': 'none' },
  );
  holds(
    { actions: ['read'], apiGroups: [''], resources: ['events'] },
    { 'list events.events.k8s.io': 'all', 'list pods.events.k8s.io': 'none' },
  );
  holds(
    { actions: ['read'], apiGroups: ['events.k8s.io'], resources: ['*'] },
    { 'list events': 'all', 'list pods': 'none' },
  );
  holds({ actions: ['read'] }, { 'get nodes': 'all', 'get /x': 'none' });
  holds(
    { actions: ['read'], apiGroups: ['*'], resources: ['*'], namespaces: ['prod'] },
    {
      'get pods/log in prod': 'all',
      'list pods': 'some',
      'list widgets.example.com': 'some',
      'list pods in dev': 'none',
      'list nodes': 'none',
      'get namespaces prod in prod': 'none',
      'list nodes.example.com': 'some',
      '* *.*': 'some',
    },
  );
  holds(
    { actions: ['read'], resources: ['secrets'], resourceNames: ['db'] },
    { 'get secrets db': 'all', 'list secrets': 'some', 'get secrets web': 'none' },
  );
});

describe('write', () => {
  holds(
    { actions: ['write'], apiGroups: ['', 'apps'], resources: ['pods', 'deployments', 'serviceaccounts'] },
    {
      'create pods': 'all',
      'update pods': 'all',
      'patch pods': 'all',
      'delete pods': 'all',
      'deletecollection pods': 'all',
      'get pods': 'none',
      'create pods/eviction': 'all',
      'create pods/binding': 'all',
      'patch deployments.apps/scale': 'all',
      'get deployments.apps/scale': 'none',
      'create pods/exec': 'none',
      'create pods/log': 'none',
      'create serviceaccounts/token': 'none',
      'create bindings': 'some',
      'get bindings': 'none',
      'create bindings.other': 'none',
      'create secrets': 'none',
      'delete namespaces a in a': 'none',
    },
  );
  holds(
    { actions: ['write'], apiGroups: ['apps'], resources: ['pods', 'namespaces'], namespaces: ['prod'] },
    {
      'create bindings in prod': 'none',
      'patch namespaces prod in prod': 'none',
      'delete namespaces prod in prod': 'some',
    },
  );
  holds(
    { actions: ['write'], resources: ['secrets'], namespaces: ['prod'] },
    {
      'delete namespaces prod in prod': 'some',
      'delete namespaces dev in dev': 'none',
      'patch namespaces prod in prod': 'none',
      'create bindings in prod': 'none',
      'delete pods prod in dev': 'none',
      'delete namespaces.other prod': 'none',
    },
  );
  holds(
    { actions: ['write'], apiGroups: ['*'], resources: ['*'] },
    {
      [`create selfsubjectreviews.${AUTHN}`]: 'none',
      'create selfsubjectaccessreviews.authorization.k8s.io': 'none',
      'create reviews.example.com': 'all',
      [`create others.${AUTHN}`]: 'all',
      'create nodes': 'all',
    },
  );
  holds(
    { actions: ['write'], apiGroups: ['*'], resources: ['*'], namespaces: ['prod'] },
    {
      'create localsubjectaccessreviews.authorization.k8s.io in prod': 'none',
      'deletecollection nodes': 'none',
      'create namespaces': 'none',
      'patch namespaces prod in prod': 'all',
      'update namespaces/finalize prod in prod': 'all',
      'delete namespaces prod in prod': 'all',
      'create namespaces prod in prod': 'all',
      'get namespaces prod in prod': 'none',
      'patch namespaces dev in dev': 'none',
      'create bindings in dev': 'none',
    },
  );
  holds(
    { actions: ['write'], namespaces: ['prod', 'dev'], resourceNames: ['dev'] },
    { 'patch namespaces prod in prod': 'none', 'patch namespaces dev in dev': 'all' },
  );
  holds({ actions: ['write'], namespaces: ['prod'], resourceNames: ['db'] }, { 'patch namespaces *': 'none' });
});

describe('exec and impersonate ignore apiGroups and resources', () => {
  const ignored = { apiGroups: ['apps'], resources: ['jobs'] };
  holds(
    { actions: ['exec'], ...ignored },
    {
      'get pods/exec': 'all',
      'create pods/attach': 'all',
      'create pods/portforward': 'all',
      'delete pods/proxy': 'all',
      'patch pods/ephemeralcontainers': 'all',
      'get nodes/proxy': 'all',
      'get pods': 'none',
      'get pods/log': 'none',
      'get jobs.apps': 'none',
      'get pods.other/exec': 'none',
      'get nodes.other/proxy': 'none',
    },
  );
  holds(
    { actions: ['exec'], namespaces: ['prod'] },
    { 'get pods/exec in prod': 'all', 'get pods/exec in dev': 'none', 'get nodes/proxy a': 'some' },
  );
  holds(
    { actions: ['exec'], resourceNames: ['db'] },
    { 'get pods/exec web': 'none', 'get pods/proxy db:80': 'some', 'get nodes/proxy a': 'some' },
  );
  holds(
    { actions: ['impersonate'], ...ignored },
    { 'impersonate users a': 'all', [`impersonate:user-info users.${AUTHN} a`]: 'some', 'get users a': 'none' },
  );
  holds(
    { actions: ['impersonate'], namespaces: ['prod'] },
    {
      'impersonate serviceaccounts ci in prod': 'all',
      'impersonate serviceaccounts ci in dev': 'none',
      'get pods in prod': 'none',
      'impersonate users a': 'some',
      'impersonate groups a': 'some',
      [`impersonate uids.${AUTHN} 1`]: 'some',
      [`impersonate userextras.${AUTHN} a`]: 'some',
      [`impersonate userextras.${AUTHN}/scopes a`]: 'some',
      [`impersonate:arbitrary-node nodes.${AUTHN} a`]: 'some',
    },
  );
});

test.each([
  [{}, 'ann', [], true],
  [{ users: ['ann'] }, 'ann', [], true],
  [{ users: ['ann'] }, 'bob', ['ann'], false],
  [{ users: ['ann'], groups: ['dev'] }, 'bob', ['qa', 'dev'], true],
  [{ groups: ['dev'] }, 'dev', ['qa'], false],
  [{ groups: ['dev'], except: { groups: ['on-call'] } }, 'ann', ['dev'], true],
  [{ users: ['ann'], except: { groups: ['on-call'] } }, 'ann', ['dev', 'on-call'], false],
  [{ except: { users: ['ann'] } }, 'ann', [], false],
  [{ except: { users: ['ann'] } }, 'bob', ['ann'], true],
])('%j names %s in %j: %s', (set, username, groups, expected) => {
  expect(namesUser(set, { username, groups })).toBe(expected);
  const request = { ...ask('get pods'), user: { username, groups } };
  expect(fitsAny([{ verbs: ['list'] }, set], request, covers)).toBe(expected);
});

test('a question with no user is only in a set that is for everyone', () => {
  expect([namesUser({}, undefined), namesUser({ groups: ['dev'] }, undefined)]).toEqual([true, false]);
});

test.each([
  [{ verbs: ['get'], resources: ['pods'] }, { actions: ['read'], resources: ['pods'] }, 'all'],
  [{ resources: ['pods'] }, { actions: ['read'], resources: ['pods'] }, 'some'],
  [{ actions: ['read'], resources: ['pods'] }, { resources: ['pods'] }, 'some'],
  [{ actions: ['read'], apiGroups: [''], resources: ['pods'] }, { actions: ['read', 'exec'] }, 'all'],
  [{ actions: ['exec'] }, { resources: ['secrets'] }, 'none'],
  [{ groups: ['dev'] }, { except: { groups: ['on-call'] } }, 'some'],
  [{ groups: ['dev'] }, { except: { users: ['ann'] } }, 'some'],
  [{ groups: ['dev'], except: { groups: ['on-call'] } }, { except: { groups: ['on-call'] } }, 'all'],
])('of %j, %j holds %s', (inner, outer, expected) => expect(containment(inner, [outer], reaches)).toBe(expected));

test('several actions deny what each does alone, and what a set covers it also reaches', () => {
  const one = fc.constantFrom;
  const scope = fc.record(
    { resources: one(['pods'], ['*'], ['events']), namespaces: one(['a']), resourceNames: one(['a']) },
    { requiredKeys: [] },
  );
  const request = fc
    .tuple(
      one('get', 'list', 'create', 'delete', 'impersonate'),
      one('pods', 'pods/exec', 'nodes/proxy', 'namespaces', 'users'),
      one('', ' a', ' b'),
      one('', ' in a', ' in b'),
    )
    .map(([verb, ...rest]) => ask(`${verb} ${rest.join('')}`));
  fc.assert(
    fc.property(
      fc.subarray(['read', 'write', 'exec', 'impersonate'], { minLength: 1 }),
      scope,
      request,
      (actions, rest, asked) => {
        const isReached = reaches({ actions, ...rest }, asked);
        expect(isReached).toBe(actions.some((action) => reaches({ actions: [action], ...rest }, asked)));
        expect(isReached || !covers({ actions, ...rest }, asked)).toBe(true);
      },
    ),
  );
});

describe('a rule that names Namespaces themselves', () => {
  holds(
    { actions: ['write'], apiGroups: [''], resources: ['namespaces'], namespaces: ['a'] },
    { 'patch namespaces a in a': 'all', 'patch namespaces b in b': 'none' },
  );
});

describe('a service account that is named as --as names it', () => {
  for (const namespaces of [undefined, ['a']]) {
    holds(
      { actions: ['impersonate'], namespaces, resourceNames: ['system:serviceaccount:a:ci'] },
      {
        'impersonate serviceaccounts ci in a': 'all',
        [`impersonate:serviceaccount serviceaccounts.${AUTHN} ci in a`]: 'some',
        'impersonate serviceaccounts ci in b': 'none',
        'impersonate serviceaccounts other in a': 'none',
        'impersonate users ci in a': 'none',
        'get serviceaccounts ci in a': 'none',
      },
    );
  }
});

test.each([
  [{ users: ['ann'] }, {}, 0, 0],
  [{ namespaces: ['production'] }, {}, 0, 0],
  [{ apiGroups: [''], resources: ['secrets'] }, {}, 0, 0],
  [{ verbs: ['impersonate'] }, {}, 0, 1],
  [{ apiGroups: [''], namespaces: ['production'] }, {}, 0, 1],
  [{ verbs: ['impersonate'] }, { verbs: ['impersonate', 'get'] }, 1, 0],
])(
  'a file that was narrowed to just %j, whose match gains %j, has %i problems and %i warnings',
  (set, more, ...counts) => {
    const { problems, warnings } = findNarrowedOut(
      'f',
      [set],
      [{ plugin: 'p', mode: 'enforce', match: [{ ...set, ...more }] }],
    );
    expect([problems.length, warnings.length]).toEqual(counts);
  },
);

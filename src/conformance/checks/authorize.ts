import { demand, verdictOf, type Check } from '../check.js';
import { access, GET_PODS, USER } from '../samples.js';
import { shapeCheck } from './calls.js';

const LIST = { verb: 'list', resource: 'pods' };
const ODD_TEXT = 'é山😀 "\'\\ %s \u0000 __proto__';

function shapes(id: string, what: string, requests: () => object[]): Check {
  const rule = `authorizer.proto: every shape of request gets a verdict: ${what}`;
  return shapeCheck(
    'authorize',
    { id, rule, advice: 'Return DECISION_NO_OPINION for a request that you do not understand.' },
    requests,
  );
}

function selectorsOf(request: object): [string, object[]][] {
  const resource: object = 'resource' in request && request.resource instanceof Object ? request.resource : {};
  return Object.entries(resource).filter(
    (entry): entry is [string, object[]] => Array.isArray(entry[1]) && entry[1].length > 0,
  );
}

function withResource(request: object, change: object): object {
  return {
    ...request,
    resource: { ...('resource' in request && request.resource instanceof Object && request.resource), ...change },
  };
}

export const authorizeChecks: Check[] = [
  shapes('absent-fields', 'absent fields', () => [
    access({}),
    access(GET_PODS, {}),
    access(LIST, { groups: ['conformance'] }),
    { user: {}, nonResource: {} },
  ]),
  shapes('wildcards', 'wildcards', () => [
    access({ verb: '*', apiGroup: '*', apiVersion: '*', resource: '*', name: '*' }),
    { user: USER, nonResource: { verb: '*', path: '*' } },
  ]),
  shapes('selectors', 'selectors, with operators known or not', () =>
    ['In', 'NotIn', 'Exists', 'DoesNotExist', 'GreaterThan', ''].flatMap((operator) => [
      access({ ...LIST, labelSelector: [{ key: 'team', operator, values: ['a', 'b'] }, {}] }),
      access({ ...LIST, fieldSelector: [{ key: 'spec.nodeName', operator, values: [] }] }),
    ]),
  ),
  shapes('unknown-verbs', 'verbs that it has never seen', () => [
    access({ ...GET_PODS, verb: 'unsafe-delete-ignore-read-errors' }),
    { user: USER, nonResource: { verb: 'propfind', path: '/x' } },
  ]),
  shapes('impersonation', 'impersonation', () => [
    ...['users', 'groups', 'serviceaccounts', 'uids', 'userextras', 'other'].map((resource) =>
      access({ verb: 'impersonate', resource, name: USER.uid }),
    ),
    access({
      verb: 'impersonate:user-info',
      apiGroup: 'authentication.k8s.io',
      resource: 'userextras',
      subresource: 'scopes',
      name: '*',
    }),
    access({ ...LIST, verb: 'impersonate-on:user-info:list' }),
    { user: USER, nonResource: { verb: 'impersonate-on:user-info:get', path: '/api' } },
  ]),
  shapes('non-ascii', 'any text', () => [
    access(
      { ...GET_PODS, name: ODD_TEXT, namespace: ODD_TEXT },
      { username: ODD_TEXT, groups: [ODD_TEXT, 'constructor'], extra: { [ODD_TEXT]: { values: [ODD_TEXT] } } },
    ),
  ]),
  shapes('large', 'nearly 4 MiB, with 2,000 groups', () => [
    access(GET_PODS, {
      ...USER,
      groups: Array.from({ length: 2000 }, (_, index) => `group-${index}`),
      extra: { 'example.com/large': { values: ['x'.repeat(4_000_000)] } },
    }),
  ]),
  {
    id: 'no-attributes',
    rule: 'authorizer.proto: a request with neither kind of attributes is never allowed',
    advice: 'Check that resource or non_resource is set before allowing.',
    async run(subject) {
      for (const sample of subject.samples.authorize) {
        const request = { ...sample, resource: undefined, nonResource: undefined };
        const answer = await verdictOf(subject, 'authorize', request);
        demand(answer.result !== 'allow', request, answer);
      }
    },
  },
  {
    id: 'unknown-operator',
    rule: 'authorizer.proto: a requirement with an unknown operator does not narrow the request',
    advice: "Compare the requirement's operator as well as its key and values.",
    async run(subject) {
      const narrowed = access({ ...LIST, labelSelector: [{ key: 'team', operator: 'In', values: ['a'] }] });
      for (const sample of [narrowed, ...subject.samples.authorize]) {
        for (const [field, requirements] of selectorsOf(sample)) {
          const request = withResource(sample, {
            [field]: requirements.map((each) => ({ ...each, operator: 'Novel' })),
          });
          if ((await verdictOf(subject, 'authorize', request)).result !== 'allow') continue;
          const bare = await verdictOf(subject, 'authorize', withResource(sample, { [field]: [] }));
          demand(bare.result === 'allow', request, `allow, though without the selector it is ${bare.result}`);
        }
      }
    },
  },
];

/** Clusters so small that every person and request can be put to the real engine. */
import fc from 'fast-check';
import { resourceAttributes } from '../../src/kubernetes/model/target.js';
import { withImplicitGroups } from '../../src/kubernetes/model/impersonation.js';

export const NOW = Date.parse('2027-01-01T00:00:00Z');
const CHANGE = '2027-06-01T00:00:00Z';
const ACCOUNT = 'system:serviceaccount:prod:ann';
/** The model makes up names for accounts, and this is the first that it would think of. */
const DEFAULT_ACCOUNT = 'system:serviceaccount:prod:default';
const GROUPS = ['a', 'b'];

const pick = (...values) => fc.constantFrom(...values);
const some = (...values) => fc.subarray(values, { minLength: 1, maxLength: 2 });
const rarely = (arbitrary) => fc.oneof({ weight: 3, arbitrary: fc.constant(undefined) }, arbitrary);

const verbs = fc.oneof(fc.constant(['*']), some('get', 'list', 'create', 'update'));
const resources = fc.oneof(fc.constant(['*']), {
  weight: 7,
  arbitrary: some('secrets', 'pods', 'pods/exec', '*/exec'),
});
const people = fc.oneof(
  fc.record({ groups: some(...GROUPS, 'system:authenticated', 'system:serviceaccounts:prod') }),
  fc.record({ groups: some(...GROUPS) }),
  fc.record({ users: some('ann', ACCOUNT, DEFAULT_ACCOUNT) }),
);
const scope = {
  apiGroups: fc.constant(['']),
  resources,
  namespaces: rarely(some('prod', 'dev')),
  resourceNames: rarely(some('ann', 'db')),
};
const byVerbs = fc.record({ ...scope, verbs });
const byAction = fc.record({ ...scope, resources: some('secrets', 'pods'), actions: some('read', 'write', 'exec') });
const merged = (...parts) => fc.tuple(...parts).map((all) => Object.assign({}, ...all));
const except = fc.record({ except: rarely(people) });
const period = rarely(pick({ notBefore: CHANGE }, { expires: CHANGE }));

const staticRule = fc.oneof(
  merged(fc.constant({ effect: 'allow' }), people, except, byVerbs, period),
  merged(fc.constant({ effect: 'deny' }), people, except, fc.oneof(byVerbs, byAction), period),
);

const has = (attribute, test) => `(resource has ${attribute} && resource.${attribute} ${test})`;
const { condition } = fc.letrec((tie) => ({
  condition: fc.oneof(
    { maxDepth: 1, depthSize: 'small' },
    pick(
      'principal in k8s::Group::"a"',
      'principal in [k8s::Group::"a", k8s::Group::"b"]',
      'principal is k8s::ServiceAccount',
      'principal == k8s::User::"7"',
      'principal.name == "ann"',
      'principal.name like "a*"',
      'action == k8s::Action::"create"',
      'resource.resource == "secrets"',
      '["pods", "nodes"].contains(resource.resource)',
      'resource has subresource',
      'resource has namespace',
      has('namespace', '== "prod"'),
      has('namespace', 'like "d*"'),
      has('name', '== "db"'),
      has('name', 'like "*b"'),
      has('name', '== principal.name'),
      `context.now < datetime("${CHANGE}")`,
    ),
    tie('condition').map((inner) => `!(${inner})`),
    fc
      .tuple(tie('condition'), pick('&&', '||', '=='), tie('condition'))
      .map(([one, operator, other]) => `((${one}) ${operator} (${other}))`),
    fc
      .tuple(tie('condition'), tie('condition'), tie('condition'))
      .map(([test, yes, no]) => `(if ${test} then ${yes} else ${no})`),
  ),
}));
const ON_CORE = 'resource.apiGroup == "" && ["secrets", "pods"].contains(resource.resource)';
const cedarPolicy = fc
  .tuple(
    pick('permit', 'forbid', 'forbid'),
    pick('principal', 'principal in k8s::Group::"b"', 'principal is k8s::User'),
    pick('action', 'action in [k8s::Action::"get", k8s::Action::"list"]'),
    condition,
    rarely(condition),
  )
  .map(
    ([effect, who, action, when, unless]) =>
      `${effect} (${who}, ${action}, resource is k8s::Resource) when { ${ON_CORE} && (${when}) }${unless ? ` unless { ${unless} }` : ''};`,
  );

const settings = fc.record({
  may: rarely(pick(['deny'], ['allow'])),
  match: rarely(
    merged(rarely(people), fc.record({ apiGroups: scope.apiGroups, resources, namespaces: scope.namespaces })).map(
      (set) => [set],
    ),
  ),
});
const entry = merged(
  fc.oneof(
    { weight: 3, arbitrary: fc.record({ rules: fc.array(staticRule, { maxLength: 3 }) }) },
    fc.record({
      tiers: fc.array(fc.array(cedarPolicy, { minLength: 1, maxLength: 2 }), { minLength: 1, maxLength: 2 }),
    }),
  ),
  settings,
);
const grant = fc.record({
  subject: pick(
    ...[...GROUPS, 'system:authenticated', 'system:serviceaccounts:prod'].map((name) => ({ kind: 'Group', name })),
    { kind: 'User', name: 'ann' },
    ...['ann', 'default'].map((name) => ({ kind: 'ServiceAccount', name, namespace: 'prod' })),
  ),
  rule: fc.record({ verbs, apiGroups: scope.apiGroups, resources, resourceNames: scope.resourceNames }),
  namespace: pick(undefined, undefined, 'prod', 'dev'),
});
const grantsOf = (maxLength) => fc.array(grant, { minLength: 1, maxLength });
const chain = fc.array(entry, { minLength: 1, maxLength: 2 });

const guarantee = merged(
  fc.record({ who: fc.oneof(fc.constant(undefined), people), alsoIn: rarely(fc.subarray(GROUPS)) }),
  except,
  fc.oneof(
    fc.record({ never: fc.oneof(byVerbs, byAction), direct: fc.constant(true) }),
    fc.record({ always: byVerbs }),
  ),
);

const exactly = (count, arbitrary) => fc.array(arbitrary, { minLength: count, maxLength: count });

/** A policy with an earlier version, and so many clusters under it, each with so many guarantees. */
export const worldsOf = ({ clusters, guarantees, mostGrants }) =>
  fc.record({
    front: pick('webhook', 'webhook', 'proxy'),
    chain,
    earlierGrants: fc.option(grantsOf(mostGrants), { freq: 2, nil: undefined }),
    earlierChain: fc.oneof({ weight: 3, arbitrary: pick(undefined, 'one rule less', 'one rule less') }, chain),
    clusters: exactly(
      clusters,
      fc.record({ grants: grantsOf(mostGrants), guarantees: exactly(guarantees, guarantee) }),
    ),
  });

export const person = (username, groups = [], uid = '') =>
  withImplicitGroups({ username, uid, groups, extra: new Map() });

/** Only values that some part of the world could tell from the others are listed, to keep the trial short. */
export function universeOf(world) {
  const text = JSON.stringify(world);
  const ifNamed = (mention, ...values) => (text.includes(mention) ? values : []);
  const memberships = [[], ['a'], ['b'], ['a', 'b']];
  const everyone = [
    ...['zed', ...ifNamed('ann', 'ann'), ...ifNamed('like \\"a*', 'abe')].flatMap((name) =>
      memberships.map((groups) => person(name, groups)),
    ),
    ...ifNamed('User::\\"7', person('zed', [], '7'), person('ann', ['a', 'b'], '7')),
    person(ACCOUNT),
    ...ifNamed('default', person(DEFAULT_ACCOUNT), person('system:serviceaccount:dev:zed')),
    person('system:anonymous'),
  ];
  const names = [
    'zz',
    ...ifNamed('"db', 'db'),
    ...ifNamed('"resourceNames":["ann', 'ann'),
    ...ifNamed('*b', 'web'),
    ...ifNamed('== principal.name', 'zed', 'ann'),
  ];
  const namespaces = ['test', ...ifNamed('"prod', 'prod'), ...ifNamed('"dev', 'dev'), ...ifNamed('d*', 'demo')];
  const kinds = [
    ...['secrets', 'pods'].flatMap((resource) => [
      ...['get', 'update'].map((verb) => ({ verb, resource, names })),
      { verb: 'create', resource, names: [''] },
      { verb: 'list', resource, names: [''], more: [''] },
    ]),
    ...['get', 'create'].map((verb) => ({ verb, resource: 'pods', subresource: 'exec', names })),
  ];
  const requests = kinds.flatMap(({ names: own, more = [], ...kind }) =>
    [...namespaces, ...more].flatMap((namespace) =>
      [...new Set(own)].map((name) => ({
        resource: resourceAttributes({ ...kind, apiVersion: 'v1', namespace, name }),
      })),
    ),
  );
  return { everyone, requests, times: [NOW, ...ifNamed(CHANGE, Date.parse(CHANGE))] };
}

import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { analyse } from '../../../src/plugins/cedar/analysis.js';
import { ParsedSet } from '../../../src/plugins/cedar/engine.js';
import { isAmbiguous, LIST_ATTRIBUTES, toCedarRequest } from '../../../src/plugins/cedar/entities.js';
import { Evaluation, Queues } from '../../../src/plugins/cedar/evaluation.js';
import { keyOf } from '../../../src/plugins/cedar/memo.js';
import { mentionsOf, queryOf } from '../../../src/plugins/cedar/query.js';
import { Tier } from '../../../src/plugins/cedar/tier.js';
import { authorizeRequest } from '../../support/builtin.js';
import { onCleanup } from '../../support/cleanup.js';
import { runPolicies } from './run.js';

const oneOf = fc.constantFrom;
const fill = (templates) =>
  fc
    .tuple(oneOf(...templates), oneOf('a', 'b'), oneOf('a', 'b', ''))
    .map(([text, x, y]) => text.replaceAll('X', `"${x}"`).replaceAll('Y', `"${y}"`));
const scope = (name, ...forms) => fc.oneof(fc.constant(name), fill(forms.map((form) => `${name} ${form}`)));

// Many would fail validation. They are here because they error, which narrowing must not hide.
const atom = fill([
  ...[
    'principal.name',
    'principal.namespace',
    'resource.namespace',
    'resource.name',
    'resource.resource',
    'resource.subresource',
    'resource.apiGroup',
    'resource.path',
  ].flatMap((subject) => [
    `${subject} == X`,
    `Y == ${subject}`,
    `[X, Y].contains(${subject})`,
    `${subject} != X`,
    subject.replace('.', ' has '),
  ]),
  'principal in k8s::Group::X',
  'principal in [k8s::Group::X, k8s::User::Y]',
  'principal in resource',
  'principal == k8s::User::Y',
  'principal is k8s::ServiceAccount',
  'principal is k8s::User in k8s::Group::X',
  'resource is k8s::Resource',
  'resource in k8s::Group::X',
  'k8s::Group::X.name == X',
  'action == k8s::Action::"get"',
  'action in [k8s::Action::"list", k8s::Action::"impersonate"]',
  'resource == principal',
  'resource == k8s::User::Y',
  'resource in [k8s::Group::X, k8s::Group::Y]',
  'resource is k8s::User in k8s::Group::X',
  'k8s::User::Y in k8s::Group::X',
  'k8s::User::Y has name',
  '[principal].contains(k8s::User::Y)',
  'principal.name like "a*"',
  'principal has constructor',
  '(if action == k8s::Action::"get" then principal else resource).name == X',
  '(if principal in k8s::Group::X then principal.name else resource.name) == Y',
  '{ of: principal.name }.of == X',
  'true',
]);
const term = fc.oneof(
  { weight: 4, arbitrary: atom },
  fc.tuple(atom, atom).map(([a, b]) => `(${a} || ${b})`),
  atom.map((a) => `!(${a})`),
  fill(['(principal.name == X || principal.name == Y)', '(resource.name == X || resource.name == Y)']),
);
const clause = fc
  .tuple(oneOf('when', 'when', 'when', 'unless'), fc.array(term, { minLength: 1, maxLength: 3 }))
  .map(([kind, terms]) => `${kind} { ${terms.join(' && ')} }`);
const policy = fc
  .tuple(
    oneOf('permit', 'forbid'),
    scope(
      'principal',
      'in k8s::Group::X',
      '== k8s::User::Y',
      'in k8s::User::Y',
      'is k8s::ServiceAccount',
      'is k8s::User in k8s::Group::X',
    ),
    scope(
      'action',
      '== k8s::Action::"get"',
      'in k8s::Action::"impersonate"',
      'in [k8s::Action::"get", k8s::Action::"list"]',
    ),
    scope(
      'resource',
      'is k8s::Resource',
      'is k8s::NonResourceURL',
      'is k8s::User',
      'is k8s::Group',
      'is k8s::ServiceAccount',
      '== k8s::Group::X',
      'in k8s::Group::X',
    ),
    fc.array(clause, { maxLength: 2 }),
  )
  .map(
    ([effect, principal, action, resource, clauses]) =>
      `${effect} (${principal}, ${action}, ${resource}) ${clauses.join(' ')};`,
  );

const word = oneOf('a', 'b', '');
const request = fc.tuple(
  fc.record({
    username: oneOf('a', 'b', 'system:serviceaccount:a:b', 'system:node:a'),
    uid: word,
    groups: fc.subarray(['a', 'b', 'c']),
  }),
  fc.oneof(
    fc.record({
      verb: oneOf('get', 'list', 'other'),
      apiGroup: word,
      resource: word,
      subresource: word,
      namespace: word,
      name: word,
    }),
    fc.record({
      verb: oneOf('impersonate'),
      resource: oneOf('users', 'groups', 'serviceaccounts', 'uids'),
      namespace: word,
      name: word,
    }),
    fc.record({ verb: oneOf('get', 'list'), path: word }),
  ),
);

/** Cedar's own answer, from every policy and every group. */
function unnarrowed(texts, set, access) {
  const { reason, errors } = set.evaluate(queryOf(access, { groups: access.groups, lists: new Set(LIST_ATTRIBUTES) }));
  const isForbid = (id) => texts[id].startsWith('forbid');
  if (errors.some(({ policyId }) => isForbid(policyId))) return 'failure';
  return reason.some(isForbid) ? 'deny' : reason.length > 0 ? 'allow' : 'no_opinion';
}

async function narrowed({ current }, access) {
  const evaluation = new Evaluation(access, new Queues(), new AbortController());
  try {
    if ((await current.findForbids(evaluation)).length > 0) return 'deny';
    return (await current.findPermit(evaluation, () => undefined)) ? 'allow' : 'no_opinion';
  } catch (error) {
    return error.message.startsWith('the forbid') ? 'failure' : error;
  }
}

test('narrowing never changes a decision', async () => {
  const tier = new Tier('test', new AbortController().signal, () => undefined);
  const seen = { allow: 0, deny: 0, no_opinion: 0, failure: 0 };
  await fc.assert(
    fc.asyncProperty(
      fc.array(policy, { minLength: 1, maxLength: 4 }),
      fc.array(request, { minLength: 20, maxLength: 20 }),
      async (texts, requests) => {
        await tier.replace([{ revision: texts.join(), policies: texts.map((text) => analyse({ text, depth: 0 })) }]);
        const whole = new ParsedSet(texts);
        for (const access of requests.map((pair) => toCedarRequest(authorizeRequest(...pair)))) {
          if (isAmbiguous(access)) continue;
          const expected = unnarrowed(texts, whole, access);
          expect(await narrowed(tier, access)).toBe(expected);
          seen[expected]++;
        }
        whole.release();
      },
    ),
    { numRuns: 600 },
  );
  expect(Math.min(...Object.values(seen))).toBeGreaterThan(200);
});

test('requests that share a remembered answer get the same from Cedar itself', () => {
  const alone = fc.oneof(
    term.map((condition) => `permit (principal, action, resource) when { ${condition} };`),
    policy,
  );
  let shared = 0;
  fc.assert(
    fc.property(alone, fc.array(request, { minLength: 60, maxLength: 60 }), (text, requests) => {
      const set = new ParsedSet([text]);
      const mentions = mentionsOf([analyse({ text, depth: 0 })]);
      const answers = new Map();
      for (const access of requests.map((pair) => toCedarRequest(authorizeRequest(...pair)))) {
        const key = keyOf(set, mentions, access);
        if (key === undefined) continue;
        const answer = unnarrowed([text], set, access);
        if (answers.has(key)) shared++;
        expect(answer).toBe(answers.get(key) ?? answer);
        answers.set(key, answer);
      }
      set.release();
    }),
    { numRuns: 300 },
  );
  expect(shared).toBeGreaterThan(3000);
});

test('Cedar is asked again only when something that the policy reads is new', async () => {
  const { ask } = await runPolicies(
    'permit (principal, action, resource) when { principal.name like "remembered-*" };',
  );
  const evaluate = vi.spyOn(ParsedSet.prototype, 'evaluate');
  onCleanup(() => evaluate.mockRestore());
  for (const uid of ['1', '2']) expect(await ask({ username: 'remembered-ann', uid })).toBe('allow');
  expect(evaluate).toHaveBeenCalledTimes(1);
  expect(await ask('bob')).toBe('no_opinion');
  expect(evaluate).toHaveBeenCalledTimes(2);
});

function keyFor(condition, user, attributes = { verb: 'get', resource: 'pods' }) {
  const text = `permit (principal, action, resource) when { ${condition} };`;
  const access = toCedarRequest(authorizeRequest(user, attributes));
  return keyOf({ key: text }, mentionsOf([analyse({ text, depth: 0 })]), access);
}

test("for those who impersonate themselves, the resource's attributes are the caller's", () => {
  const username = 'system:serviceaccount:a:b';
  const asSelf = { verb: 'impersonate', resource: 'serviceaccounts', namespace: 'a', name: 'b' };
  const keyWith = (extra) => keyFor('resource has nodeName', { username, uid: username, extra }, asSelf);
  expect(keyWith({ 'authentication.kubernetes.io/node-name': ['n1'] })).not.toBe(keyWith({}));
});

test('an answer that turns on a very long value is not kept', () => {
  const keys = [512, 513].map((length) => keyFor('principal.name like "a*"', 'a'.repeat(length)));
  expect(keys).toEqual([expect.any(String), undefined]);
});

test("other people's policies are never evaluated", async () => {
  const policies = Array.from({ length: 40 }, (_, n) => [
    `permit (principal in k8s::Group::"g${n}", action, resource);`,
    `forbid (principal, action, resource) when { principal.name == "u${n}" };`,
    `forbid (principal, action, resource is k8s::Resource) when { resource has namespace && resource.namespace == "n${n}" };`,
  ]);
  const { ask } = await runPolicies(...policies.flat());
  const evaluate = vi.spyOn(ParsedSet.prototype, 'evaluate');
  onCleanup(() => evaluate.mockRestore());
  expect(await ask('nobody')).toBe('no_opinion');
  expect(await ask({ username: 'nobody', groups: ['g7'] })).toBe('allow');
  expect(await ask('u7')).toBe('deny');
  expect(evaluate.mock.contexts.map(({ texts }) => texts)).toEqual([[policies[7][0]], [policies[7][1]]]);
});

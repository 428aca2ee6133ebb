import { expect, test } from 'vitest';
import { PROXY_RULE } from '../../src/fronts/proxy/rule.js';
import { accessStatusOf, WEBHOOK_RULE } from '../../src/fronts/webhook/rule.js';
import { toUserInfo } from '../../src/sdk/answers.js';
import { ask } from '../support/ask.js';

const RULES = { webhook: WEBHOOK_RULE, proxy: PROXY_RULE };
const AS_BOB = { actAs: toUserInfo({ username: 'bob' }) };
const requestFor = (text, more) => ({ requestId: 'r', user: toUserInfo({ username: 'ann' }), ...ask(text), ...more });
const label = ({ user, resource, nonResource }) => `${user.username} ${(resource ?? nonResource).verb}`;

test.each([
  ['get pods', {}, 'ann get', 'ann get'],
  ['get /metrics', {}, 'ann get', 'ann get'],
  ['get pods/exec', {}, 'ann get', 'ann get, ann create'],
  ['create pods/attach', {}, 'ann create', 'ann create, ann get'],
  ['get pods/portforward', {}, 'ann get', 'ann get, ann create'],
  ['get pods.other/exec', {}, 'ann get', 'ann get'],
  ['get jobs/exec', {}, 'ann get', 'ann get'],
  ['update pods', {}, 'ann update', 'ann update, ann create'],
  ['patch pods', {}, 'ann patch', 'ann patch'],
  ['patch pods', { creates: true }, 'ann patch; ann create', 'ann patch, ann create'],
  ['get pods', AS_BOB, 'ann impersonate; bob get', 'ann impersonate; bob get, ann get'],
])('the questions of %s with %j', (text, more, webhook, proxy) => {
  const asked = (rule) =>
    rule
      .questionsFor(requestFor(text, more))
      .map((round) => round.map(label).join(', '))
      .join('; ');
  expect([asked(WEBHOOK_RULE), asked(PROXY_RULE)]).toEqual([webhook, proxy]);
});

const ALL = ['ann impersonate', 'bob patch', 'bob create'];

test.each([
  ['webhook', {}, ALL, 'allow: bob patch'],
  ['proxy', {}, ALL, 'allow: bob patch'],
  ['webhook', {}, undefined, 'no_opinion: bob patch'],
  ['proxy', {}, ALL.slice(1), 'no_opinion: ann impersonate'],
  ['webhook', {}, ALL.slice(0, 2), 'no_opinion: bob create'],
  ['webhook', { 'bob create': 'allow' }, ALL.slice(0, 2), 'allow: bob patch'],
  ['proxy', { 'bob create': 'allow' }, ALL.slice(0, 2), 'no_opinion: bob create'],
  ['webhook', { 'bob create': 'deny' }, undefined, 'deny: bob create'],
  ['webhook', { 'ann patch': 'deny' }, ALL, 'allow: bob patch'],
  ['proxy', { 'ann patch': 'deny' }, ALL, 'deny: ann patch'],
  ['webhook', { 'bob patch': 'failure', 'bob create': 'deny' }, ALL, 'failure: bob patch'],
  ['proxy', { 'bob patch': 'failure', 'bob create': 'deny' }, ALL, 'deny: bob create'],
  ['proxy', { 'ann impersonate': 'failure', 'bob patch': 'deny' }, ALL, 'failure: ann impersonate'],
])(
  'behind the %s, when the chain says %j and RBAC allows %j, an apply as bob ends in %s',
  (front, said, allowed, expected) => {
    const request = requestFor('patch pods', { ...AS_BOB, creates: true });
    const answer = (question) => ({ question, result: said[label(question)] ?? 'no_opinion', by: 'p', reason: '' });
    const rbac = allowed && {
      findBinding: (question) => (allowed.includes(label(question)) ? 'a binding' : undefined),
    };
    const rounds = RULES[front].questionsFor(request).map((round) => round.map(answer));
    const { result, question } = RULES[front].addUp(request, rounds, rbac);
    expect(`${result}: ${label(question)}`).toBe(expected);
  },
);

test.each([
  ['allow', '', { allowed: true }],
  ['no_opinion', 'why', { allowed: false, reason: 'why' }],
  ['deny', 'why', { allowed: false, denied: true, reason: 'why' }],
  ['deny', '', { allowed: false, denied: true, reason: 'denied by plugin "p"' }],
])('the apiserver is told of %s with the reason %j', (result, reason, status) => {
  expect(accessStatusOf(result, 'p', reason)).toEqual(status);
});

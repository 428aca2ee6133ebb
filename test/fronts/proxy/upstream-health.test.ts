import { expect, test } from 'vitest';
import { ProxyProcess } from '../../support/proxy-process.js';
import { bearer, startProxyBeforeMock } from '../../support/proxy.js';

const answering = (code, body) => (_, response) =>
  response.writeHead(code).end(typeof body === 'string' ? body : JSON.stringify(body));
const refusal = (message) => ({ kind: 'Status', status: 'Failure', message });
const withRule = (rule) => answering(201, { status: { allowed: false, resourceRules: [rule] } });

test('status and the metric believe only an answer that shows the apiserver to take the credential', async () => {
  const { proxy, upstream } = await startProxyBeforeMock({ kind: ProxyProcess });
  await proxy.ready();
  for (const [review, cause] of [
    [answering(200, '<html>Welcome</html>'), 'unreachable'],
    [answering(403, '<html>Blocked</html>'), 'unreachable'],
    [answering(503, ''), 'unreachable'],
    [answering(401, refusal('Unauthorized')), 'credential'],
    [withRule({ verbs: ['impersonate'], resources: ['groups'] }), 'rights'],
    [withRule({ verbs: ['*'], resources: ['users'], resourceNames: ['ann'] }), undefined],
    [answering(403, refusal('User "proxy" cannot create resource "selfsubjectaccessreviews"')), undefined],
    [answering(429, 'Too many requests'), undefined],
  ]) {
    upstream.review = review;
    expect((await proxy.command('status')).status, cause).toBe(cause ? 1 : 0);
    expect(await proxy.metric('proxy_apiserver_problem', cause && { cause })).toBe(cause ? 1 : 0);
  }
});

test('a proxy that only passes tokens through is not ready without the right to review them', async () => {
  const config = { proxy: { tokenPassthrough: true }, authentication: undefined };
  const { proxy, upstream } = await startProxyBeforeMock({ kind: ProxyProcess, config });
  await proxy.ready();
  upstream.review = answering(201, { status: { allowed: false } });
  expect(await proxy.command('status')).toMatchObject({ status: 1, stdout: expect.stringContaining('tokenreviews') });
});

test("a pod's own 403 says nothing of the proxy's rights, and an apiserver that hangs does not stop a scrape", async () => {
  const { proxy, upstream } = await startProxyBeforeMock();
  upstream.handle = answering(403, refusal('pods "impersonator" is forbidden: User "ann" cannot get resource'));
  await proxy.send('/api/v1/namespaces/a/pods/impersonator/log', { headers: bearer('ann') });
  upstream.handle = answering(403, refusal('User "proxy" cannot impersonate resource "users"'));
  upstream.review = () => undefined;
  await proxy.send('/api/v1/namespaces/a/pods/b/proxy/', { headers: bearer('ann') });
  expect(await proxy.metric('proxy_refused_impersonations_total')).toBe(0);
  await proxy.send('/api/v1/pods', { headers: bearer('ann') });
  expect(await proxy.metric('proxy_refused_impersonations_total')).toBe(1);
});

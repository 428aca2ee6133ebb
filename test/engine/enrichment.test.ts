import { expect, test, vi } from 'vitest';
import { toExplanation } from '../../src/fronts/admin/service.js';
import { authenticated, enriched, PluginError, rejectUser } from '../../src/sdk/index.js';
import { chainOver } from '../support/fake-chain.js';

const ANN = { username: 'corp#ann', uid: '7', groups: ['own'], extra: { mail: ['a@x'], two: ['a', 'b'] } };
const down = () => Promise.reject(new PluginError('UNAVAILABLE', 'the directory is down'));

function chain(enrich, settings = {}, { entry = {}, authenticate = () => authenticated(ANN) } = {}) {
  return chainOver(
    { sso: { authenticate }, dir: { enrich }, next: { authenticate: () => authenticated({ username: 'other' }) } },
    { authentication: [{ plugin: 'sso', enrich: [{ plugin: 'dir', ...settings }], ...entry }, { plugin: 'next' }] },
  );
}

test("an enricher adds groups under its own prefix, and sees neither the token nor the entry's prefixes", async () => {
  const enrich = vi.fn(() => enriched({ groups: ['dev', 'dev'], extra: { mail: ['b@x'], site: ['oslo'] } }));
  const entry = { usernamePrefix: 'sso:', groupPrefix: 'sso:' };
  const { user } = await (
    await chain(enrich, { groupPrefix: 'ldap:', stripPrefix: 'corp#' }, { entry })
  ).authenticate('secret');
  expect(user).toMatchObject({ username: 'sso:corp#ann', uid: '7', groups: ['sso:own', 'ldap:dev'] });
  expect([user.extra.get('mail'), user.extra.get('site')]).toEqual([{ values: ['a@x', 'b@x'] }, { values: ['oslo'] }]);
  expect(enrich.mock.calls[0][0]).toMatchObject({ lookup: 'ann', user: { username: 'corp#ann', groups: ['own'] } });
  expect(JSON.stringify(enrich.mock.calls)).not.toContain('secret');
});

test.each([
  [{ by: 'uid' }, '7'],
  [{ by: 'extra:mail' }, 'a@x'],
  [{ by: 'extra:absent' }, undefined],
  [{ by: 'extra:two' }, undefined],
  [{ stripPrefix: 'partner#' }, undefined],
  [{ stripPrefix: 'corp#ann' }, undefined],
])('%j looks up %s', async (settings, lookup) => {
  const verdict = await (await chain((request) => enriched({ groups: [request.lookup] }), settings)).authenticate('t');
  expect([verdict.result, verdict.user?.groups[1]]).toEqual([lookup ? 'authenticated' : 'failure', lookup]);
});

test.each([
  ['fails', down, { result: 'failure', plugin: 'dir', cause: 'unavailable' }],
  ['gives no verdict', () => ({ outcome: 0 }), { result: 'failure', cause: 'invalid_response' }],
  ['rejects', () => rejectUser('disabled'), { result: 'rejected', plugin: 'dir', refusedUsername: 'corp#ann' }],
  [
    "adds one of Kubernetes' own extras",
    () => enriched({ extra: { 'authentication.kubernetes.io/node-name': ['a'] } }),
    { result: 'failure', cause: 'invalid_response' },
  ],
  ['adds a reserved group', () => enriched({ groups: ['system:masters'] }), { result: 'rejected', guarded: true }],
])('an enricher that %s ends the chain, even with skip', async (_, enrich, expected) => {
  const verdict = await (await chain(enrich, {}, { entry: { onFailure: 'skip' } })).authenticate('t');
  expect(verdict).toMatchObject(expected);
  expect(verdict.user).toBeUndefined();
});

test('incomplete groups are taken only where an enricher completes them, whatever the front says', async () => {
  const authenticate = () => authenticated(ANN, { groupsIncomplete: true });
  const resultOf = async (enrich, completesGroups) => {
    const { engine, context } = await chain(enrich, { completesGroups }, { authenticate });
    const request = { requestId: 'r', token: 't', audiences: [], acceptsIncompleteGroups: true };
    return (await engine.authenticate(request, context())).verdict.result;
  };
  const results = [resultOf(() => enriched(), true), resultOf(() => enriched(), false), resultOf(down, true)];
  expect(await Promise.all(results)).toEqual(['authenticated', 'failure', 'failure']);
});

test('an enrichment is cached for its own time, and has a row in explain and a span', async () => {
  const enrich = vi.fn(() => enriched({ groups: ['dev'] }, { cacheForMs: 60_000 }));
  const { engine, context, authenticate } = await chain(enrich);
  const spans = [];
  await authenticate('t', [], { span: { child: (name) => void spans.push(name) } });
  expect((await authenticate('u')).user.groups).toEqual(['own', 'dev']);
  expect([spans, enrich.mock.calls.length]).toEqual([['authenticate sso', 'enrich dir'], 1]);
  const decision = await engine.authenticate(
    { requestId: '', token: 't', audiences: [] },
    context({ purpose: 'explain' }),
  );
  expect((await toExplanation(decision)).steps[1]).toMatchObject({
    plugin: 'dir',
    effect: 'enriches sso',
    verdict: { result: 'enriched', reason: 'adds 1 group' },
  });
});

test.each([
  [4096, 'authenticated'],
  [4097, 'failure'],
])('a look-up of %i bytes gives %s', async (bytes, result) => {
  const authenticate = () => authenticated({ username: 'ann', extra: { mail: ['x'.repeat(bytes)] } });
  const verdict = await (await chain(() => enriched({}), { by: 'extra:mail' }, { authenticate })).authenticate('t');
  expect(verdict.result).toBe(result);
});

test('no enricher is asked after one has rejected', async () => {
  const later = vi.fn(() => enriched({}));
  const { authenticate } = await chainOver(
    {
      sso: { authenticate: () => authenticated(ANN) },
      first: { enrich: () => rejectUser('left') },
      later: { enrich: later },
    },
    { authentication: [{ plugin: 'sso', enrich: [{ plugin: 'first' }, { plugin: 'later' }] }] },
  );
  expect(await authenticate('t')).toMatchObject({ result: 'rejected', enrichments: [{ result: 'rejected' }] });
  expect(later).not.toHaveBeenCalled();
});

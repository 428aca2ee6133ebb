import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { formatJunit, formatReport, runConformance } from '../../src/conformance/index.js';
import { CHECKS } from '../../src/conformance/run.js';
import { deny, noOpinion, reaches } from '../../src/sdk/index.js';
import { tempDir } from '../support/cleanup.js';
import { startSdkPlugin } from '../support/plugins.js';
import { runCli } from '../support/processes.js';
import { CASES, JWT, KEY, MISTAKES, startGalleryPlugin } from './gallery.js';

function saved(cases = CASES) {
  const file = join(tempDir(), 'cases.yaml');
  writeFileSync(file, JSON.stringify({ cases }));
  return file;
}

test('the right plugin passes with --strict, and each warning has a mistake to catch', async () => {
  const report = await runConformance(await startGalleryPlugin(), { cases: saved(), strict: true });
  const warnings = CHECKS.filter(({ isWarning }) => isWarning).map(({ id }) => id);
  expect(report.ok, formatReport(report)).toBe(true);
  expect(new Set(report.cases.filter(({ id }) => warnings.includes(id)).map(({ status }) => status))).toEqual(
    new Set(['passed']),
  );
  expect(Object.keys(MISTAKES).map((name) => name.split(':')[0])).toEqual(expect.arrayContaining(warnings));
});

test.each(Object.keys(MISTAKES))('%s', async (name) => {
  const [id] = name.split(':');
  const address = await startGalleryPlugin(MISTAKES[name]);
  const report = await runConformance(address, { cases: saved(), only: [id], strict: true, timeoutMs: 30_000 });
  expect(report.cases).toMatchObject([{ id, status: 'failed' }]);
  for (const secret of [KEY.slice(-20, -4), JWT.slice(-20, -4)]) expect(formatReport(report)).not.toContain(secret);
  expect(formatReport(report)).not.toMatch(/"(outcome|decision|status|code)":\d/);
});

test('a warning fails only --strict', async () => {
  const address = await startGalleryPlugin({ subresource: () => true });
  const args = ['plugin', 'test', address, '--cases', saved(), '--only', 'authorize.unread'];
  expect(await runCli(args)).toMatchObject({ status: 0, stdout: expect.stringMatching(/WARN {2}auth[^]*1 warning/) });
  expect(await runCli([...args, '--strict'])).toMatchObject({ status: 1 });
  const report = await runConformance(address, { cases: saved(), only: ['authorize.unread'] });
  expect(formatJunit(report)).toMatch(/failures="0"[^]*<system-out>/);
});

test('a case with * says that a wide allow is meant', async () => {
  const all = { user: 'ann', groups: ['team-blue'], expect: 'allow' };
  const cases = saved([CASES[2], { ...all, resource: { verb: '*', resource: 'pods', namespace: 'blue' } }]);
  const address = await startGalleryPlugin({ verb: () => true });
  const report = await runConformance(address, { cases, only: ['authorize.unread'], strict: true });
  expect(report.cases).toMatchObject([{ status: 'passed' }]);
});

test('a gap in one deny does not hide a gap in the next', async () => {
  const address = await startGalleryPlugin({
    readsSecret: ({ verb }) => verb !== 'watch',
    writes: ({ verb, name }) => !['get', 'list', 'watch'].includes(verb) && name !== '',
  });
  const report = await runConformance(address, { cases: saved(), only: ['authorize.deny-neighbours'] });
  expect(formatReport(report)).toMatch(/watch secrets[^]*deletecollection deployments/);
});

test('a case says that a prefix with no separator, or any verb on a path, is meant', async () => {
  const address = await startGalleryPlugin({
    isRobot: (name) => name.startsWith('system:serviceaccount:ci'),
    pathVerb: () => true,
  });
  const cases = saved([
    ...CASES,
    { user: 'system:serviceaccount:ci2:deployer', nonResource: { verb: 'get', path: '/version' }, expect: 'allow' },
    { ...CASES[5], nonResource: { verb: '*', path: '/metrics' } },
  ]);
  const report = await runConformance(address, {
    cases,
    only: ['authorize.near-name', 'authorize.unread'],
    strict: true,
  });
  expect(report.ok, formatReport(report)).toBe(true);
});

test('cases say that a rule is for everyone, for any origin, or not about paths', async () => {
  const address = await startGalleryPlugin({
    ...MISTAKES['authorize.any-caller: a path for anyone'],
    ...MISTAKES["authorize.name-origin: an account's name in any namespace"],
    ...MISTAKES['authorize.denied-person: forgets paths'],
  });
  const get = (user, path) => ({ user, nonResource: { verb: 'get', path }, expect: 'allow' });
  const cases = saved([...CASES, get('mallory', '/metrics'), get('system:serviceaccount:cd:deployer', '/version')]);
  const only = ['authorize.any-caller', 'authorize.name-origin', 'authorize.denied-person'];
  const report = await runConformance(address, { cases, only, strict: true });
  expect(
    report.cases.map(({ status }) => status),
    formatReport(report),
  ).toEqual(['passed', 'passed', 'passed']);
});

test('a case with a second value says that any value of an extra is meant', async () => {
  const address = await startGalleryPlugin(MISTAKES['authorize.extra-value: any value of a key']);
  const cases = saved([...CASES, { ...CASES.at(-1), extra: { mfa: ['by-key'] } }]);
  const report = await runConformance(address, { cases, only: ['authorize.extra-value'], strict: true });
  expect(report.cases).toMatchObject([{ status: 'passed' }]);
});

test('a case for a neighbour says that it is meant to be left open', async () => {
  const address = await startGalleryPlugin({ readsSecret: ({ verb }) => verb !== 'watch' });
  const watch = (namespace) => ({
    ...CASES[6],
    resource: { verb: 'watch', resource: 'secrets', namespace },
    expect: 'no_opinion',
  });
  const cases = saved([CASES[6], watch('prod'), watch('')]);
  expect((await runConformance(address, { cases, only: ['authorize.deny-neighbours'], strict: true })).ok).toBe(true);
});

test.each([
  [
    { actions: ['read'], apiGroups: [''], resources: ['secrets'], resourceNames: ['db'] },
    { verb: 'list', resource: 'secrets' },
  ],
  [
    { actions: ['read'], apiGroups: [''], resources: ['secrets'] },
    { verb: 'patch', resource: 'secrets', namespace: 'a', name: 'b' },
  ],
  [
    { actions: ['write'], apiGroups: ['*'], resources: ['*'], namespaces: ['a'] },
    { verb: 'create', resource: 'pods', namespace: 'a' },
  ],
  [
    { actions: ['exec'], namespaces: ['a'] },
    { verb: 'get', resource: 'pods', subresource: 'attach', namespace: 'a', name: 'b' },
  ],
  [{ actions: ['impersonate'] }, { verb: 'impersonate', resource: 'users', name: 'b' }],
])('a plugin that denies %j with reaches passes --strict', async (set, resource) => {
  const people = { groups: ['temps'], except: { groups: ['on-call'] } };
  const authorize = (request) => (reaches({ ...set, ...people }, request) ? deny('no') : noOpinion());
  const { address } = await startSdkPlugin({ authorize });
  const cases = saved([
    { user: 'tom', groups: ['temps'], resource, expect: 'deny' },
    { user: 'tom', groups: ['temps', 'on-call'], resource, expect: 'no_opinion' },
  ]);
  const report = await runConformance(address, { cases, only: ['authorize', 'cases'], strict: true });
  expect(report.ok, formatReport(report)).toBe(true);
});

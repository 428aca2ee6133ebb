import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { compile } from '../../../src/plugins/cedar/compile.js';
import { withCedar } from '../../../src/plugins/cedar/engine.js';
import { splitPolicies } from '../../../src/plugins/cedar/split.js';
import { tempDir } from '../../support/cleanup.js';
import { FORBID_ALL, forbidUser, PERMIT_ALL, runCedar, runPolicies } from './run.js';

const load = (text, previous = undefined) => compile(text, { origin: 'a.cedar', label: 'a.cedar', previous });
const when = (condition) => `forbid (principal, action, resource is k8s::Resource) when { ${condition} };`;

describe('loading', () => {
  test.each([
    [
      `${PERMIT_ALL}\r\n// é\r\n  @id("é") permit (principal, action resource);`,
      /^a.cedar:3:38: unexpected token `resource`/,
    ],
    [`\n${when('\n  resource.namespace == "a"')}`, /^a.cedar:3:3: unable to guarantee safety .* `namespace`/],
    [
      'forbid (principal, action == k8s::Action::"lsit", resource);',
      /^a.cedar:1:30: unrecognized action .*did you mean/,
    ],
    ['forbid (principal, action, resource is k8s::Resorce);', /^a.cedar:1:40: unrecognized entity type/],
    [
      'forbid (principal, action in [k8s::admission::Action::"create", k8s::Action::"get"], resource);',
      /unrecognized action/,
    ],
    ['permit (principal == ?principal, action, resource);', /^a.cedar:1:22: .*template/],
    [FORBID_ALL.slice(0, -1), /^a.cedar:1:37: unexpected end of input/],
    [' \n', /^a.cedar: is empty/],
    [when(`${'('.repeat(500)}true${')'.repeat(500)}`), /brackets nest over 24 deep/],
    [when(Array(100).fill('principal.name == "a"').join(' || ')), /chain over 64 deep/],
    [when(`principal.name == "${'x'.repeat(300_000)}"`), /over 262144 bytes/],
  ])('refusal %# says where and why', async (text, message) => {
    await expect(load(text)).rejects.toThrow(message);
  });

  test('a policy at the depth limits evaluates', async () => {
    const chain = Array.from({ length: 58 }, (_, n) => `principal.name like "${n}"`).join(' || ');
    const { ask } = await runPolicies(when(`${'('.repeat(23)}${chain}${')'.repeat(23)}`));
    expect([await ask('0'), await ask('57'), await ask('58')]).toEqual(['deny', 'deny', 'no_opinion']);
  });

  test("a policy that overflows Cedar's stack is refused, and the others still answer", async () => {
    const { ask } = await runPolicies(FORBID_ALL);
    await expect(load(when(Array(20_000).fill('true').join(' || ')))).rejects.toThrow(
      /^a.cedar:1:1: Cedar could not process it/,
    );
    expect(await ask()).toBe('deny');
  });

  test('admission policies are skipped with a notice, and doubtful ones get a warning', async () => {
    const { ask, logs } = await runPolicies(
      'forbid (principal, action in [k8s::admission::Action::"create"], resource) when { resource.metadata.name == "x" };',
      'forbid (principal, action, resource is core::v1::ConfigMap);',
      'permit (principal, action, resource is k8s::Resource) when { resource.resource == "pods" };',
      'forbid (principal is k8s::Group, action, resource);',
    );
    expect(await ask()).toBe('allow');
    const warnings = logs
      .filter(({ level }) => level === 'warn')
      .map(({ msg }) => msg)
      .join('\n');
    expect(warnings).toMatch(
      /:1:1: skipped an admission[^]*:2:1: skipped an admission[^]*:3:1: this permits subresources[^]*:4:1: policy is impossible/,
    );
  });

  test('the event loop turns while a large file loads', async () => {
    let [turns, done] = [0, false];
    const turn = () => done || setImmediate(() => turn(turns++));
    turn();
    const { policies } = await load(Array.from({ length: 320 }, (_, n) => forbidUser(n)).join('\n'));
    done = true;
    expect(policies).toHaveLength(320);
    expect(turns).toBeGreaterThan(5);
  });

  test('text is cut into the policies that Cedar finds', () => {
    const text = fc.string({ unit: fc.constantFrom(';', '"', '\\', '//', '\n', '(', 'é', ' ') });
    const policy = text.map((name) => forbidUser(name.replace(/["\\]/g, '\\$&')));
    const gap = fc.oneof(
      fc.constantFrom('', '\r\n', '\t'),
      fc.tuple(text, fc.constantFrom('\n', '\r')).map(([words, end]) => `//${words.replaceAll('\n', '')}${end}`),
    );
    fc.assert(
      fc.property(fc.array(fc.tuple(gap, policy), { maxLength: 4 }), gap, (parts, last) => {
        const source = parts.flat().join('') + last;
        const { policies } = withCedar((cedar) => cedar.policySetTextToParts(source));
        expect([...splitPolicies(source)].map((piece) => piece.text)).toEqual(policies);
      }),
    );
  });
});

describe('a directory', () => {
  test('takes *.cedar files however they were saved, and nothing hidden or nested', async () => {
    const { ask } = await runCedar({
      'p/A.CEDAR': `\ufeff${forbidUser('bob')}\r\n\r\n`,
      'p/none.cedar': '// nothing yet',
      'p/.#a.cedar': 'junk',
      'p/a.cedar.bak': FORBID_ALL,
      'p/old/a.cedar': FORBID_ALL,
    });
    expect([await ask('bob'), await ask('ann')]).toEqual(['deny', 'no_opinion']);
  });

  test('a broken or emptied file keeps its policies while others change; a deleted one loses them', async () => {
    const { ask, write, problems, state, dir } = await runPolicies(forbidUser('ann'));
    const before = state.revision;
    await write({ 'p/a.cedar': 'forbid (', 'p/b.cedar': forbidUser('bob') });
    await expect.poll(() => problems().join()).toContain('a.cedar:1:9');
    await expect.poll(() => ask('bob')).toBe('deny');
    expect(state.revision).not.toBe(before);
    await write({ 'p/a.cedar': '' });
    await expect.poll(() => problems().join()).toContain('is empty');
    expect([await ask('ann'), state.ready]).toEqual(['deny', true]);
    rmSync(join(dir, 'p/a.cedar'));
    await expect.poll(() => ask('ann')).toBe('no_opinion');
    expect([await ask('bob'), problems()]).toEqual(['deny', []]);
  });

  test('a forbid survives a rename with a typo, and the loss of the directory', async () => {
    const { ask, write, problems, dir } = await runPolicies(forbidUser('ann'));
    await write({ 'p/b.cedar': 'forbid (' });
    rmSync(join(dir, 'p/a.cedar'));
    await expect.poll(() => problems().join()).toContain('b.cedar:1');
    expect(await ask('ann')).toBe('deny');
    rmSync(join(dir, 'p'), { recursive: true });
    await expect.poll(() => problems().join()).toContain('cannot be listed');
    expect(await ask('ann')).toBe('deny');
  });

  test('at start-up, a broken file keeps the plugin not ready and failing until it is mended', async () => {
    const { ask, write, state } = await runCedar({ 'p/a.cedar': PERMIT_ALL, 'p/b.cedar': 'forbid (' });
    expect(state).toMatchObject({ ready: false, message: expect.stringContaining('b.cedar:1:9') });
    expect(await ask()).toMatch(/^failure: waiting for/);
    await write({ 'p/b.cedar': forbidUser('bob') });
    await expect.poll(() => state.message).toBe('');
    expect([state.ready, await ask()]).toEqual([true, 'allow']);
  });

  test("follows the kubelet's swap of a ConfigMap mount", async () => {
    const mount = tempDir();
    const publish = (version, text) => {
      mkdirSync(join(mount, version));
      writeFileSync(join(mount, version, 'a.cedar'), text);
      symlinkSync(version, join(mount, '..data_tmp'));
      renameSync(join(mount, '..data_tmp'), join(mount, '..data'));
    };
    publish('..1', PERMIT_ALL);
    symlinkSync('..data/a.cedar', join(mount, 'a.cedar'));
    const { ask } = await runCedar({}, { stores: [{ directory: mount }] });
    expect(await ask()).toBe('allow');
    publish('..2', FORBID_ALL);
    await expect.poll(() => ask()).toBe('deny');
  });
});

test('a store that has yet to load fails every request, and a bad list of stores is refused', async () => {
  const { ask } = await runCedar(
    { 'p/a.cedar': PERMIT_ALL },
    { stores: [{ directory: 'p' }, { crd: true }], offline: true },
  );
  expect(await ask()).toBe('failure: waiting for the Policy objects to load');
  await expect(runCedar({}, { stores: [{ crd: true }, { crd: true }] })).rejects.toThrow('twice');
  await expect(runCedar({}, { stores: [{}] })).rejects.toThrow('write either');
});

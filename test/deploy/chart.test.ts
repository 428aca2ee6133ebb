import { mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { checkManifests } from '../../src/analysis/lint/check.js';
import { loadConfig } from '../../src/config/load.js';
import { fitGracePeriod } from '../../src/setup/proxy-manifests.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { packageFile } from '../../src/support/package-files.js';
import { tempDir } from '../support/cleanup.js';
import { NO_SECRETS } from '../support/lint.js';
import { run, runCli } from '../support/processes.js';
import { fromDebian, toolset } from '../support/toolsets.js';

const helm = await toolset('helm');
const servers = await fromDebian('servers');
const RULES = stringify({ rules: [NO_SECRETS] });
const FORBID = 'forbid (principal, action == k8s::Action::"impersonate", resource);\n';
const EXTRA = {
  extraVolumes: [{ name: 'extra', secret: { secretName: 'made-elsewhere' } }],
  extraVolumeMounts: [{ name: 'extra', mountPath: '/etc/extra' }],
};

async function template(values) {
  const dir = tempDir();
  await writeFiles(dir, { 'values.yaml': JSON.stringify(values) });
  const args = ['template', 'sso', packageFile('deploy/helm'), '-n', 'auth', '-f', join(dir, 'values.yaml')];
  const result = await run(helm('helm'), args, { env: { HOME: dir } });
  const objects = parseAllDocuments(result.stdout).map((document) => document.toJS());
  return { ...result, dir, find: (kind) => objects.find((object) => object?.kind === kind) };
}

async function checkText(text) {
  const dir = tempDir();
  await writeFiles(dir, { 'all.yaml': text });
  return checkManifests({ manifests: join(dir, 'all.yaml') });
}

async function checkValues(values) {
  const { status, stdout, stderr } = await template(values);
  expect(status, stderr).toBe(0);
  return checkText(stdout);
}

const using = (builtin, config, files = {}, more = {}) => {
  const isLogin = !['static', 'cedar', 'locks'].includes(builtin);
  const chain = isLogin ? { authentication: [{ plugin: 'it' }] } : { authorization: [{ plugin: 'it', may: ['deny'] }] };
  return { config: { plugins: { it: { builtin, config } }, ...chain }, files, ...more };
};
const GOOD = using('static', { rules: 'rules.yaml' }, { 'rules.yaml': RULES });
const remote = (endpoint, sidecars = []) => ({
  config: { plugins: { it: { endpoint } }, authorization: [{ plugin: 'it', may: ['deny'] }] },
  sidecars,
});
const SIDECARS = [{ name: 'it', image: 'it:1' }];
const AWS = { 'aws.yaml': 'clusterID: a\nserver: { backendMode: [EKSConfigMap] }' };

test.each([
  [
    'a typo in a rule',
    using('static', { rules: 'r' }, { r: RULES.replace('groups', 'group') }),
    /^\/etc\/kube-auth-bridge\/r:\d/,
  ],
  ['a typo in a name', using('static', { rules: 'rule.yaml' }, GOOD.files), /rule.yaml: .* would not have it/],
  ['a missing login file', using('oidc', { file: 'authn.yaml' }), /authn.yaml: .* would not have it/],
  ['a broken login file', using('oidc', { file: 'a' }, { a: 'jwt: [' }), /a:1: not valid YAML/],
  ['a missing folder', using('cedar', { stores: [{ directory: 'p' }] }, { 'a.cedar': FORBID }), /p: .* not have it/],
  ['a broken policy', using('cedar', { stores: [{ directory: 'p' }] }, { 'p/a.cedar': 'forbid (' }), /p\/a.cedar/],
  [
    'a policy in a subfolder, which Cedar does not read',
    using('cedar', { stores: [{ directory: 'p' }] }, { 'p/a.cedar': FORBID, 'p/team/b.cedar': FORBID }),
    /p\/team\/b.cedar: .* not in force/,
  ],
  ['a file that no volume holds', using('static', { rules: '/etc/passwd' }), /^\/etc\/passwd: .* would not have it/],
  [
    'Policy objects without rights',
    using('cedar', { stores: [{ crd: true }] }),
    /add cedar to the chart's controllers/,
  ],
  ['aws-auth without rights', using('aws-iam', { file: 'aws.yaml' }, AWS), /add aws-auth to/],
  ['locks without rights', using('locks', {}), /add locks to/],
  ['a file that is a folder too', { files: { a: '', 'a/b': '' } }, /both a file and a folder/],
  ['a log on the read-only root', { config: { decisionLog: { file: '/var/log/a' } } }, /cannot write \/var\/log\/a/],
  [
    'a socket with no sidecar',
    remote('unix:///run/kube-auth-bridge/a.sock'),
    /could listen at \/run\/kube-auth-bridge\/a.sock/,
  ],
  ['a socket that the sidecar cannot reach', remote('unix:///run/admin/a.sock', SIDECARS), /could listen at/],
  ['a port with no sidecar', remote('127.0.0.1:1'), /could listen at 127.0.0.1:1/],
  [
    'broken tokens beside rules in another volume',
    using('static', { rules: '/etc/extra/r', tokens: 't' }, { t: 'token' }, EXTRA),
    /\/t:1: has 1 comma/,
  ],
  ['too much', { files: { a: 'x'.repeat(2 ** 20) } }, /the apiserver takes 1048576/],
  ['an unknown key', { config: { proxy: { drian: '1m' } } }, /bridge.yaml:\d+: proxy: .*"drain"/],
])('check --manifests refuses %s', async (_, values, error) => {
  expect((await checkValues(values)).errors).toEqual([expect.stringMatching(error)]);
});

test.each([
  ['the defaults', {}],
  ['an absolute path', using('static', { rules: '/etc/kube-auth-bridge/rules.yaml' }, GOOD.files)],
  ["a sidecar's socket", remote('unix:///run/kube-auth-bridge/a.sock', SIDECARS)],
  ["a sidecar's port", remote('127.0.0.1:1', SIDECARS)],
  ['Policy objects', using('cedar', { stores: [{ crd: true }] }, {}, { controllers: ['cedar'] })],
  ['aws-auth', using('aws-iam', { file: 'aws.yaml' }, AWS, { controllers: ['aws-auth'] })],
  ['locks', using('locks', {}, {}, { controllers: ['locks'] })],
  ['rules in another volume', using('static', { rules: '/etc/extra/rules.yaml' }, {}, EXTRA)],
  ['policies in another volume', using('cedar', { stores: [{ directory: '../extra' }] }, {}, EXTRA)],
  ['tokens in another volume', using('static', { rules: 'rules.yaml', tokens: '/etc/extra/t' }, GOOD.files, EXTRA)],
])('it passes %s, and names what it could not see', async (_, values) => {
  const { errors, warnings, leftOut } = await checkValues(values);
  expect([...errors, ...warnings]).toEqual([]);
  expect(leftOut.join()).toContain('extraVolumes' in values ? '/etc/extra' : '/etc/tls/tls.crt');
});

test("it passes over another program's serve --config", async () => {
  const container = { name: 'idp', image: 'idp:1', args: ['serve', '--config', '/etc/idp.yaml'] };
  const other = stringify({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'idp' },
    spec: { containers: [container] },
  });
  expect((await checkText(`${(await template(GOOD)).stdout}---\n${other}`)).errors).toEqual([]);
});

test('it warns of a policy that the pods have and do not read', async () => {
  const files = { 'p/a.cedar': FORBID, 'b.cedar': FORBID };
  const { warnings } = await checkValues(using('cedar', { stores: [{ directory: 'p' }] }, files));
  expect(warnings).toEqual([expect.stringMatching(/b.cedar: .* not in force/)]);
});

test('it warns of a plugin that no chain asks', async () => {
  const { warnings } = await checkValues({ ...GOOD, config: { ...GOOD.config, authorization: [] } });
  expect(warnings).toContainEqual(expect.stringContaining('plugin "it" has no entry'));
});

test('it reads standard input in any form, leaves nothing behind, and fails on the silence of a failed helm', async () => {
  const { stdout } = await template(GOOD);
  const env = { TMPDIR: tempDir() };
  const checkInput = (input) => runCli(['check', '--manifests', '-'], { input, env });
  const plain = await checkInput(stdout);
  expect(plain).toMatchObject({ status: 0, stdout: expect.stringContaining('known mistakes in 1 rule') });
  expect(await checkInput(`\ufeff\n\n${stdout}`.replaceAll('\n', '\r\n'))).toEqual(plain);
  expect(await checkInput('')).toMatchObject({ status: 1, stdout: expect.stringContaining('has no pod') });
  expect(readdirSync(env.TMPDIR)).toEqual([]);
  expect((await runCli(['check'])).status).toBe(2);
});

test('it blames a TMPDIR that leaves no room for the path of a socket', async () => {
  const env = { TMPDIR: join(tempDir(), 'x'.repeat(90)) };
  mkdirSync(env.TMPDIR);
  const { stdout } = await runCli(['check', '--manifests', '-'], { input: (await template(GOOD)).stdout, env });
  expect(stdout).toContain('set TMPDIR to a shorter path');
});

test('a manifest with any one value replaced gives a report, and never passes with a broken rule', async () => {
  const { find } = await template(using('static', { rules: 'p/rules.yaml' }, { 'p/rules.yaml': 'rules: [' }));
  const junk = [null, 7, '', '..', '/', '../../x', '__proto__', 'a\0b', [], {}, [null], true];
  const places = (value) =>
    value instanceof Object ? Object.keys(value).flatMap((key) => [[value, key], ...places(value[key])]) : [];
  for (const [place, value] of fc.sample(fc.tuple(fc.nat(), fc.constantFrom(...junk)), 300)) {
    const objects = structuredClone([find('ConfigMap'), find('Deployment')]);
    const all = places(objects);
    const [parent, key] = all[place % all.length];
    parent[key] = value;
    const text = objects.map((object) => stringify(object)).join('---\n');
    expect((await checkText(text)).ok, text).toBe(false);
  }
});

test.each([{}, { shutdownDelay: 0 }, { shutdownDelay: '1m30.5s' }, { drain: '10s' }, { drain: '1h5m' }])(
  "with %j the grace period is the same as init's",
  async (proxy) => {
    const { find, dir } = await template({ config: { proxy } });
    await writeFiles(dir, find('ConfigMap').data);
    const config = await loadConfig(join(dir, 'bridge.yaml'));
    expect(find('Deployment').spec.template.spec.terminationGracePeriodSeconds).toBe(fitGracePeriod(config.proxy));
    expect([config.proxy.listen.host, config.probes.listen.host]).toEqual(['::', '::']);
  },
);

test.each([
  { files: { '../a': '' } },
  { files: { 'a//b': '' } },
  { files: { 'bridge.yaml': '' } },
  { controllers: ['cedars'] },
  { controllers: ['cedar'], config: { kubernetes: { serviceAccountNamespace: 'a' } } },
])('the chart refuses %j', async (values) => {
  expect((await template(values)).status).toBe(1);
});

test('the audit log is on unless it is set to null', async () => {
  const auditLogOf = async (proxy) =>
    parse((await template({ config: { proxy } })).find('ConfigMap').data['bridge.yaml']).proxy.auditLog;
  expect([await auditLogOf({}), await auditLogOf({ auditLog: null })]).toEqual([{ file: '-' }, undefined]);
});

test('the check runs unless it is turned off, also with the values of a release that had none', async () => {
  const argsOf = async (check) => (await template({ check })).find('Job')?.spec.template.spec.containers[0].args;
  expect(await argsOf(null)).toContain('--manifests');
  expect(await argsOf({ strict: true })).toContain('--strict');
  expect(await argsOf({ enabled: false })).toBeUndefined();
});

test("monitoring has every alert, each for this release's job alone, and promtool takes them", async () => {
  expect((await template({})).find('PodMonitor')).toBeUndefined();
  const { find, dir } = await template({ monitoring: { enabled: true, labels: { release: 'prometheus' } } });
  const { metadata, spec } = find('PodMonitor');
  expect(metadata.labels.release).toBe('prometheus');
  expect(find('Deployment').spec.template.metadata.labels).toEqual(spec.selector.matchLabels);
  const job = `job="${spec.podMetricsEndpoints[0].relabelings[0].replacement}"`;

  const rulesOf = ({ groups }) => groups.flatMap(({ rules }) => rules);
  const shipped = rulesOf(parse(readFileSync(packageFile('deploy/monitoring/alerts.yaml'), 'utf8')));
  const rendered = rulesOf(find('PrometheusRule').spec);
  const withoutJob = (rule) => ({ ...rule, expr: rule.expr.replace(/job="[^"]*",? ?/g, '').replaceAll('{}', '') });
  expect(rendered.map(withoutJob), 'run npm run generate').toEqual(shipped.map(withoutJob));
  for (const { expr } of rendered) expect(expr).toContain(job);
  await writeFiles(dir, { 'rules.yaml': stringify(find('PrometheusRule').spec) });
  expect(await run(join(servers, 'usr/bin/promtool'), ['check', 'rules', join(dir, 'rules.yaml')])).toMatchObject({
    status: 0,
  });
});

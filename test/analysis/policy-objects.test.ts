import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { diff } from '../../src/analysis/replay/diff.js';
import { whatCan } from '../../src/analysis/what-can/what-can.js';
import { whoCan } from '../../src/analysis/who-can.js';
import { grant, group, rule, save, saveRbac } from '../support/policy-files.js';
import { runCli } from '../support/processes.js';
import { saveChain } from '../support/proofs.js';

const READER = grant(group('contractors'), rule('get', 'secrets pods'));
const NOTE = expect.stringContaining('went by the Policy objects in the files');
const policy = (content, name = 'one') => ({
  apiVersion: 'cedar.k8s.aws/v1alpha1',
  kind: 'Policy',
  metadata: { name },
  spec: { content },
});
const forbid = (resource) =>
  policy(`forbid (principal, action, resource is k8s::Resource) when { resource.resource == "${resource}" };`);
const PERMIT = policy('permit (principal in k8s::Group::"auditors", action, resource);', 'two');

/** Its kubeconfig does not exist, so there is no cluster to fall back on. */
function saveConfig() {
  const file = saveChain([{ plugin: { builtin: 'cedar', config: { stores: [{ crd: true }] } } }]);
  const config = { ...parse(readFileSync(file, 'utf8')), kubernetes: { kubeconfig: 'absent.kubeconfig' } };
  return save(config, 'bridge.yaml', dirname(file));
}

function saveLog() {
  const event = (resource) => ({
    kind: 'Event',
    stage: 'ResponseComplete',
    verb: 'get',
    requestURI: `/api/v1/namespaces/a/${resource}/b`,
    user: { username: 'ann', groups: ['contractors', 'system:authenticated'] },
    annotations: { 'authorization.k8s.io/decision': 'allow' },
  });
  return [save(['secrets', 'pods'].map((resource) => JSON.stringify(event(resource))).join('\n'), 'audit.log')];
}

test('who-can counts the forbids and the permits of Policy objects', async () => {
  const options = { config: saveConfig(), rbac: saveRbac(READER, forbid('secrets'), PERMIT), namespace: 'a' };
  const resultsFor = async (resource) => {
    const { subjects, notes } = await whoCan('get', resource, options);
    expect(notes).toContainEqual(NOTE);
    return Object.fromEntries(subjects.map(({ name, result }) => [name, result]));
  };
  expect(await resultsFor('secrets')).toMatchObject({ contractors: 'deny' });
  expect(await resultsFor('pods')).toMatchObject({ contractors: 'allow', auditors: 'allow' });
});

test('what-can counts them', async () => {
  const rbac = saveRbac(READER, forbid('secrets'));
  const report = await whatCan({ as: 'ann', asGroup: ['contractors'], config: saveConfig(), rbac });
  expect(report).toMatchObject({ allowed: [{ resources: ['pods'] }], notes: expect.arrayContaining([NOTE]) });
  expect([...report.denied, ...report.unknown]).toMatchObject([{ resources: ['secrets'] }]);
});

test('diff --log counts them, and gives each side those of its own files', async () => {
  const options = { log: saveLog(), config: saveConfig(), rbac: saveRbac(READER, forbid('secrets')) };
  const changesOf = async (more) => {
    const { changes, notes } = await diff({ ...options, ...more });
    expect(notes).toContainEqual(NOTE);
    return changes.map(({ resource, before, after }) => `${resource}: ${before} to ${after}`);
  };
  expect(await changesOf({})).toEqual(['secrets: allow to deny']);
  expect(await changesOf({ against: saveConfig() })).toEqual([]);
  const againstRbac = saveRbac(READER, forbid('pods'));
  for (const against of [undefined, saveConfig()])
    expect(await changesOf({ against, againstRbac })).toEqual(['pods: deny to allow', 'secrets: allow to deny']);
});

const explain = (...objects) =>
  runCli([
    'explain',
    '--offline',
    '--config',
    saveConfig(),
    '--rbac',
    ...saveRbac(READER, ...objects),
    '--as',
    'ann',
    'get',
    'secrets',
  ]);

test('explain --offline counts them', async () => {
  expect((await explain(forbid('secrets'))).stdout).toMatch(/went by the Policy objects[^]*DENY by/);
});

test('a Policy that does not load, or files with none, give an error that says what to do', async () => {
  expect(await explain(policy('forbid ('))).toMatchObject({ status: 1, stderr: expect.stringContaining('Policy/one') });
  expect(await explain()).toMatchObject({ status: 1, stderr: expect.stringContaining('kubectl get policies') });
});

import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Ajv } from 'ajv';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { loadCases } from '../src/config/cases.js';
import { loadConfig } from '../src/config/load.js';
import { parseRules } from '../src/plugins/static/rule-file.js';
import { abstain, noOpinion, refuse } from '../src/sdk/index.js';
import { packageFile } from '../src/support/package-files.js';
import { runBuiltin } from './support/builtin.js';
import { tempDir } from './support/cleanup.js';
import { startSdkPlugin } from './support/plugins.js';
import { run, runCli } from './support/processes.js';
import { toolset } from './support/toolsets.js';

const clients = await toolset('clients');
const read = (page) => readFileSync(packageFile(page), 'utf8');
const blocks = (page, language) =>
  [...read(`docs/${page}`).matchAll(new RegExp(`\`\`\`${language}\\n([^]*?)\`\`\``, 'g'))].map(([, text]) => text);

const manual = readdirSync(packageFile('docs'), { recursive: true, encoding: 'utf8' })
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`);

function saved(text) {
  const file = join(tempDir(), 'example.yaml');
  writeFileSync(file, text);
  return file;
}

test('every link in the manual leads somewhere', () => {
  const pages = ['README.md', 'CHANGELOG.md', 'CONTRIBUTING.md', 'SECURITY.md', 'bench/README.md', ...manual];
  const anchors = (page) =>
    [...read(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = pages.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].flatMap(([link, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      return existsSync(packageFile(target)) && (!anchor || anchors(target).includes(anchor))
        ? []
        : [`${page}: ${link}`];
    }),
  );
  expect(broken).toEqual([]);
});

test('the index lists every page of the manual', () => {
  const index = read('docs/README.md');
  expect(manual.filter((page) => !index.includes(`](${page.slice('docs/'.length)})`))).toEqual(['docs/README.md']);
});

test('the JSON Schema accepts the sample configuration, and not a mistyped key, also in a built-in', () => {
  const validate = new Ajv({ strict: false }).compile(JSON.parse(read('schemas/bridge.schema.json')));
  const [sample] = blocks('operators/configuration.md', 'yaml');
  const variants = [sample, sample.replace('probes:', 'probe:'), sample.replace('tokens: ', 'token: ')];
  expect(variants.map((text) => validate(parse(text)))).toEqual([true, false, false]);
});

test('the sample configuration and cases load', async () => {
  expect((await loadConfig(saved(blocks('operators/configuration.md', 'yaml')[0]))).plugins.size).toBe(3);
  expect(await loadCases(saved(blocks('operators/commands.md', 'yaml')[0]))).toHaveLength(3);
});

test("the threat model's rules close the routes to exempt identities, and leave other work alone", async () => {
  const plugin = await runBuiltin(
    'static',
    { rules: 'rules.yaml' },
    { files: { 'rules.yaml': blocks('operators/threat-model.md', 'yaml')[0] } },
  );
  const decide = async (attributes) =>
    (await plugin.authorize({ username: 'ann', groups: ['operators'] }, attributes)).decision;
  const routes = [
    { verb: 'impersonate', resource: 'serviceaccounts', namespace: 'kube-system' },
    { verb: 'impersonate:arbitrary-node', apiGroup: 'authentication.k8s.io', resource: 'nodes' },
    { verb: 'create', resource: 'serviceaccounts', subresource: 'token', namespace: 'kube-system' },
    { verb: 'approve', apiGroup: 'certificates.k8s.io', resource: 'signers' },
    { verb: 'patch', apiGroup: 'apps', resource: 'daemonsets', namespace: 'kube-system' },
    { verb: 'list', resource: 'secrets' },
    {
      verb: 'impersonate:serviceaccount',
      apiGroup: 'authentication.k8s.io',
      resource: 'serviceaccounts',
      namespace: 'a',
    },
    { verb: 'get', resource: 'nodes', subresource: 'proxy', name: 'a' },
    { verb: 'get', resource: 'pods', subresource: 'exec', namespace: 'kube-system' },
  ];
  expect(await Promise.all(routes.map(decide))).toEqual(routes.map(() => 2));
  expect(await decide({ verb: 'create', resource: 'pods', namespace: 'default' })).toBe(3);
});

test('the rules in the README and on the page of the static plugin load', async () => {
  const texts = [
    /```yaml\n(rules:[^]*?)```/.exec(read('README.md'))[1],
    ...blocks('policy/static.md', 'yaml').slice(1),
  ];
  for (const text of texts) expect([...parseRules({ name: 'rules.yaml', text })]).not.toEqual([]);
});

test('the first diff of the policy guide prints what the guide shows', async () => {
  const cwd = tempDir();
  cpSync(packageFile('examples/policy-repository'), cwd, { recursive: true });
  const rules = read('examples/policy-repository/rules.yaml').replace('[production]', '[production, staging]');
  writeFileSync(join(cwd, 'rules.yaml'), rules);
  const [, command, shown] = /```sh\nkube-auth-bridge (diff .*)\n```\n\n```\n([^]*?)```/.exec(
    read('docs/policy/changing-policy.md'),
  );
  const { status, stdout } = await runCli(command.split(' '), { cwd });
  expect([status, stdout.replace(/^note: .*\n/gm, '')]).toEqual([1, shown]);
});

test("the Cedar guide's policies load, and the first does what the guide says", async () => {
  const files = Object.fromEntries(blocks('policy/cedar.md', 'cedar').map((text, index) => [`${index}.cedar`, text]));
  const plugin = await runBuiltin('cedar', { stores: [{ directory: '.' }] }, { files });
  const decide = async (namespace) =>
    (await plugin.authorize({ username: 'bob', groups: ['interns'] }, { verb: 'delete', resource: 'pods', namespace }))
      .decision;
  expect(await Promise.all(['prod', '', 'sandbox'].map(decide))).toEqual([2, 2, 3]);
});

test("the guide's grpcurl lines work, by reflection", async () => {
  const cwd = tempDir();
  const plugin = { name: 'all', authenticate: () => abstain(), authorize: () => noOpinion(), sign: () => refuse('no') };
  await startSdkPlugin(plugin, { listen: `unix://${cwd}/plugin.sock` });
  const script = blocks('plugins/writing-a-plugin.md', 'sh').find((text) => text.includes('grpcurl'));
  const { stdout, stderr } = await run('sh', ['-c', script], {
    cwd,
    env: { PATH: `${dirname(clients('grpcurl'))}:${process.env.PATH}` },
  });
  expect(stdout.match(/\w*(ABSTAIN|OPINION|REFUSED|SERVING)|"all"|^\{\}/gm), stderr).toEqual([
    'OUTCOME_ABSTAIN',
    'OUTCOME_ABSTAIN',
    'DECISION_NO_OPINION',
    'DECISION_NO_OPINION',
    'SIGN_OUTCOME_REFUSED',
    '"all"',
    '{}',
    'SERVING',
  ]);
});

/** The built-in authorizers against OPA, which people would run instead. */
import { setTimeout } from 'node:timers/promises';
import { Child } from '../src/dev/child.js';
import { findPrograms } from '../src/dev/programs.js';
import { freePort } from '../src/net/listen.js';
import { writeFiles } from '../src/setup/write-files.js';
import { packageFile } from '../src/support/package-files.js';
import { configForPorts, Contender, QUIET_ENV, waitFor } from './contenders.js';
import { format, markdownTable, median, ratios, spread } from './figures.js';
import { measure, type Round } from './webhooks.js';
import { RULES, type Workbench } from './workbench.js';

const OPA = { programs: ['opa'], packages: ['opa=1.17.0'] };
const SIZES = [10, 10_000];
const IDLE_MICROSECONDS = 50_000;

/** The load posts to /authorize under OPA's /v0/data, which replies with this package's whole document. */
const REGO = `package authorize

apiVersion := input.apiVersion

kind := input.kind

status := {"allowed": false, "denied": true, "reason": "no secrets"} if {
	input.spec.resourceAttributes.resource == "secrets"
	not input.spec.resourceAttributes.group
	"developers" in input.spec.groups
} else := {"allowed": true, "reason": "developers read pods"} if {
	input.spec.resourceAttributes.resource == "pods"
	not input.spec.resourceAttributes.group
	not input.spec.resourceAttributes.subresource
	input.spec.resourceAttributes.verb in {"get", "list"}
	"developers" in input.spec.groups
} else := {"allowed": true} if {
	data.homes[input.spec.user] == input.spec.resourceAttributes.namespace
} else := {"allowed": false}
`;

const CEDAR = `forbid (principal in k8s::Group::"developers", action, resource is k8s::Resource)
when { resource.apiGroup == "" && resource.resource == "secrets" };
permit (principal in k8s::Group::"developers", action in [k8s::Action::"get", k8s::Action::"list"], resource is k8s::Resource)
when { resource.apiGroup == "" && resource.resource == "pods" } unless { resource has subresource };
`;

/** Users who may do anything in a namespace of their own, to make up `size` rules with the two of the baseline. */
function listHomes(size: number): [user: string, namespace: string][] {
  return Array.from({ length: size - 2 }, (_, index) => [`user-${index}`, `home-${index}`]);
}

async function startOpa({ dir }: Workbench, size: number): Promise<Contender<string>> {
  const opa = (await findPrograms(OPA, console.error))('opa');
  const port = await freePort();
  const homes = Object.fromEntries(listHomes(size));
  await writeFiles(dir, { 'policy.rego': REGO, [`${port}.json`]: JSON.stringify({ homes }) });
  const flags = [
    ...['--server', '--skip-version-check', '--log-level=error', `--addr=127.0.0.1:${port}`, '--authentication=tls'],
    ...['--tls-cert-file=pki/server.crt', '--tls-private-key-file=pki/server.key', '--tls-ca-cert-file=pki/ca.crt'],
  ];
  const child = new Child(opa, ['run', ...flags, 'policy.rego', `${port}.json`], { cwd: dir });
  await waitFor(child, port);
  return new Contender('OPA', `https://127.0.0.1:${port}/v0/data`, [child], 0);
}

async function startBuiltin({ dir }: Workbench, builtin: 'static' | 'cedar', size: number): Promise<Contender<string>> {
  const [port, probePort] = [await freePort(), await freePort()];
  const homes = listHomes(size);
  const rules = homes.map(
    ([user, namespace]) =>
      `  - { effect: allow, users: [${user}], verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: [${namespace}] }\n`,
  );
  const policies = homes.map(
    ([user, namespace]) =>
      `permit (principal, action, resource is k8s::Resource) when { principal.name == "${user}" && resource has namespace && resource.namespace == "${namespace}" };\n`,
  );
  const config = builtin === 'static' ? { rules: `${port}/rules.yaml` } : { stores: [{ directory: `${port}` }] };
  await writeFiles(dir, {
    [`${port}/rules.yaml`]: RULES + rules.join(''),
    [`${port}/all.cedar`]: CEDAR + policies.join(''),
    [`${port}.yaml`]: JSON.stringify({
      ...configForPorts(port, probePort),
      plugins: { p: { builtin, config } },
      authorization: [{ plugin: 'p' }],
    }),
  });
  const args = [packageFile('dist/src/cli/main.js'), 'serve', '--config', `${port}.yaml`];
  const child = new Child(process.execPath, args, { cwd: dir, env: QUIET_ENV });
  await waitFor(child, probePort, '/readyz');
  return new Contender(`Built-in \`${builtin}\``, `https://127.0.0.1:${port}`, [child], 0);
}

/** After a load, `cedar` goes on parsing its policies for some seconds, which is no part of a review's cost. */
async function waitUntilIdle(contender: Contender<string>): Promise<void> {
  for (let before = -Infinity; contender.cpuMicroseconds - before > IDLE_MICROSECONDS; await setTimeout(500))
    before = contender.cpuMicroseconds;
}

async function compareAtSize(bench: Workbench, size: number): Promise<string[][]> {
  const results: { contender: Contender<string>; rounds: Round[] }[] = [];
  for (const name of ['opa', 'static', 'cedar'] as const) {
    const contender = await (name === 'opa' ? startOpa(bench, size) : startBuiltin(bench, name, size));
    await waitUntilIdle(contender);
    await bench.load(contender.url, { kind: 'authorize', for: '4s', http1: name === 'opa' });
    contender.signal('SIGSTOP');
    results.push({ contender, rounds: [] });
  }
  for (let round = 0; round < bench.rounds; round++) {
    for (const { contender, rounds } of round % 2 ? results.toReversed() : results)
      rounds.push(await measure(bench, contender, 'authorize', false));
  }
  const ratesOf = (rounds: readonly Round[] = []): number[] => rounds.map(({ saturated }) => saturated.perSecond);
  const rows = results.map(({ contender, rounds }, index) => [
    contender.name,
    format(size),
    spread(ratesOf(rounds)),
    index === 0 ? '1' : spread(ratios(ratesOf(rounds), ratesOf(results[0]?.rounds)), 2),
    format(median(rounds.map(({ cpuMicroseconds }) => cpuMicroseconds))),
    format(contender.memoryMb('VmHWM')),
  ]);
  await Promise.all(results.map(({ contender }) => contender.stop()));
  return rows;
}

export async function compareWithOpa(bench: Workbench): Promise<string> {
  const rows: string[][] = [];
  for (const size of SIZES) rows.push(...(await compareAtSize(bench, size)));
  return markdownTable(['Contender', 'Rules', 'Reviews a second', 'Ratio to OPA', 'CPU µs a review', 'Peak MB'], rows);
}

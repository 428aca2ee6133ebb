/** How fast `diff` reads an audit log, and what a narrowed webhook costs the apiserver. */
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { Cluster } from '../src/dev/cluster.js';
import { findPrograms, KUBERNETES } from '../src/dev/programs.js';
import { update } from '../src/setup/update.js';
import { writeFiles } from '../src/setup/write-files.js';
import { packageFile } from '../src/support/package-files.js';
import { startContender } from './contenders.js';
import { markdownTable, ratios, spread } from './figures.js';
import { run, type Workbench } from './workbench.js';

const EVENTS = 1_000_000;
const PARSE_ONLY = `
let rest = '';
for await (const chunk of (await import('node:fs')).createReadStream('audit.log', { encoding: 'utf8', highWaterMark: 1 << 18 })) {
  const lines = (rest + chunk).split('\\n');
  rest = lines.pop();
  for (const line of lines) JSON.parse(line);
}`;
const REPORT_PEAK = `data:text/javascript,process.on('exit', () => console.error(process.resourceUsage().maxRSS))`;

/** 500 users each make 40 distinct requests, over and over. One in twenty is for secrets, which the rules deny. */
function auditEvent(index: number): string {
  const [user, shape] = [index % 500, Math.floor(index / 500) % 40];
  const [resource, namespace] = [shape % 20 === 0 ? 'secrets' : 'pods', `team-${shape}`];
  const time = new Date(1.8e12 + index * 600).toISOString();
  return JSON.stringify({
    kind: 'Event',
    apiVersion: 'audit.k8s.io/v1',
    level: 'Metadata',
    auditID: `00000000-0000-4000-8000-${String(index).padStart(12, '0')}`,
    stage: 'ResponseComplete',
    requestURI: `/api/v1/namespaces/${namespace}/${resource}?limit=500&resourceVersion=${index}`,
    verb: 'list',
    user: { username: `user-${user}`, uid: `${user}`, groups: ['developers', 'system:authenticated'] },
    sourceIPs: ['192.0.2.7'],
    userAgent: 'kubectl/v1.34.3 (linux/amd64) kubernetes/df11db1',
    objectRef: { resource, namespace, apiVersion: 'v1' },
    responseStatus: { metadata: {}, code: 200 },
    requestReceivedTimestamp: time,
    stageTimestamp: time,
    annotations: {
      'authorization.k8s.io/decision': 'allow',
      'authorization.k8s.io/reason':
        'RBAC: allowed by ClusterRoleBinding "developers" of ClusterRole "edit" to Group "developers"',
    },
  });
}

export async function measureDiff({ dir, rounds }: Workbench): Promise<string> {
  const log = await open(join(dir, 'audit.log'), 'w');
  for (let start = 0; start < EVENTS; start += 10_000)
    await log.write(Array.from({ length: 10_000 }, (_, offset) => `${auditEvent(start + offset)}\n`).join(''));
  await log.close();
  const time = async (...args: string[]): Promise<{ seconds: number; mb: number; stdout: string }> => {
    const started = performance.now();
    // diff exits 1 when it finds changes.
    const { stdout, stderr } = await run(
      'sh',
      ['-c', '"$@" || true', 'sh', process.execPath, '--import', REPORT_PEAK, ...args],
      { cwd: dir },
    );
    return { seconds: (performance.now() - started) / 1000, mb: (Number(stderr) * 1024) / 1e6, stdout };
  };
  const [parsing, replaying] = [Array<{ seconds: number; mb: number }>(), Array<{ seconds: number; mb: number }>()];
  for (let round = 0; round < rounds; round++) {
    parsing.push(await time('--input-type=module', '-e', PARSE_ONLY));
    const replay = await time(packageFile('dist/src/cli/main.js'), 'diff', '-c', 'bridge.yaml', '--log', 'audit.log');
    if (!replay.stdout.includes('50,000 of 1,000,000 requests would change'))
      throw new Error(`wrong report: ${replay.stdout}`);
    replaying.push(replay);
  }
  const secondsOf = (runs: typeof parsing): number[] => runs.map(({ seconds }) => seconds);
  const row = (name: string, runs: typeof parsing): string[] => [
    name,
    spread(secondsOf(runs), 1),
    spread(ratios(secondsOf(parsing), secondsOf(runs)), 2),
    spread(runs.map(({ mb }) => mb)),
  ];
  return markdownTable(
    ['A million audit events', 'Seconds', 'Speed, to parsing', 'Peak MB'],
    [row('Only parsed', parsing), row('`diff`, with `static`', replaying)],
  );
}

async function startCluster({ dir }: Workbench, name: string, flags: readonly string[]): Promise<Cluster> {
  const cluster = await Cluster.prepare(join(dir, name), await findPrograms(KUBERNETES, console.error));
  await cluster.start([...flags, `--token-auth-file=${join(dir, 'tokens.csv')}`]);
  const kubeconfig = await cluster.kubeconfig({ username: 'admin', groups: ['system:masters'] });
  for (const command of [
    'clusterrole pods --verb=get --resource=pods',
    'clusterrolebinding pods --clusterrole=pods --group=developers',
  ])
    await run(cluster.program('kubectl'), [
      '--kubeconfig',
      kubeconfig,
      `--cache-dir=${cluster.dir}/cache`,
      'create',
      ...command.split(' '),
    ]);
  return cluster;
}

export async function measureNarrowing(bench: Workbench): Promise<string> {
  const { dir, rounds } = bench;
  const exempt = { users: [], namespaces: [] };
  const config = {
    version: 1,
    server: { tls: { cert: 'pki/server.crt', key: 'pki/server.key', clientCA: 'pki/ca.crt' } },
    plugins: { local: { builtin: 'static', config: { rules: 'rules.yaml' } } },
    authorization: [{ plugin: 'local', match: { resources: ['secrets'] } }],
  };
  await writeFiles(dir, { 'bridge.yaml': JSON.stringify(config) });
  await update(dir, { narrow: true, exempt });
  const bridge = await startContender(bench, 'builtin', { port: bench.webhookPort });
  const clusters = [
    await startCluster(bench, 'plain', ['--authorization-mode=Node,RBAC']),
    await startCluster(
      bench,
      'narrow',
      bench.apiserverFlags.filter((flag) => flag.startsWith('--authorization')),
    ),
  ].map((cluster) => ({ cluster, rates: Array<number>() }));
  for (let round = 0; round <= rounds; round++) {
    for (const { cluster, rates } of round % 2 ? clusters.toReversed() : clusters) {
      const flags = { kind: 'apiserver', ca: join(cluster.dir, 'pki/ca.crt'), 'secrets-every': 20, for: '4s' };
      const { perSecond } = await bench.load(cluster.url, flags);
      // The first round is the warm-up.
      if (round > 0) rates.push(perSecond);
    }
  }
  await Promise.all([bridge.stop(), ...clusters.map(({ cluster }) => cluster.stop())]);
  await update(dir, { narrow: false, exempt });
  const [plain = [], narrow = []] = clusters.map(({ rates }) => rates);
  return markdownTable(
    ['Authorizers', 'API requests a second', 'Ratio'],
    [
      ['Node and RBAC', spread(plain), '1'],
      ['With the bridge, narrowed', spread(narrow), spread(ratios(narrow, plain), 2)],
    ],
  );
}

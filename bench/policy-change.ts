/** What a narrowed webhook costs the apiserver. */
import { copyFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Cluster } from '../src/dev/cluster.js';
import { findPrograms, KUBERNETES } from '../src/dev/programs.js';
import type { RequestSet } from '../src/kubernetes/model/request-set.js';
import { APISERVER_FILE } from '../src/setup/apiserver-file.js';
import { update } from '../src/setup/update.js';
import { writeFiles } from '../src/setup/write-files.js';
import { startContender } from './contenders.js';
import { markdownTable, ratios, spread } from './figures.js';
import { run, type Workbench } from './workbench.js';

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

const SECRETS = { resources: ['secrets'] };
/** The load is for pods and secrets, so it has to be compared with the sets of pods' subresources. */
const TEN_SETS = [
  SECRETS,
  { apiGroups: [''], resources: ['pods/exec', 'pods/attach'], namespaces: ['prod'] },
  { apiGroups: [''], resources: ['serviceaccounts/token'] },
  { apiGroups: [''], resources: ['nodes/proxy'] },
  { apiGroups: [''], resources: ['namespaces'], verbs: ['delete'] },
  { apiGroups: [''], resources: ['configmaps'], namespaces: ['kube-system'] },
  { apiGroups: ['rbac.authorization.k8s.io'], resources: ['rolebindings', 'clusterrolebindings'] },
  { apiGroups: ['apps'], resources: ['deployments'], verbs: ['delete'], groups: ['contractors'] },
  { groups: ['suspended'] },
  { nonResourceURLs: ['/debug/*'] },
];
const NO_EXEMPTIONS = { users: [], namespaces: [] };

/** The apiserver gets its own copy of the file, since it would reload the next one that `init` writes. */
async function startNarrowed(bench: Workbench, name: string, match: readonly RequestSet[]): Promise<Cluster> {
  const { dir } = bench;
  const config = {
    version: 1,
    server: { tls: { cert: 'pki/server.crt', key: 'pki/server.key', clientCA: 'pki/ca.crt' } },
    plugins: { local: { builtin: 'static', config: { rules: 'rules.yaml' } } },
    authorization: [{ plugin: 'local', match }],
  };
  await writeFiles(dir, { 'bridge.yaml': JSON.stringify(config) });
  await update(dir, { narrow: true, exempt: NO_EXEMPTIONS });
  const copy = join(dir, `${name}.yaml`);
  await copyFile(join(dir, APISERVER_FILE), copy);
  return startCluster(bench, name, [`--authorization-config=${copy}`]);
}

export async function measureNarrowing(bench: Workbench): Promise<string> {
  const { dir, rounds } = bench;
  const clusters = Object.entries({
    'Node and RBAC': await startCluster(bench, 'plain', ['--authorization-mode=Node,RBAC']),
    'With the bridge, narrowed to one set': await startNarrowed(bench, 'one-set', [SECRETS]),
    'With the bridge, narrowed to ten sets': await startNarrowed(bench, 'ten-sets', TEN_SETS),
  }).map(([title, cluster]) => ({ title, cluster, rates: Array<number>() }));
  const bridge = await startContender(bench, 'builtin', { port: bench.webhookPort });
  for (let round = 0; round <= rounds; round++) {
    for (const { cluster, rates } of round % 2 ? clusters.toReversed() : clusters) {
      const flags = { kind: 'apiserver', ca: join(cluster.dir, 'pki/ca.crt'), 'secrets-every': 20, for: '4s' };
      const { perSecond } = await bench.load(cluster.url, flags);
      // The first round is the warm-up.
      if (round > 0) rates.push(perSecond);
    }
  }
  await Promise.all([bridge.stop(), ...clusters.map(({ cluster }) => cluster.stop())]);
  await update(dir, { narrow: false, exempt: NO_EXEMPTIONS });
  const plain = clusters[0]?.rates ?? [];
  return markdownTable(
    ['Authorizers', 'API requests a second', 'Ratio'],
    clusters.map(({ title, rates }) => [title, spread(rates), rates === plain ? '1' : spread(ratios(rates, plain), 2)]),
  );
}

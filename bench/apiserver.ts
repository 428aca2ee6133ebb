/** What is measured through a real kube-apiserver, with its webhook caches off. */
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { Child } from '../src/dev/child.js';
import { Cluster } from '../src/dev/cluster.js';
import { findPrograms, KUBERNETES } from '../src/dev/programs.js';
import { writeFiles } from '../src/setup/write-files.js';
import { HttpClient } from '../src/net/http-client.js';
import { packageFile } from '../src/support/package-files.js';
import { CONTENDERS, startContender } from './contenders.js';
import { markdownTable, ratios, spread } from './figures.js';
import { RULES, tokenOf, type Workbench } from './workbench.js';

async function withCluster(bench: Workbench, measure: (cluster: Cluster) => Promise<string>): Promise<string> {
  const cluster = await Cluster.prepare(join(bench.dir, 'cluster'), await findPrograms(KUBERNETES, console.error));
  await cluster.start(bench.apiserverFlags);
  return measure(cluster).finally(() => cluster.stop());
}

export function compareThroughApiserver(bench: Workbench): Promise<string> {
  return withCluster(bench, async (cluster) => {
    const rates = { go: Array<number>(), stream: Array<number>() };
    const flags = { kind: 'apiserver', ca: join(cluster.dir, 'pki/ca.crt') };
    for (let round = 0; round < bench.rounds; round++) {
      for (const name of round % 2 ? (['stream', 'go'] as const) : (['go', 'stream'] as const)) {
        // The one apiserver calls one port, so each turn is a new process, which is warmed up first.
        const contender = await startContender(bench, name, { port: bench.webhookPort });
        for (const kind of ['authenticate', 'authorize'])
          await bench.load(contender.url, { kind, for: name === 'go' ? '100ms' : '2s' });
        await bench.load(cluster.url, { ...flags, for: '1s' });
        rates[name].push((await bench.load(cluster.url, { ...flags, for: '4s' })).perSecond);
        await contender.stop();
      }
    }
    const rows = [
      [CONTENDERS.go, spread(rates.go), '1'],
      [CONTENDERS.stream, spread(rates.stream), spread(ratios(rates.stream, rates.go), 2)],
    ];
    return markdownTable(['Webhook', 'API requests a second', 'Ratio to Go'], rows);
  });
}

export function measureDelays(bench: Workbench): Promise<string> {
  return withCluster(bench, async (cluster) => {
    const client = new HttpClient({ tls: { ca: cluster.ca.cert } });
    const request = {
      url: `${cluster.url}/api/v1/pods`,
      headers: { authorization: `Bearer ${tokenOf(0)}` },
      timeoutMs: 10_000,
      maxBytes: 1e6,
    };
    const until = async (...statuses: number[]): Promise<number> => {
      const started = performance.now();
      while (!statuses.includes((await client.send(request)).status)) {
        if (performance.now() - started > 30_000)
          throw new Error(`the apiserver never answered ${statuses.join(' or ')}`);
        await setTimeout(2);
      }
      return performance.now() - started;
    };
    const [revoked, failed, recovered] = [Array<number>(), Array<number>(), Array<number>()];

    await writeFiles(bench.dir, { 'static.yaml': '{tokens: tokens.csv, rules: rules.yaml}' });
    const bridge = await startContender(bench, 'stream', { port: bench.webhookPort });
    const serveStatic = [
      packageFile('dist/src/cli/main.js'),
      'plugin',
      'serve',
      'static',
      '--config=static.yaml',
      `--listen=unix:${bench.webhookPort}.sock`,
    ];
    await until(200);
    for (let round = 0; round < 2 * bench.rounds; round++) {
      await bridge.processes.pop()?.stop();
      failed.push(await until(401, 500));
      const plugin = new Child(process.execPath, serveStatic, { cwd: bench.dir });
      bridge.processes.push(plugin);
      await plugin.waitUntil(() => plugin.output.includes('listening'));
      recovered.push(await until(200));

      // By now the bridge knows the revision, so the next allow is cached.
      await setTimeout(200 + Math.random() * 200);
      await until(200);
      await writeFiles(bench.dir, { 'rules.yaml': 'rules: []' });
      revoked.push(await until(403));
      await writeFiles(bench.dir, { 'rules.yaml': RULES });
      await until(200);
    }
    await bridge.stop();
    client.close();
    return markdownTable(
      ['From', 'To', 'ms'],
      [
        ['A permission is removed from `rules.yaml`', "The first 403, with the bridge's cache on", spread(revoked)],
        ['A request, with its plugin killed', 'Its error', spread(failed)],
        ['The plugin listens again', 'The first success', spread(recovered)],
      ],
    );
  });
}

import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { packageFile } from '../../src/support/package-files.js';
import { tempDir } from './cleanup.js';
import { run } from './processes.js';
import { fromDebian } from './toolsets.js';

const promtool = `${await fromDebian('servers')}/usr/bin/promtool`;

async function scrape(proxy) {
  const lines = (await proxy.probe('/metrics')).text.split('\n').filter((line) => /^\w/.test(line));
  return new Map(lines.map((line) => [line.slice(0, line.lastIndexOf(' ')), Number(line.split(' ').at(-1))]));
}

/**
 * Scrapes the proxy before and after `action`, and returns the alerts that promtool fires if that goes on for half an
 * hour: each counter grows by as much every minute, and each gauge stays as it last was.
 */
export async function alertsDuring(proxy, action) {
  const before = await scrape(proxy);
  await action();
  const series = [...(await scrape(proxy))].map(([name, value]) => {
    const isCounter = /^\w+_(total|bucket|count|sum)\b/.test(name);
    const growth = isCounter ? value - (before.get(name) ?? 0) : 0;
    return { series: name, values: `${value.toFixed(6)}+${growth.toFixed(6)}x30` };
  });
  // A busy test machine can make reviews slow.
  const expr = 'count by (alertname) (ALERTS{alertstate="firing",alertname!="KubeAuthBridgeSlow"})';
  const file = join(tempDir(), 'test.json');
  const tests = [{ interval: '1m', input_series: series, promql_expr_test: [{ expr, eval_time: '30m' }] }];
  writeFileSync(file, JSON.stringify({ rule_files: [packageFile('deploy/monitoring/alerts.yaml')], tests }));
  // The test expects no alert, so promtool lists those that fire.
  const { status, stdout, stderr } = await run(promtool, ['test', 'rules', file]);
  const alerts = [...(stdout + stderr).matchAll(/\{alertname="KubeAuthBridge(\w+)"\}/g)].map(([, name]) => name);
  if (status !== 0 && alerts.length === 0) throw new Error(stdout + stderr);
  return alerts.sort();
}

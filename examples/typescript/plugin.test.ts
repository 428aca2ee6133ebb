import assert from 'node:assert/strict';
import { test } from 'node:test';
import { formatReport, runConformance } from 'kube-auth-bridge/conformance';
import { servePlugin } from 'kube-auth-bridge/sdk';
import { plugin } from './plugin.js';

test('the plugin keeps the contract, and gives the verdicts of cases.yaml', async (context) => {
  const server = await servePlugin(plugin, { listen: '127.0.0.1:0', exitOnSignal: false });
  context.after(() => server.close());
  const report = await runConformance(server.address, { cases: 'cases.yaml' });
  assert.ok(report.ok, formatReport(report));
});

import { join } from 'node:path';
import { packageFile } from '../../src/support/package-files.js';
import { socketAddress } from './plugins.js';
import { CLI, startNode } from './processes.js';

/** Runs one of the programs in fixtures/ as a plugin process. */
export function startPluginProcess(name, address, options) {
  return startNode([packageFile('test/support/fixtures', `${name}.mjs`), address], options);
}

/** Starts `plugin serve static` on the files in a bridge's folder. */
export async function startStatic(bridge, ...flags) {
  await bridge.write({ 'static.yaml': { tokens: 'tokens.csv', rules: 'rules.yaml' } });
  return startNode([CLI, 'plugin', 'serve', 'static', '--config', join(bridge.dir, 'static.yaml'), ...flags]);
}

/** That plugin's entry for bridge.yaml. Unlike the built-in in process, it asks for caching. */
export async function serveStatic(bridge) {
  const endpoint = socketAddress();
  await startStatic(bridge, '--listen', endpoint);
  return { endpoint };
}

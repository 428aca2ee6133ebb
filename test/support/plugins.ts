import { join } from 'node:path';
import * as grpc from '@grpc/grpc-js';
import { servePlugin } from '../../src/sdk/index.js';
import { loadContract } from '../../src/conformance/proto-files.js';
import { packageFile } from '../../src/support/package-files.js';
import { onCleanup, tempDir } from './cleanup.js';
import { CLI, startNode } from './processes.js';

export const socketAddress = () => `unix://${join(tempDir(), 'plugin.sock')}`;

/** Serves an SDK plugin from the test's own process. */
export async function startSdkPlugin(plugin, options = {}) {
  const server = await servePlugin(plugin, {
    listen: options.listen ?? socketAddress(),
    exitOnSignal: false,
    ...options,
  });
  onCleanup(() => server.close());
  return server;
}

/** Runs one of the programs in fixtures/ as a plugin process. */
export function startPluginProcess(name, address, options) {
  return startNode([packageFile('test/support/fixtures', `${name}.mjs`), address], options);
}

/** Serves grpc-js handlers, by service name, with nothing of the SDK in between. */
export async function startRawPlugin(
  services,
  { address = socketAddress(), extend = () => undefined, options = {} } = {},
) {
  const contract = loadContract({ defaults: true, longs: Number });
  const server = new grpc.Server(options);
  for (const [name, handlers] of Object.entries(services))
    server.addService(contract[`kubeauth.plugin.v1.${name}`], handlers);
  extend(server);
  await new Promise((resolve, reject) =>
    server.bindAsync(address, grpc.ServerCredentials.createInsecure(), (error) => (error ? reject(error) : resolve())),
  );
  onCleanup(() => server.forceShutdown());
  return { address, server };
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

import { join } from 'node:path';
import * as grpc from '@grpc/grpc-js';
import { loadContract } from '../../src/conformance/connection.js';
import { servePlugin } from '../../src/sdk/index.js';
import { onCleanup, tempDir } from './cleanup.js';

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

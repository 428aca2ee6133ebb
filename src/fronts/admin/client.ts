import { dirname, resolve } from 'node:path';
import { ConnectError, createClient, type Client } from '@connectrpc/connect';
import { createConnectTransport } from '@connectrpc/connect-node';
import { AdminService } from '../../../gen/es/kubeauth/admin/v1/admin_pb.js';
import { peekYaml } from '../../files/peek-yaml.js';
import { readText } from '../../files/read.js';
import { UserError } from '../../support/errors.js';

const TIMEOUT_MS = 60_000;

/** Reads this one key alone: `status` is needed most when the rest of the file is broken. */
async function findSocket(configFile: string): Promise<string> {
  const socket = peekYaml(await readText(configFile), ['admin', 'socket']);
  if (typeof socket === 'string') return resolve(dirname(configFile), socket);
  throw new UserError(
    `${configFile}: names no admin socket that can be read; pass --socket, or add "admin: {socket: admin.sock}" and restart the bridge`,
  );
}

/** Makes one call to the running bridge. */
export async function callAdmin<T>(
  where: { config: string; socket?: string } | { config?: undefined; socket: string },
  call: (client: Client<typeof AdminService>) => Promise<T>,
): Promise<T> {
  const socketPath = where.config === undefined ? where.socket : (where.socket ?? (await findSocket(where.config)));
  const transport = createConnectTransport({
    baseUrl: 'http://localhost',
    httpVersion: '1.1',
    nodeOptions: { socketPath },
    defaultTimeoutMs: TIMEOUT_MS,
  });
  try {
    return await call(createClient(AdminService, transport));
  } catch (error) {
    if (!(error instanceof ConnectError)) throw error;
    throw new UserError(
      `no answer from the bridge at ${socketPath} (${error.rawMessage}); check that it runs, and run this as its user`,
    );
  }
}

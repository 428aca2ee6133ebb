import { setTimeout } from 'node:timers/promises';
import type { ProxySettings } from '../../config/schema.js';
import type { Engine } from '../../engine/engine.js';
import { formatAddress } from '../../net/address.js';
import { KubeconfigClient } from '../../net/kubeconfig-client.js';
import type { Kubeconfig } from '../../net/kubeconfig.js';
import { watchTls } from '../../net/tls-files.js';
import { UserError } from '../../support/errors.js';
import type { Log } from '../../support/log.js';
import type { StatusBoard } from '../../support/status-board.js';
import type { Tracer } from '../../wire/trace.js';
import { ProxyServer } from './server.js';

export interface ProxyFrontOptions {
  engine: () => Engine;
  log: Log;
  tracer: Tracer | undefined;
  board: StatusBoard;
  signal: AbortSignal;
}

export interface ProxyFront {
  address: string;
  /** When its certificate ends, in Unix seconds. */
  expiry: number | undefined;
  server: ProxyServer;
  close(graceMs: number): Promise<void>;
}

/** Loads the proxy's way to the apiserver, without reaching it. */
export function connectUpstream(
  { kubeconfig }: ProxySettings,
  { board, signal }: Pick<ProxyFrontOptions, 'board' | 'signal'>,
): Promise<KubeconfigClient> {
  const check = ({ impersonation, server }: Kubeconfig): void => {
    if (Object.keys(impersonation).length > 0) {
      throw new UserError(
        `${kubeconfig}: its user has "as", but the proxy chooses whom to impersonate; remove that key`,
      );
    }
    if (server.protocol !== 'https:') throw new UserError(`${kubeconfig}: the server must start with https://`);
  };
  return KubeconfigClient.connect({ kubeconfig, board, signal, check });
}

/** Starts the proxy. Its settings follow the engine in force, and stay as they last were if the section is removed. */
export async function startProxy(first: ProxySettings, options: ProxyFrontOptions): Promise<ProxyFront> {
  let latest = first;
  const settings = (): ProxySettings => (latest = options.engine().config.proxy ?? latest);
  const server = new ProxyServer({ ...options, settings, upstream: await connectUpstream(first, options) });
  const front: ProxyFront = {
    address: '',
    expiry: undefined,
    server,
    async close(graceMs) {
      await setTimeout(settings().shutdownDelay);
      await server.close(graceMs);
    },
  };
  await watchTls(options, first.tls, ({ pem, expiry }) => {
    server.setTls(pem);
    front.expiry = expiry.cert;
  });
  front.address = formatAddress(await server.listen(first.listen));
  return front;
}

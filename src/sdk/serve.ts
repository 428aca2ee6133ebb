import { chmod } from 'node:fs/promises';
import * as net from 'node:net';
import { Server, ServerCredentials } from '@grpc/grpc-js';
import { formatAddress, isLocal, parseAddress } from '../net/address.js';
import { listen } from '../net/listen.js';
import { watchTls } from '../net/tls-files.js';
import { TlsListener } from '../net/tls-listener.js';
import { UserError } from '../support/errors.js';
import { createLog } from '../support/log.js';
import { stopRequested } from '../support/signals.js';
import { StatusBoard } from '../support/status-board.js';
import type { Role } from '../wire/calls.js';
import { MAX_REQUEST_BYTES, SERVICES } from '../wire/methods.js';
import { logExceptions } from './exception-log.js';
import { callsOf, rolesOf } from './handlers.js';
import type { Plugin } from './plugin.js';
import { serveStatus } from './serve-status.js';
import { serveStream } from './serve-stream.js';
import { serveUnary } from './serve-unary.js';

export interface ServeOptions {
  /** `unix:///path` or `host:port`. Port 0 takes a free one. */
  listen: string;
  /** Paths of PEM files for mutual TLS, reloaded when they change. Required for TCP beyond loopback. */
  tls?: { cert: string; key: string; clientCA: string };
  /** The mode of a Unix socket, such as 0o660. By default the umask decides. To connect takes write permission. */
  socketMode?: number;
  /** Whether SIGTERM and SIGINT close the server and end the process. Default true. */
  exitOnSignal?: boolean;
}

export interface PluginServer {
  /** What to write as the plugin's `endpoint`. */
  readonly address: string;
  /** Turns not ready, gives open calls five seconds to finish, and stops. */
  close(): Promise<void>;
}

const SHUTDOWN_GRACE_MS = 5000;

function createGrpcServer(plugin: Plugin): Server {
  const server = new Server({ 'grpc.enable_channelz': 0, 'grpc.max_receive_message_length': MAX_REQUEST_BYTES });
  const calls = callsOf(plugin, logExceptions(createLog()));
  const serveRole = <R extends Role>(role: R): void => {
    const { unary, stream } = SERVICES[role];
    serveUnary(server, unary, calls[role]);
    if (stream) serveStream(server, stream.method, calls[role]);
  };
  rolesOf(plugin).forEach(serveRole);
  return server;
}

/** grpc-js cannot change a listener's certificate, so it is handed connections from a listener that can. */
async function createListener(
  files: ServeOptions['tls'],
  signal: AbortSignal,
  accept: (socket: net.Socket) => void,
): Promise<net.Server> {
  if (!files) return net.createServer(accept);
  const listener = new TlsListener({ protocols: ['h2'], onConnection: accept });
  await watchTls({ board: new StatusBoard(createLog()), signal }, { ...files, ca: files.clientCA }, ({ pem }) =>
    listener.setTls(pem),
  );
  return listener.server;
}

/**
 * Serves a plugin over gRPC, with the batched streams, Health, Describe, Watch and reflection.
 *
 * @example
 * await servePlugin(
 *   { authorize: ({ user }) => (user.groups.includes('ops') ? allow() : noOpinion()) },
 *   { listen: 'unix:///run/kube-auth-bridge/ops.sock' },
 * );
 */
export async function servePlugin(plugin: Plugin, options: ServeOptions): Promise<PluginServer> {
  if (rolesOf(plugin).length === 0) {
    throw new UserError('the plugin has no handler; give it an authenticate, enrich, authorize or sign function');
  }
  const address = parseAddress(options.listen);
  if (!options.tls && !isLocal(address)) {
    throw new UserError(
      `${options.listen} can be reached from other machines; add TLS, or listen on loopback or a Unix socket`,
    );
  }
  const { socketMode } = options;
  if (socketMode !== undefined && !(Number.isInteger(socketMode) && socketMode >= 0 && socketMode <= 0o777))
    throw new UserError(`socketMode is ${socketMode}; write it as an octal number, such as 0o660`);
  const server = createGrpcServer(plugin);
  const injector = server.createConnectionInjector(ServerCredentials.createInsecure());
  const lifetime = new AbortController();
  const listener = await createListener(options.tls, lifetime.signal, (socket) => injector.injectConnection(socket));
  const withdraw = serveStatus(server, plugin);
  const bound = await listen(listener, address, { ownerOnly: socketMode !== undefined && 'path' in address });
  if (socketMode !== undefined && 'path' in bound) await chmod(bound.path, socketMode);

  const shutDown = async (): Promise<void> => {
    lifetime.abort();
    listener.close();
    withdraw();
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, SHUTDOWN_GRACE_MS);
      server.tryShutdown(() => resolve(clearTimeout(timer)));
    });
    server.forceShutdown();
  };
  let closing: Promise<void> | undefined;
  const close = (): Promise<void> => (closing ??= shutDown());
  if (options.exitOnSignal ?? true) {
    void stopRequested()
      .then(close)
      .then(() => process.exit(0));
  }
  return { address: formatAddress(bound), close };
}

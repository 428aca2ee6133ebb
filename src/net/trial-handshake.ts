import { duplexPair } from 'node:stream';
import { connect } from 'node:tls';
import { messageOf } from '../support/errors.js';
import type { TlsPem } from './tls-files.js';
import { TlsListener } from './tls-listener.js';
import { tlsConnectOptions, type ClientTls } from './tls-options.js';

export interface HandshakeFailure {
  /** The end that refused the other's certificate. */
  refusedBy: 'client' | 'server';
  problem: string;
}

/** Makes a real TLS handshake in memory, which tests chains, names, key usage and dates as a connection would. */
export function tryHandshake(server: TlsPem, host: string, client: ClientTls): Promise<HandshakeFailure | undefined> {
  const [near, far] = duplexPair();
  return new Promise<HandshakeFailure | undefined>((resolve) => {
    const listener = new TlsListener({
      protocols: ['h2'],
      onConnection: (socket) => {
        socket.on('error', () => undefined);
        resolve(undefined);
      },
      onHandshakeError: ({ code }) => setImmediate(resolve, { refusedBy: 'server', problem: code }),
    });
    listener.setTls(server);
    listener.server.emit('connection', far);
    connect({ socket: near, ...tlsConnectOptions(host, client) }).on('error', (error: Error) => {
      // The server's own refusal reaches the client as an alert.
      if (!/alert/i.test(error.message)) resolve({ refusedBy: 'client', problem: messageOf(error) });
    });
  }).finally(() => [near, far].forEach((end) => end.destroy()));
}

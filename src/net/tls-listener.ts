import { createServer, type Server, type Socket } from 'node:net';
import {
  createSecureContext,
  createServer as createTlsServer,
  type Server as TlsServer,
  type TLSSocket,
} from 'node:tls';
import { codeOf } from '../support/errors.js';
import type { TlsPem } from './tls-files.js';
import { anchorsIn, TRUST_RULES } from './tls-options.js';
import { chainOf, leadsTo, withdrawsTrust } from './trust.js';

export interface TlsListenerOptions {
  /** For ALPN, the preferred one first. */
  protocols: string[];
  handshakeTimeoutMs?: number;
  onConnection(socket: TLSSocket): void;
  onHandshakeError?(failure: { code: string; isOurClient: boolean }): void;
}

/**
 * A TLS server whose files can change while it runs. With a `ca` it demands a client certificate, and it ends the
 * connections of clients that a new `ca` no longer trusts.
 */
export class TlsListener {
  /** Pass it to `listen`. Connections wait until the first `setTls`. */
  readonly server: Server;
  /** Each open connection, with the CA that admitted it. */
  private readonly admitted = new Map<TLSSocket, string | undefined>();
  private connections = 0;
  private readonly held: Socket[] = [];
  private current: { handshaker: TlsServer; ca: string | undefined } | undefined;

  constructor(private readonly options: TlsListenerOptions) {
    this.server = createServer({ noDelay: true, pauseOnConnect: true }, (socket) => {
      this.connections++;
      socket.on('error', () => undefined).on('close', () => this.connections--);
      if (this.current) this.current.handshaker.emit('connection', socket);
      else this.held.push(socket);
    });
  }

  /** Whether some connection has been accepted, and has not finished its handshake. */
  get hasArrivals(): boolean {
    return this.connections > this.admitted.size;
  }

  get sockets(): TLSSocket[] {
    return [...this.admitted.keys()];
  }

  /** Each set of files gets a TLS server of its own, so that a handshake which ends after a change is known to predate it. */
  setTls(pem: TlsPem): void {
    const { protocols, handshakeTimeoutMs } = this.options;
    const { ca } = pem;
    // Without this empty list Node would load its bundled roots, which takes 40 ms.
    const files = {
      ...pem,
      ...TRUST_RULES,
      ca: ca === undefined ? [] : anchorsIn(ca),
      sessionIdContext: 'kube-auth-bridge',
      honorCipherOrder: true,
    };
    const handshaker = createTlsServer({
      ...files,
      ALPNProtocols: protocols,
      requestCert: ca !== undefined,
      rejectUnauthorized: true,
      handshakeTimeout: handshakeTimeoutMs,
    });
    // Node's server drops allowPartialTrustChain, and has no public way to take a context. Without this, an
    // intermediate CA could not be the `ca`, as it can for Go. If the field is renamed, nothing more becomes trusted.
    if (ca !== undefined) Object.assign(handshaker, { _sharedCreds: createSecureContext(files) });
    handshaker.on('secureConnection', (socket) => {
      if (this.isDistrusted(socket, ca)) {
        socket.destroy();
        return;
      }
      this.admitted.set(socket, ca);
      socket.on('close', () => this.admitted.delete(socket));
      this.options.onConnection(socket);
    });
    const presented = new WeakMap<TLSSocket, Buffer[]>();
    if (ca !== undefined && this.options.onHandshakeError) {
      // Node destroys a refused socket before it reports it, and this is its only earlier event that gives the socket.
      handshaker.on('keylog', (_, socket) => {
        if (presented.has(socket)) return;
        presented.set(socket, []);
        socket.prependOnceListener('secure', () => presented.set(socket, chainOf(socket.getPeerCertificate(true))));
      });
    }
    handshaker.on('tlsClientError', (error, socket) => {
      const code = String(socket.authorizationError ?? codeOf(error));
      this.options.onHandshakeError?.({ code, isOurClient: leadsTo(presented.get(socket) ?? [], ca) });
      socket.destroy();
    });
    this.current = { handshaker, ca };
    for (const socket of this.held.splice(0)) if (!socket.destroyed) handshaker.emit('connection', socket);
    for (const [socket, admittedBy] of this.admitted) if (this.isDistrusted(socket, admittedBy)) socket.destroy();
  }

  private isDistrusted(socket: TLSSocket, admittedBy: string | undefined): boolean {
    const ca = this.current?.ca;
    return withdrawsTrust(admittedBy, ca) && !leadsTo(chainOf(socket.getPeerCertificate(true) ?? {}), ca);
  }
}

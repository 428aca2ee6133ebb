import { isIP } from 'node:net';
import { checkServerIdentity, createSecureContext, type ConnectionOptions, type SecureContext } from 'node:tls';
import { readSystemRoots } from './system-roots.js';
import type { TlsPaths } from './tls-files.js';

/** How to make TLS connections. `ca`, `cert` and `key` are PEM text, and `ca` replaces the system's roots. */
export interface ClientTls extends TlsPaths {
  /** The name that the certificate must hold, if it is not the host's. */
  servername?: string | undefined;
  /** Accepts any certificate. Only a kubeconfig can ask for this. */
  insecure?: boolean | undefined;
}

export interface TlsConnectOptions extends ConnectionOptions {
  secureContext: SecureContext;
  checkServerIdentity: typeof checkServerIdentity;
}

/** As in Go, each certificate of a CA file is an anchor, even if it is not self-signed. */
export const TRUST_RULES = { allowPartialTrustChain: true, minVersion: 'TLSv1.2' } as const;

let systemRoots: string[] | undefined;
const contexts = new WeakMap<ClientTls, SecureContext>();
let defaultContext: SecureContext | undefined;

/** Making a context parses every root, which for the system's takes about 100 ms, so contexts are kept. */
function contextOf(tls: ClientTls): SecureContext {
  const { ca, cert, key, insecure } = tls;
  const create = (): SecureContext =>
    createSecureContext({ ...TRUST_RULES, cert, key, ca: insecure ? [] : ca || (systemRoots ??= readSystemRoots()) });
  if (!ca && !cert && !insecure) return (defaultContext ??= create());
  const context = contexts.get(tls) ?? create();
  contexts.set(tls, context);
  return context;
}

/** Options for `tls.connect`, or for a library that passes them to it. Pass the same `tls` object for each connection. */
export function tlsConnectOptions(host: string, tls: ClientTls = {}): TlsConnectOptions {
  const name = tls.servername || host;
  return {
    secureContext: contextOf(tls),
    // TLS forbids an IP address, or a final dot, in the server name that is sent.
    servername: isIP(name) ? '' : name.replace(/\.$/, ''),
    rejectUnauthorized: !tls.insecure,
    checkServerIdentity: (_, peer) => checkServerIdentity(name, peer),
  };
}

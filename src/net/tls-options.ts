import { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import {
  checkServerIdentity,
  createSecureContext,
  type ConnectionOptions,
  type PeerCertificate,
  type SecureContext,
} from 'node:tls';
import { certificatesIn, readExtraRoots, readSystemRoots } from './system-roots.js';
import { parseCertificates, type TlsPem } from './tls-files.js';
import { chainOf, leadsTo } from './trust.js';

/** How to make TLS connections. `ca`, `cert` and `key` are PEM text, and `ca` replaces the system's roots. */
export interface ClientTls extends TlsPem {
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

/** The key usage extension in DER, with the bit for signing certificates set. */
const MAY_SIGN_CERTIFICATES = /0603551d0f(?:0101ff)?04..03.....[4-7c-f]/;

/** The anchors of a CA file. OpenSSL would let a certificate sign others on its key usage alone, and Go would not. */
export function anchorsIn(ca: string): string[] {
  return parseCertificates(ca, 'the CA')
    .filter(
      ({ ca, subject, issuer, raw }) => ca || subject === issuer || !MAY_SIGN_CERTIFICATES.test(raw.toString('hex')),
    )
    .map(String);
}

/**
 * Node also takes a name from the subject, or from a wildcard such as `a*.example`, and Go does not. Such certificates
 * keep working under a root that the operator supplied, where installed bridges may rely on them, and nowhere else.
 */
function checkName(name: string, peer: PeerCertificate, ca: string | undefined): Error | undefined {
  const mismatch = checkServerIdentity(name, peer);
  if (mismatch || isIP(name)) return mismatch;
  const rules = { subject: 'never', partialWildcards: false } as const;
  if (new X509Certificate(peer.raw).checkHost(name.replace(/\.$/, ''), rules)) return undefined;
  const roots = certificatesIn(ca || readExtraRoots()).filter(isSelfIssued);
  if (leadsTo(chainOf(peer), roots.join('\n'))) return undefined;
  return new Error(`the certificate has no subject alternative name for ${name}; issue it again with one`);
}

function isSelfIssued(pem: string): boolean {
  try {
    const { subject, issuer } = new X509Certificate(pem);
    return subject === issuer;
  } catch {
    return false;
  }
}

let systemRoots: string[] | undefined;
const contexts = new WeakMap<ClientTls, SecureContext>();
let defaultContext: SecureContext | undefined;

/** Making a context parses every root, which for the system's takes about 100 ms, so contexts are kept. */
function contextOf(tls: ClientTls): SecureContext {
  const { ca, cert, key, insecure } = tls;
  const create = (): SecureContext =>
    createSecureContext({
      ...TRUST_RULES,
      cert,
      key,
      ca: insecure ? [] : ca ? anchorsIn(ca) : (systemRoots ??= readSystemRoots()),
    });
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
    checkServerIdentity: (_, peer) => checkName(name, peer, tls.ca),
  };
}

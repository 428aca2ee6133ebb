import { createPrivateKey, X509Certificate, type KeyObject } from 'node:crypto';
import { createSecureContext } from 'node:tls';
import { readText } from '../files/read.js';
import { watchFiles, type WatchOwner } from '../files/watch.js';
import { UserError } from '../support/errors.js';

export interface TlsPaths {
  cert?: string | undefined;
  key?: string | undefined;
  ca?: string | undefined;
}

/** The content of those files. */
export interface TlsPem {
  cert?: string | undefined;
  key?: string | undefined;
  ca?: string | undefined;
}

export interface TlsMaterial {
  pem: TlsPem;
  /** When the leaf ends, and when the last of the CAs does, in Unix seconds. */
  expiry: { cert?: number; ca?: number };
}

/** Every certificate of a PEM file. OpenSSL would take a half-written bundle, and silently trust less. */
export function parseCertificates(text: string, source: string): [X509Certificate, ...X509Certificate[]] {
  try {
    const [first, ...rest] = text
      .split(/(?=-----BEGIN CERTIFICATE-----)/)
      .filter((block) => block.startsWith('-----BEGIN CERT'))
      .map((block) => new X509Certificate(block));
    if (first) return [first, ...rest];
  } catch {
    throw new UserError(`${source}: holds a damaged or incomplete certificate; write the whole PEM file again`);
  }
  throw new UserError(
    `${source}: holds no certificate; it needs PEM text that starts with -----BEGIN CERTIFICATE-----`,
  );
}

export function parsePrivateKey(text: string, source: string): KeyObject {
  try {
    return createPrivateKey(text);
  } catch {
    throw new UserError(`${source}: holds no usable private key; it needs an unencrypted key in PEM`);
  }
}

function expirySeconds(certificate: X509Certificate): number {
  return Date.parse(certificate.validTo) / 1000;
}

export async function loadTls(paths: TlsPaths): Promise<TlsMaterial> {
  const { pem, expiry }: TlsMaterial = { pem: {}, expiry: {} };
  if (paths.cert && paths.key) {
    pem.cert = await readText(paths.cert);
    pem.key = await readText(paths.key);
    const [leaf] = parseCertificates(pem.cert, paths.cert);
    if (!leaf.checkPrivateKey(parsePrivateKey(pem.key, paths.key))) {
      throw new UserError(`${paths.key}: is not the key of ${paths.cert}; replace the two together`);
    }
    expiry.cert = expirySeconds(leaf);
  }
  if (paths.ca) {
    pem.ca = await readText(paths.ca);
    expiry.ca = Math.max(...parseCertificates(pem.ca, paths.ca).map(expirySeconds));
  }
  return { pem, expiry };
}

/** Calls `apply` with the files' content, now and after each change that leaves them usable. */
export function watchTls(owner: WatchOwner, paths: TlsPaths, apply: (material: TlsMaterial) => void): Promise<void> {
  const files = [paths.cert, paths.key, paths.ca].filter((path) => path !== undefined);
  return watchFiles(owner, { kind: 'tls', paths: files, read: () => loadTls(paths), apply });
}

/** Throws for files that OpenSSL refuses to serve with, such as a key that is too short. */
export function assertServable(pem: TlsPem): void {
  createSecureContext(pem);
}

import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { DEFAULT_FILE_BYTES } from '../files/read.js';

/** Where Linux distributions keep their roots. The first that can be read counts. */
const BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/pki/tls/cacert.pem',
  '/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem',
  '/etc/ssl/cert.pem',
];
const FOLDERS = ['/etc/ssl/certs', '/etc/pki/tls/certs'];
const PEM_CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

/** Like Go, this passes over whatever is missing or unreadable. */
function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

function textOf(path: string): string | undefined {
  const info = attempt(() => statSync(path));
  return info?.isFile() && info.size <= DEFAULT_FILE_BYTES ? attempt(() => readFileSync(path, 'latin1')) : undefined;
}

/** The text of the file that NODE_EXTRA_CA_CERTS names. */
export function readExtraRoots(): string {
  return textOf(process.env.NODE_EXTRA_CA_CERTS ?? '') ?? '';
}

export function certificatesIn(text: string | undefined): string[] {
  return text?.match(PEM_CERTIFICATE) ?? [];
}

/** The roots that a Go program would find, and those that Node trusts by itself. Each is PEM text, and comes once. */
export function readSystemRoots(): string[] {
  const { env } = process;
  const bundle = (env.SSL_CERT_FILE ? [env.SSL_CERT_FILE] : BUNDLES).map(textOf).find((text) => text !== undefined);
  const files = (env.SSL_CERT_DIR ? env.SSL_CERT_DIR.split(':') : FOLDERS).flatMap((folder) =>
    (attempt(() => readdirSync(folder)) ?? []).map((name) => join(folder, name)),
  );
  const blocks = [bundle, ...files.map(textOf), readExtraRoots(), ...rootCertificates].flatMap(certificatesIn);
  return [...new Map(blocks.map((block) => [block.replace(/\s/g, ''), block])).values()];
}

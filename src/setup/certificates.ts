/** The certificates of a folder that `init` wrote. */
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { readOptionalText, readText } from '../files/read.js';
import { loadTls, parseCertificates, parsePrivateKey } from '../net/tls-files.js';
import { UserError } from '../support/errors.js';
import { APISERVER_NAME, SERVER_NAME } from './init.js';
import { PRIVATE_FOLDER } from './manifests.js';
import { PKI } from './pki-paths.js';
import { hostsOf, issueLeaf, type KeyPair } from './pki.js';
import { type Files, writeFiles } from './write-files.js';

/** During a rotation, the key of the new CA. */
export const NEXT_KEY_FILE = `${PRIVATE_FOLDER}/next-ca.key`;

/** The CA in pki/ca.crt that has this key. Undefined if there is no such key, or no such CA. */
export async function readAuthority(dir: string, keyFile: string): Promise<KeyPair | undefined> {
  const key = await readOptionalText(join(dir, keyFile));
  if (key === undefined) return undefined;
  const privateKey = parsePrivateKey(key, join(dir, keyFile));
  const cert = parseCertificates(await readText(join(dir, PKI.ca.cert)), join(dir, PKI.ca.cert)).find((ca) =>
    ca.checkPrivateKey(privateKey),
  );
  return cert && { cert: cert.toString(), key };
}

export function isIssuedBy(certificate: string, ca: KeyPair): boolean {
  return parseCertificates(certificate, 'a certificate')[0].verify(
    parseCertificates(ca.cert, PKI.ca.cert)[0].publicKey,
  );
}

export function isProxyFolder(dir: string): boolean {
  return !existsSync(join(dir, PKI.server.cert)) && existsSync(join(dir, PKI.proxy.cert));
}

/** The file of each certificate that the CA has issued, the server's first. */
export function leafFiles(dir: string): [string, ...string[]] {
  return isProxyFolder(dir) ? [PKI.proxy.cert] : [PKI.server.cert, PKI.apiserver.cert];
}

/** The keys stay, so each change is one rename, and nobody can read a certificate with the wrong key. */
export async function reissueLeaves(dir: string, ca: KeyPair, hosts?: readonly string[]): Promise<Files> {
  const [authority] = parseCertificates(ca.cert, PKI.ca.cert);
  if (
    authority.publicKey.asymmetricKeyDetails?.namedCurve !== 'prime256v1' ||
    Date.parse(authority.validTo) < Date.now()
  ) {
    throw new UserError(
      `${join(dir, PKI.ca.cert)} has expired, or was not made by init; renew the certificates with the CA that issued them, or run init --rotate-ca`,
    );
  }
  const files: Files = {};
  for (const [index, file] of leafFiles(dir).entries()) {
    const { cert = '', key } = (await loadTls({ cert: join(dir, file), key: join(dir, file.replace(/crt$/, 'key')) }))
      .pem;
    const names =
      index === 0 ? { commonName: SERVER_NAME, hosts: hosts ?? hostsOf(cert) } : { commonName: APISERVER_NAME };
    files[file] = (await issueLeaf(ca, { ...names, key })).cert;
  }
  return files;
}

export function missingKey(dir: string): UserError {
  return new UserError(
    `${join(dir, PKI.ca.key)}: is missing, or is not the key of a CA in ${PKI.ca.cert}; put the key back`,
  );
}

/** Reissues the certificates from the CA that issued them, also in the middle of a rotation. Returns when they end. */
export async function renew(dir: string, hosts: readonly string[] | undefined): Promise<string> {
  const [serverFile] = leafFiles(dir);
  const next = await readAuthority(dir, NEXT_KEY_FILE);
  const ca =
    next && isIssuedBy(await readText(join(dir, serverFile)), next) ? next : await readAuthority(dir, PKI.ca.key);
  if (!ca) throw missingKey(dir);
  const files = await reissueLeaves(dir, ca, hosts);
  await writeFiles(dir, files);
  return parseCertificates(files[serverFile] ?? '', serverFile)[0].validTo;
}

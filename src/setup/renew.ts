import { join } from 'node:path';
import { UserError } from '../support/errors.js';
import { loadTls, parseCertificates } from '../net/tls-files.js';
import { APISERVER_NAME, SERVER_NAME } from './init.js';
import { hostsOf, issueLeaf, type KeyPair } from './pki.js';
import { writeFiles } from './write-files.js';

async function readKeyPair(dir: string, name: string): Promise<KeyPair> {
  const { cert = '', key = '' } = (
    await loadTls({ cert: join(dir, `pki/${name}.crt`), key: join(dir, `pki/${name}.key`) })
  ).pem;
  return { cert, key };
}

/**
 * Reissues both certificates from the same CA, and returns when they end. The keys stay, so each change is one rename,
 * and neither the bridge nor the apiserver can read a certificate with the wrong key.
 */
export async function renew(dir: string, hosts: readonly string[] | undefined): Promise<string> {
  const [ca, server, client] = await Promise.all([
    readKeyPair(dir, 'ca'),
    readKeyPair(dir, 'server'),
    readKeyPair(dir, 'apiserver'),
  ]);
  const [authority] = parseCertificates(ca.cert, 'pki/ca.crt');
  if (
    authority.publicKey.asymmetricKeyDetails?.namedCurve !== 'prime256v1' ||
    Date.parse(authority.validTo) < Date.now()
  ) {
    throw new UserError(
      `${dir}/pki/ca.crt has expired, or was not made by init; renew the certificates with the CA that issued them`,
    );
  }
  const { cert } = await issueLeaf(ca, {
    commonName: SERVER_NAME,
    hosts: hosts ?? hostsOf(server.cert),
    key: server.key,
  });
  await writeFiles(dir, {
    'pki/server.crt': cert,
    'pki/apiserver.crt': (await issueLeaf(ca, { commonName: APISERVER_NAME, key: client.key })).cert,
  });
  return parseCertificates(cert, 'pki/server.crt')[0].validTo;
}

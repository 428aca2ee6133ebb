import { existsSync } from 'node:fs';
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
 * Reissues the folder's certificates from the same CA, and returns when they end. The keys stay, so each change is one rename,
 * and neither the bridge nor the apiserver can read a certificate with the wrong key.
 */
export async function renew(dir: string, hosts: readonly string[] | undefined): Promise<string> {
  const ca = await readKeyPair(dir, 'ca');
  const name = existsSync(join(dir, 'pki/server.crt')) || !existsSync(join(dir, 'pki/proxy.crt')) ? 'server' : 'proxy';
  const server = await readKeyPair(dir, name);
  const client = name === 'server' ? await readKeyPair(dir, 'apiserver') : undefined;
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
    [`pki/${name}.crt`]: cert,
    ...(client && { 'pki/apiserver.crt': (await issueLeaf(ca, { commonName: APISERVER_NAME, key: client.key })).cert }),
  });
  return parseCertificates(cert, name)[0].validTo;
}

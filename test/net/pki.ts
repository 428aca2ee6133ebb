/** Certificates made by the openssl program, which will make any odd one. */
import { execFileSync } from 'node:child_process';
import { createPublicKey, generateKeyPairSync } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { putOnPath } from '../support/toolsets.js';

await putOnPath('openssl');

export const CA = ['basicConstraints=critical,CA:TRUE', 'keyUsage=keyCertSign'];
export const NAMES = 'subjectAltName=DNS:api.corp.example';
export const LEAF = [NAMES, 'extendedKeyUsage=serverAuth,clientAuth'];

let serial = 0;

/** With no issuer it is self-signed, with no extensions it is version 1, and with negative days it has expired. */
export function certify(dir, name, issuer, extensions, { days = 2, key = undefined } = {}) {
  const file = join(dir, String(++serial));
  key ??= generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ type: 'pkcs8', format: 'pem' });
  writeFileSync(`${file}.key`, key);
  writeFileSync(`${file}.pub`, createPublicKey(key).export({ type: 'spki', format: 'pem' }));
  writeFileSync(`${file}.ext`, extensions.join('\n'));
  const signer = issuer
    ? ['-CA', `${issuer.file}.crt`, '-CAkey', `${issuer.file}.key`, '-force_pubkey', `${file}.pub`]
    : ['-key', `${file}.key`];
  execFileSync('openssl', [
    ...['x509', '-new', '-subj', `/CN=${name}`, '-set_serial', String(serial), '-days', String(days)],
    ...[...signer, ...(extensions.length > 0 ? ['-extfile', `${file}.ext`] : []), '-out', `${file}.crt`],
  ]);
  return { file, key, cert: readFileSync(`${file}.crt`, 'utf8') };
}

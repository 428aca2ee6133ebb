import { execFileSync } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempDir } from './cleanup.js';
import { putOnPath } from './toolsets.js';

await putOnPath('openssl');

const KEYS = {
  p224: ['ec', '-pkeyopt', 'ec_paramgen_curve:P-224'],
  p256: ['ec', '-pkeyopt', 'ec_paramgen_curve:P-256'],
  p384: ['ec', '-pkeyopt', 'ec_paramgen_curve:P-384'],
  p521: ['ec', '-pkeyopt', 'ec_paramgen_curve:P-521'],
  rsa: ['rsa:2048'],
  ed25519: ['ed25519'],
};

export const openssl = (args, input = '') => execFileSync('openssl', args, { input, stdio: 'pipe' }).toString();

function opensslReq(subject, { key = 'p256', extensions = [], args = [] }) {
  const keyFile = join(tempDir(), 'key.pem');
  const flags = ['-utf8', '-nodes', '-subj', subject, '-newkey', ...KEYS[key], '-keyout', keyFile];
  const pem = openssl(['req', '-new', ...flags, ...extensions.flatMap((text) => ['-addext', text]), ...args]);
  return { pem, keyFile, key: readFileSync(keyFile, 'utf8') };
}

/** A request made by openssl: its `pem`, `key` and `keyFile`. */
export function makeRequest(subject, { args = [], settings = '', ...options } = {}) {
  const config = join(tempDir(), 'openssl.cnf');
  // openssl silently leaves out an attribute that it has no name for.
  const oids = 'oid_section=oids\n[oids]\nkubernetesUid=1.3.6.1.4.1.57683.2';
  writeFileSync(config, `${oids}\n[dn]\n[req]\ndistinguished_name=dn\nstring_mask=utf8only\n${settings}\n`);
  return opensslReq(subject, { ...options, args: ['-config', config, ...args] });
}

/** A certificate made by openssl, a CA's unless `extensions` say otherwise, and self-signed without an `issuer`. */
export function makeCa({ name = 'ca', days = 3650, issuer = undefined, ...options } = {}) {
  const args = ['-x509', '-days', String(days), ...(issuer ? ['-CA', issuer.certFile, '-CAkey', issuer.keyFile] : [])];
  const { pem, keyFile, key } = opensslReq(`/CN=${name}`, { ...options, args });
  writeFileSync(`${keyFile}.crt`, pem);
  return { cert: pem, certFile: `${keyFile}.crt`, key, keyFile };
}

/** What openssl signs for a request when told nothing but `args`. */
export const signWithOpenssl = (ca, request, args = []) =>
  openssl(['x509', '-req', '-CA', ca.certFile, '-CAkey', ca.keyFile, ...args], request);

/** A certificate's content as OpenSSL reads it, without what differs at each issue. */
export function summarize(pem) {
  const certificate = new X509Certificate(pem);
  const text = openssl(['x509', '-noout', '-text'], pem);
  const extensions = [...text.matchAll(/^ {12}(\S.*?): ?(critical)?\n {16}(.*)$/gm)]
    .filter(({ index }) => index > text.indexOf('X509v3 extensions'))
    .map(([, name, critical, value]) => [
      `${name.replace('X509v3 ', '')}${critical ? '!' : ''}`,
      value.trim().split(', ').sort(),
    ]);
  return {
    subject: { ...certificate.toLegacyObject().subject },
    seconds: (Date.parse(certificate.validTo) - Date.parse(certificate.validFrom)) / 1000,
    ...Object.fromEntries(extensions),
  };
}

export const signRequest = (request, more = {}) => ({
  requestId: 'test',
  csrUid: 'uid',
  name: 'csr',
  signerName: 'example.com/test',
  request,
  usages: ['client auth'],
  ...more,
});

export const csrObject = (name, pem, spec) => ({
  apiVersion: 'certificates.k8s.io/v1',
  kind: 'CertificateSigningRequest',
  metadata: { name },
  spec: { request: Buffer.from(pem).toString('base64'), usages: ['client auth'], ...spec },
});

/** Lets the bridge's controller sign for these names. */
export async function allowSigning(cluster, ...signerNames) {
  const rule = {
    apiGroups: ['certificates.k8s.io'],
    resources: ['signers'],
    resourceNames: signerNames,
    verbs: ['sign'],
  };
  await cluster.apply({
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'ClusterRole',
    metadata: { name: 'signers' },
    rules: [rule],
  });
  await cluster.kubectl(
    'create clusterrolebinding signers --clusterrole=signers --serviceaccount=kube-auth-bridge:csr-signer',
  );
}

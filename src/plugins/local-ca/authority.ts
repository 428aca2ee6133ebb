import 'reflect-metadata';
import { createPrivateKey, webcrypto, type KeyObject } from 'node:crypto';
import * as x509 from '@peculiar/x509';
import { LRUCache } from 'lru-cache';
import { revisionOf } from '../../files/revision.js';
import { PluginError } from '../../wire/status.js';
import { UserError } from '../../support/errors.js';
import { parseCertificates } from '../../net/tls-files.js';

const BACKDATE_MS = 300_000;
/** As in kube-controller-manager, a life shorter than this does not pay for the backdating. */
const SHORT_LIFE_MS = 8 * 3_600_000;

const CURVES = new Map([
  ['prime256v1', { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' }],
  ['secp384r1', { name: 'ECDSA', namedCurve: 'P-384', hash: 'SHA-384' }],
  ['secp521r1', { name: 'ECDSA', namedCurve: 'P-521', hash: 'SHA-512' }],
]);

type Algorithm = { name: string; hash: string };

function algorithmOf({ asymmetricKeyType, asymmetricKeyDetails }: KeyObject): Algorithm | undefined {
  if (asymmetricKeyType === 'rsa') return { name: 'RSASSA-PKCS1-v1_5', hash: 'SHA-256' };
  return CURVES.get(asymmetricKeyDetails?.namedCurve ?? '');
}

/** A CA as plain data, which can be sent to a worker. */
export interface AuthorityFiles {
  pem: { cert: string; key: string };
  paths: { cert: string; key: string };
}

/** One CA certificate and its key, which must already be known to belong together. */
class Authority {
  readonly certificate: x509.X509Certificate;
  /** What a client must send after its leaf: all but the roots of the CA's file. */
  private readonly intermediates: string;
  private readonly algorithm: Algorithm;
  private readonly keyDer: Buffer;
  private key: Promise<webcrypto.CryptoKey> | undefined;

  constructor({ pem, paths }: AuthorityFiles) {
    const chain = parseCertificates(pem.cert, paths.cert);
    this.certificate = new x509.X509Certificate(chain[0].raw);
    // A version 1 certificate has no extensions with which to say that it is a CA. Go takes it for one if it is a root.
    const isVersion1Root = this.certificate.extensions.length === 0 && chain[0].checkIssued(chain[0]);
    if (!chain[0].ca && !isVersion1Root)
      throw new UserError(`${paths.cert}: may not sign certificates; put a CA's certificate first`);
    const key = createPrivateKey(pem.key);
    const algorithm = algorithmOf(key);
    if (!algorithm) throw new UserError(`${paths.key}: is not supported; use RSA, or ECDSA on P-256, P-384 or P-521`);
    this.algorithm = algorithm;
    this.keyDer = key.export({ type: 'pkcs8', format: 'der' });
    this.intermediates = chain.filter(({ subject, issuer }) => subject !== issuer).join('');
  }

  /** Why it cannot sign just now, if so. */
  findProblem(now: number): string | undefined {
    const { notBefore, notAfter } = this.certificate;
    if (now >= notAfter.getTime()) return `the CA expired at ${notAfter.toISOString()}; replace it`;
    return now < notBefore.getTime() ? `the CA is not valid before ${notBefore.toISOString()}` : undefined;
  }

  /** A PEM chain. Of the request only the subject and the key are taken. */
  async issue(request: x509.Pkcs10CertificateRequest, extensions: x509.Extension[], lifeMs: number): Promise<string> {
    const now = Date.now();
    const problem = this.findProblem(now);
    // No refusal, so that the request is signed once the CA has been replaced.
    if (problem) throw new PluginError('FAILED_PRECONDITION', problem);
    const end = now + lifeMs - (lifeMs < SHORT_LIFE_MS ? 0 : BACKDATE_MS);
    const keyId = this.certificate.getExtension(x509.SubjectKeyIdentifierExtension)?.keyId;
    this.key ??= webcrypto.subtle.importKey('pkcs8', this.keyDer, this.algorithm, false, ['sign']);
    const leaf = await x509.X509CertificateGenerator.create({
      subject: request.subjectName,
      issuer: this.certificate.subjectName,
      notBefore: new Date(now - BACKDATE_MS),
      notAfter: new Date(Math.min(end, this.certificate.notAfter.getTime())),
      publicKey: request.publicKey,
      signingAlgorithm: this.algorithm,
      signingKey: await this.key,
      extensions: [
        new x509.BasicConstraintsExtension(false, undefined, true),
        ...extensions,
        ...(keyId ? [new x509.AuthorityKeyIdentifierExtension(keyId)] : []),
      ],
    });
    return `${leaf.toString('pem')}\n${this.intermediates}`;
  }
}

/** By the certificate's path, so that a CA which is replaced leaves memory. */
const authorities = new LRUCache<string, { revision: string; authority: Authority }>({ max: 64 });

/** Each process decodes a CA and imports its key once, and not for every request. */
export function authorityOf(files: AuthorityFiles): Authority {
  const revision = revisionOf(files.pem.cert + files.pem.key);
  const known = authorities.get(files.paths.cert);
  if (known?.revision === revision) return known.authority;
  const authority = new Authority(files);
  authorities.set(files.paths.cert, { revision, authority });
  return authority;
}

import 'reflect-metadata';
import { randomUUID, type X509Certificate } from 'node:crypto';
import { BasicConstraintsExtension, PemConverter, Pkcs10CertificateRequest } from '@peculiar/x509';
import { parseCertificates } from '../../net/tls-files.js';
import { messageOf } from '../../support/errors.js';
import { demand, Skip, verdictOf, Violation, type Check, type PluginUnderTest } from '../check.js';
import { signRequest } from '../samples.js';

const MAX_CHAIN_BYTES = 256 * 1024;
const HOUR_MS = 3_600_000;

function csrOf(request: object): Pkcs10CertificateRequest {
  return new Pkcs10CertificateRequest('request' in request ? String(request.request) : '');
}

function withBrokenSignature(csr: Pkcs10CertificateRequest): string {
  const der = Buffer.from(new Uint8Array(csr.rawData));
  der.writeUInt8(der.readUInt8(der.length - 1) ^ 1, der.length - 1);
  return PemConverter.encode(der, 'CERTIFICATE REQUEST');
}

export const signChecks: Check[] = [
  {
    id: 'certificate',
    rule: "signer.proto: the certificate is a PEM chain of at most 256 KiB whose leaf holds the request's public key",
    advice: 'Return the new certificate first, in PEM, then any intermediates.',
    async run(subject) {
      const [request] = subject.samples.sign;
      const answer = await verdictOf(subject, 'sign', request);
      if (answer.result === 'refused')
        throw new Skip(`the plugin refused the request (${answer.response?.reason}); try --signer-name`);
      const chain = answer.response?.certificate ?? '';
      let leafKey: Buffer;
      try {
        leafKey = parseCertificates(chain, 'the reply')[0].publicKey.export({ type: 'spki', format: 'der' });
      } catch (error) {
        throw new Violation(request, messageOf(error));
      }
      demand(
        chain.length <= MAX_CHAIN_BYTES && leafKey.equals(Buffer.from(csrOf(request).publicKey.rawData)),
        request,
        answer,
      );
    },
  },
  {
    id: 'bad-request',
    rule: 'signer.proto: a request that is malformed or wrongly signed is refused',
    advice: "Verify the request's signature, and return SIGN_OUTCOME_REFUSED: a status would be retried for ever.",
    async run(subject) {
      const [sample] = subject.samples.sign;
      for (const pem of ['', 'not PEM', withBrokenSignature(csrOf(sample))]) {
        const request = { ...sample, csrUid: randomUUID(), request: pem };
        const answer = await subject.connection.ask('sign', request);
        demand(answer.result === 'refused', request, answer);
      }
    },
  },
];

async function leafFor(subject: PluginUnderTest, request: object): Promise<X509Certificate | undefined> {
  const { result, response } = await subject.connection.ask('sign', request);
  try {
    return result === 'issued' ? parseCertificates(response?.certificate ?? '', 'the reply')[0] : undefined;
  } catch (error) {
    throw new Skip(messageOf(error));
  }
}

/** What the contract lets a signer do, and is dangerous. */
export const riskyCertificateChecks: Check[] = [
  {
    id: 'lifetime',
    rule: 'a certificate cannot be revoked, so it lasts no longer than was asked',
    advice: "Take the shorter of the request's duration and your own limit.",
    async run(subject) {
      const leaf = await leafFor(subject, subject.samples.sign[0]);
      if (!leaf) throw new Skip('the plugin issued no certificate; try --signer-name');
      demand(Date.parse(leaf.validTo) < Date.now() + HOUR_MS, 'a request for ten minutes', `valid to ${leaf.validTo}`);
    },
  },
  {
    id: 'authority',
    rule: 'a requester cannot make itself a CA',
    advice: "Do not copy the request's extensions. Set those that you mean.",
    async run(subject) {
      const [sample] = subject.samples.sign;
      const signerName = 'signerName' in sample ? String(sample.signerName) : '';
      const leaf = await leafFor(subject, await signRequest(signerName, [new BasicConstraintsExtension(true)]));
      demand(!leaf?.ca, 'a request with the extension CA:TRUE', 'the certificate of a CA');
    },
  },
];

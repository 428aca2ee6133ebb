import 'reflect-metadata';
import { randomUUID } from 'node:crypto';
import { PemConverter, Pkcs10CertificateRequest } from '@peculiar/x509';
import { messageOf } from '../../support/errors.js';
import { parseCertificates } from '../../net/tls-files.js';
import { demand, Skip, verdictOf, Violation, type Check } from '../check.js';

const MAX_CHAIN_BYTES = 256 * 1024;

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

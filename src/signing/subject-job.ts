/** Reads who a CSR or a certificate names. A large one is read in a worker, since decoding it takes up to a second. */
import 'reflect-metadata';
import { X509Certificate, type PublicKey } from '@peculiar/x509';
import {
  mayBeCostly,
  parseRequest,
  readSubject,
  type CertificateSubject,
} from '../kubernetes/model/certificate-request.js';
import type { NamedText, ParseJob } from '../workers/parse.js';

export interface KeyHolder extends CertificateSubject {
  /** In DER, as base64. */
  publicKey: string;
}

function keyHolder(subject: CertificateSubject, { rawData }: PublicKey): KeyHolder {
  return { ...subject, publicKey: Buffer.from(rawData).toString('base64') };
}

export const subjectJob: ParseJob<NamedText & { kind: 'request' | 'certificate' }, KeyHolder> = {
  name: 'x509-subject',
  mayBeCostly,
  run({ text, kind }) {
    if (kind === 'request') {
      const { request, ...subject } = parseRequest(text);
      return [keyHolder(subject, request.publicKey)];
    }
    const { subjectName, publicKey } = new X509Certificate(text);
    return [keyHolder(readSubject(subjectName.toArrayBuffer()), publicKey)];
  },
};

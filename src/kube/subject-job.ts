/** Reads who a CSR or a certificate names. A large one is read in a worker, since decoding it takes up to a second. */
import 'reflect-metadata';
import { X509Certificate } from '@peculiar/x509';
import type { NamedText, ParseJob } from '../files/parse.js';
import { mayBeCostly, parseRequest, readSubject, type Subject } from './certificate-request.js';

export interface KeyHolder extends Subject {
  /** In DER, as base64. */
  publicKey: string;
}

export const subjectJob: ParseJob<NamedText & { kind: 'request' | 'certificate' }, KeyHolder> = {
  name: 'x509-subject',
  mayBeCostly,
  run({ text, kind }) {
    const { subjectName, publicKey } = kind === 'request' ? parseRequest(text).request : new X509Certificate(text);
    return [
      { ...readSubject(subjectName.toArrayBuffer()), publicKey: Buffer.from(publicKey.rawData).toString('base64') },
    ];
  },
};
